"""Drawn sections whose truth is known: inked vessels among dark nuclei, and DAB-stained tumours."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from marginscope.images.regions_geojson import feature, write_geojson

GLASS = np.array([244, 243, 245])
HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
DAB = np.array([0.27, 0.57, 0.78])
LOOKS = {
    "ink": ((32, 28, 30), (45, 30, 105), (222, 160, 200)),
    "lectin": ((112, 68, 40), (78, 70, 145), (205, 198, 225)),
    "grey": ((25, 25, 25), (125, 125, 125), (205, 205, 205)),
}
"""The colours of vessels, nuclei and background. In colour, nuclei are about as dark as vessels."""


@dataclass
class Section:
    rgb: np.ndarray
    vessels: np.ndarray
    """x, y and radius. The first two are the main vessels, and the third is the smallest."""
    nuclei: np.ndarray
    area_px: int

    def save_examples(self, path, seed=0):
        """Outlines as a person might draw them, a pixel too tight or too loose."""
        rng = np.random.default_rng(seed)

        def around(x, y, radius):
            return shapely.Point(x + 0.5, y + 0.5).buffer(radius + rng.uniform(-1, 1))

        vessels = self.vessels[[2, *rng.integers(3, len(self.vessels), 3)]]
        features = [feature(around(*disc), "Vessel") for disc in vessels]
        features += [feature(around(*disc), "Nucleus") for disc in rng.choice(self.nuclei, 4)]
        write_geojson(path, [*features, feature(shapely.box(2, 2, 60, 20), "Background")])
        return path


def vessel_section(shape=(600, 900), seed=0, look="ink", noise=5.0, blur_px=0.8, vessel_share=0.2):
    """Each cell of a 32 px grid holds a vessel or a nucleus. The top row is left empty."""
    rng = np.random.default_rng(seed)
    vessel_rgb, nucleus_rgb, background = LOOKS[look]
    height, width = shape
    rgb, truth = np.full((*shape, 3), background, np.uint8), np.zeros(shape, np.uint8)
    mains = np.array([(width // 3, height // 2, 40), (2 * width // 3, height // 2 + 20, 34)])
    cells = np.mgrid[20 : width - 20 : 32, 48 : height - 20 : 32].reshape(2, -1).T
    cells = cells[np.linalg.norm(cells[:, None] - mains[:, :2], axis=2).min(axis=1) > 62]
    cells = rng.permutation(cells + rng.integers(-3, 4, cells.shape))
    count = int(vessel_share * len(cells))
    vessels = np.r_[mains, np.c_[cells[:count], rng.integers(4, 12, count)]]
    vessels[2, 2] = 4
    nuclei = np.c_[cells[count:], rng.integers(4, 10, len(cells) - count)]
    for discs, colour in ((nuclei, nucleus_rgb), (vessels, vessel_rgb)):
        shades = np.clip(rng.uniform(0.8, 1.2, (len(discs), 1)) * colour, 0, 255).tolist()
        for (x, y, radius), shade in zip(discs.tolist(), shades, strict=True):
            cv2.circle(rgb, (x, y), radius, shade, -1)
    for x, y, radius in vessels.tolist():
        cv2.circle(truth, (x, y), radius, 1, -1)
    if blur_px:
        cv2.GaussianBlur(rgb, (0, 0), blur_px, dst=rgb)
    grain = rng.normal(0, noise, (min(height, 509), width, 1 if look == "grey" else 3))
    grain = np.broadcast_to(grain.round().astype(np.int16), (*grain.shape[:2], 3))
    for top in range(0, height, len(grain)):
        band = rgb[top : top + len(grain)]
        band[:] = np.clip(band + grain[: len(band)], 0, 255)
    return Section(rgb, vessels, nuclei, int(np.count_nonzero(truth)))


def _field(shape, scale_px, rng):
    """Smooth noise with an SD of one."""
    coarse = rng.normal(size=[int(n / scale_px) + 3 for n in shape]).astype(np.float32)
    fine = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return fine / fine.std()


def ihc_tumour(shape=(1200, 1600), seed=0, strength=1.5, noise=2.0):
    """An oval tumour on glass at 1.8 µm a pixel: nests of unevenly stained cells in stroma."""
    rng = np.random.default_rng(seed)
    rows, columns = (np.linspace(-1, 1, n, dtype=np.float32) for n in shape)
    tissue = rows[:, None] ** 2 + columns**2 < 0.92
    nuclei = _field(shape, 3, rng) > 0.9
    nests = _field(shape, 45, rng) > -0.4
    uneven = 0.25 * _field(shape, 280, rng) + 0.15 * _field(shape, 60, rng)
    dab = strength * np.exp(uneven + 0.2 * _field(shape, 4, rng)) * (nests & ~nuclei)
    stains = cv2.GaussianBlur(np.dstack([0.2 + nuclei, dab]) * tissue[..., None], (0, 0), 0.6)
    light = GLASS * np.exp(-stains.astype(np.float32) @ np.float32([HAEMATOXYLIN, DAB]))
    grain = noise * rng.standard_normal(light.shape, np.float32)
    return np.clip(light + grain, 0, 255).round().astype(np.uint8)
