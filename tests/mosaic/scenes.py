"""Tiles with known sub-pixel positions, shared by the tests and the benchmark."""

import re
from dataclasses import dataclass

import numpy as np
import tifffile
from scipy import fft

from marginscope.mosaic.overlap import nearest_pixel, shared_regions
from marginscope.mosaic.registration import Registrar
from marginscope.mosaic.rendering import reduce_tile


def texture(kind, shape, rng):
    """A band-limited scene whose mean is about 1."""
    rows, columns = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])

    def blurred(image, sigma):
        passed = np.exp(-2 * (np.pi * sigma) ** 2 * (rows**2 + columns**2)).astype(np.float32)
        return fft.irfft2(fft.rfft2(image.astype(np.float32)) * passed, shape)

    def cloud(sigma):
        image = blurred(rng.standard_normal(shape, np.float32), sigma)
        return image / image.std()

    def nuclei(density):
        return 75 * blurred(rng.random(shape, np.float32) < density, 2)

    def muscle():
        r, c = np.ogrid[: shape[0], : shape[1]]
        return 1 + 0.6 * np.cos((0.94 * r + 0.34 * c) * 2 * np.pi / 17) + nuclei(6e-4) / 2

    scene = {
        "nuclei": lambda: 0.6 + 0.1 * cloud(12) + nuclei(5e-3),
        "sparse": lambda: 0.3 + nuclei(1e-3),
        "soft": lambda: 1 + 0.2 * cloud(4),
        "fine": lambda: 1 + 0.2 * cloud(0.7),
        "muscle": muscle,
        "glass": lambda: np.ones(shape),
    }[kind]()
    return scene.astype(np.float32)


def cut(scene, origin, shape):
    """A tile at a fractional origin, by the Fourier shift theorem on a generous crop."""
    top, left = np.floor(origin).astype(int) - 16
    size = [fft.next_fast_len(side + 32, real=True) for side in shape]
    crop = scene.take(range(top, top + size[0]), 0, mode="wrap")
    crop = crop.take(range(left, left + size[1]), 1, mode="wrap")
    down = np.exp(2j * np.pi * fft.fftfreq(size[0]) * (origin[0] - top)).astype(np.complex64)
    across = np.exp(2j * np.pi * fft.rfftfreq(size[1]) * (origin[1] - left)).astype(np.complex64)
    return fft.irfft2(fft.rfft2(crop) * down[:, None] * across, size)[: shape[0], : shape[1]]


def vignette(shape, depth):
    """A cos^4 fall-off, a little off centre, that loses about `depth` in the corners."""
    r, c = np.ogrid[: shape[0], : shape[1]]
    radius = np.hypot(r - 0.47 * shape[0], c - 0.54 * shape[1]) / (np.hypot(*shape) / 2)
    gain = (1 + ((1 - depth) ** -0.5 - 1) * radius**2) ** -2
    return (gain / gain.mean()).astype(np.float32)


@dataclass
class Scan:
    tiles: list
    nominal: np.ndarray
    truth: np.ndarray

    def register(self, max_shift_px=33, order=None):
        registrar = Registrar(max_shift_px, self.tiles.__getitem__)
        for key in range(len(self.tiles)) if order is None else order:
            registrar.add(key, self.tiles[key], self.nominal[key])
        return registrar

    def worst_error_px(self, placement, among=slice(None)):
        errors = (np.array(list(placement.origins_rc_px.values())) - self.truth)[among]
        return np.hypot(*(errors - errors.mean(axis=0)).T).max()


def snake(grid, pitch):
    cells = [(r, grid[1] - 1 - c if r % 2 else c) for r in range(grid[0]) for c in range(grid[1])]
    return np.round(np.array(cells) * pitch)


def make_scan(
    kind="nuclei",
    grid=(3, 3),
    shape=(256, 256),
    *,
    overlap=0.1,
    jitter_px=4,
    turn_deg=0.0,
    photons=200,
    depth=0.45,
    stripes=0.0,
    pixel_noise=0.0,
    offset=0,
    seed=0,
):
    """A snake scan with vignetting and shot noise; stripes and pixel noise stay on the camera."""
    rng = np.random.default_rng(seed)
    nominal = snake(grid, np.array(shape) * (1 - overlap))
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    truth = nominal @ [[cos, -sin], [sin, cos]] + rng.uniform(-jitter_px, jitter_px, nominal.shape)
    extent = [fft.next_fast_len(int(side) + 64, real=True) for side in np.ptp(truth, 0) + shape]
    scene = texture(kind, extent, rng)
    r, c = np.ogrid[: shape[0], : shape[1]]
    gain = vignette(shape, depth) * (1 + stripes * np.cos((0.2 * r + c) * 2 * np.pi / 10.5))
    gain *= 1 + pixel_noise * (rng.standard_normal(shape) + rng.standard_normal(shape[1]))
    tiles = []
    for origin in truth - truth.min(axis=0) + 24:
        light = np.maximum(cut(scene, origin, shape) * gain * photons, 0).astype(np.float32)
        tiles.append(light + np.sqrt(light + 4) * rng.standard_normal(shape, np.float32) + offset)
    return Scan(tiles, nominal, truth)


def read_brain(data):
    """The brain scan, with Fiji's positions as its truth, and which tiles Fiji got right."""
    folder = data / "tiles_brain"

    def positions(name):
        lines = re.findall(r"(\S+); ; \((.*), (.*)\)", (folder / name).read_text())
        return {file: (float(y), float(x)) for file, x, y in sorted(lines)}

    nominal, fiji = (
        positions("TileConfiguration.txt"),
        positions("TileConfiguration.registered.txt"),
    )
    tiles = [tifffile.imread(folder / file) for file in nominal]
    scan = Scan(tiles, np.array(list(nominal.values())), np.array(list(fiji.values())))
    return scan, [not file.endswith(("0018.tif", "0037.tif")) for file in nominal]


def seam_steps(scan, placement, field):
    """Relative differences in brightness between two views of the same 8 x 8 pixel blocks."""
    tiles = [tile.astype(np.float32) for tile in scan.tiles]
    if field is not None:
        for tile in tiles:
            field.correct(tile)
    steps = []
    for i, j in placement.links:
        shift = nearest_pixel(np.subtract(placement.origins_rc_px[j], placement.origins_rc_px[i]))
        regions = shared_regions(tiles[i].shape, tiles[j].shape, shift)
        a, b = reduce_tile(tiles[i][regions[0]], 8), reduce_tile(tiles[j][regions[1]], 8)
        steps.append((2 * np.abs(a - b) / (a + b)).ravel())
    return np.concatenate(steps)
