"""Specimens for calibration, and images that stand in for a specimen."""

import math

import cv2
import numpy as np

from marginscope.simulator.base import Specimen
from marginscope.simulator.window import PSF_SIGMA_UM, Fluorescence, Window, blur


class Slide(Specimen):
    """A thin, even film of dye without an edge. A level of 0 is bare glass."""

    def __init__(self, size_um: tuple[float, float], level: float) -> None:
        super().__init__(size_um)
        self._level = level

    def fluorescence(self, window: Window, red: bool = False) -> Fluorescence:
        focal = np.full(window.shape, self._level, np.float32)
        return Fluorescence(focal, np.zeros_like(focal))


class Beads(Specimen):
    """Solid dyed spheres strewn without an edge; about one in six touches another."""

    _BLOCK_UM = 400.0
    _STEP_UM = 0.05

    def __init__(self, size_um: tuple[float, float], seed: int, diameter_um: float) -> None:
        super().__init__(size_um)
        self._seed, self._diameter_um = seed, diameter_um
        self._reach_um = diameter_um / 2 + 4.5 * PSF_SIGMA_UM
        half = math.ceil(self._reach_um / self._STEP_UM)
        x, y = np.mgrid[-half : half + 1, -half : half + 1] * self._STEP_UM
        chords = np.sqrt(((diameter_um / 2) ** 2 - x**2 - y**2).clip(0))
        profile = cv2.GaussianBlur(chords, (0, 0), PSF_SIGMA_UM / self._STEP_UM)[half, half:]
        # Makers dye small beads more strongly, so every size is given the same peak.
        self._profile = profile / profile[0]

    def fluorescence(self, window: Window, red: bool = False) -> Fluorescence:
        reach_px = math.ceil(self._reach_um / window.pixel_size_um)
        beads = self._beads(window)
        centres = window.rc_px(beads[:, 0], beads[:, 1])[:, :, None, None]
        offsets = np.mgrid[-reach_px : reach_px + 1, -reach_px : reach_px + 1]
        pixels = np.rint(centres).astype(int) + offsets
        steps = np.linalg.norm(pixels - centres, axis=1) * window.pixel_size_um / self._STEP_UM
        light = np.interp(steps, np.arange(self._profile.size), self._profile, right=0)
        rows, columns = pixels.swapaxes(0, 1)
        seen = (rows >= 0) & (rows < window.shape[0]) & (columns >= 0) & (columns < window.shape[1])
        focal = np.zeros(window.shape, np.float32)
        np.add.at(focal, (rows[seen], columns[seen]), (light * beads[:, 2, None, None])[seen])
        return Fluorescence(focal, np.zeros_like(focal))

    def _centres_xy_um(self, window: Window) -> np.ndarray:
        return self._beads(window)[:, :2]

    def _beads(self, window: Window) -> np.ndarray:
        """Rows of x, y and brightness."""
        i0, j0, i1, j1 = (math.floor(b / self._BLOCK_UM) for b in window.bounds_um(self._reach_um))
        return np.vstack([self._block(i, j) for i in range(i0, i1 + 1) for j in range(j0, j1 + 1)])

    def _block(self, i: int, j: int) -> np.ndarray:
        rng = np.random.default_rng([self._seed, i % 2**32, j % 2**32])
        sites = np.array(np.divmod(rng.choice(36, 11, replace=False), 6)).T
        xy = ((sites + rng.uniform(0.25, 0.75, sites.shape)) / 6 + (i, j)) * self._BLOCK_UM
        angle = rng.uniform(0, 2 * np.pi)
        xy = np.vstack([xy, xy[0] + self._diameter_um * np.array([np.cos(angle), np.sin(angle)])])
        return np.column_stack([xy, rng.uniform(0.85, 1.05, len(xy))])


class Picture(Specimen):
    """An image, centred and upright, with bare glass around it."""

    def __init__(self, image: np.ndarray, pixel_size_um: float, haze: float = 0.0) -> None:
        super().__init__((image.shape[1] * pixel_size_um, image.shape[0] * pixel_size_um))
        self._pitch_um = pixel_size_um
        self._origin_xy_um = tuple((pixel_size_um - side) / 2 for side in self.size_um)
        self._focal = np.ascontiguousarray(image, np.float32)
        self._haze = haze * blur(self._focal, 40 / pixel_size_um)

    def fluorescence(self, window: Window, red: bool = False) -> Fluorescence:
        x, y = self._origin_xy_um
        return Fluorescence(
            *(
                window.sample(layer, (x, y), self._pitch_um, cv2.BORDER_CONSTANT)
                for layer in (self._focal, self._haze)
            )
        )


def photograph(image: np.ndarray, pixel_size_um: float) -> Picture:
    """An image of any range and pixel size, scaled to the brightness of tissue."""
    image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0).clip(0)
    top = float(np.percentile(image, 99.8)) or float(image.max()) or 1.0
    # It has been through a lens already, so it is blurred only as far as the camera's pixels need.
    return Picture(blur(image * (0.9 / top), 0.6 / pixel_size_um), pixel_size_um, haze=0.8)


class Target(Specimen):
    """Speckle without an edge, and at the centre a bright F that reads upright in stage axes."""

    _PITCH_UM = 2.0
    _STROKES_UM = ((-120, -200, -60, 200), (-120, -200, 140, -140), (-120, -30, 60, 30))

    def __init__(self, size_um: tuple[float, float], rng: np.random.Generator) -> None:
        super().__init__(size_um)
        # Two tiled speckles whose periods share no factor repeat only after half a metre.
        self._speckles = [self._speckle(rng, *pair) for pair in ((509, 2.0), (487, 5.0))]

    @staticmethod
    def _speckle(rng: np.random.Generator, side: int, sigma_px: float) -> np.ndarray:
        noise = np.pad(rng.standard_normal((side, side), np.float32), 24, mode="wrap")
        smooth = cv2.GaussianBlur(noise, (0, 0), sigma_px)[24:-24, 24:-24]
        return 0.2 + 0.16 * np.tanh(smooth / smooth.std())

    def fluorescence(self, window: Window, red: bool = False) -> Fluorescence:
        fine, coarse = (
            window.sample(speckle, (0, 0), self._PITCH_UM, cv2.BORDER_WRAP)
            for speckle in self._speckles
        )
        letter = np.zeros((241, 241), np.float32)
        for x0, y0, x1, y1 in np.array(self._STROKES_UM) // 2 + 120:
            letter[y0 : y1 + 1, x0 : x1 + 1] = 0.7
        focal = fine + coarse + window.sample(blur(letter, 1), (-240, -240), 2.0)
        return Fluorescence(focal, np.zeros_like(focal))
