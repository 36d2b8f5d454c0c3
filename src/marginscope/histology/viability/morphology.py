"""What a pathologist looks for, as maps to average over windows: nuclei, matrix and fibres.

All are local contrasts or shapes, never a mean colour. Sizes are for about 1 µm a pixel. No filter
reaches beyond ``FRAME_PX``, and none keeps running sums, so a pixel's value does not depend on
the piece of the slide that it was computed in.
"""

from collections.abc import Iterator
from enum import IntEnum

import cv2
import numpy as np

from marginscope.histology.viability.stains import optical_density

FRAME_PX = 64


class Kind(IntEnum):
    """What a feature is evidence of, which decides how far training may trust it."""

    NUCLEI = 0
    HOST = 1
    CONTRAST = 2
    PATTERN = 3


class Morphology:
    """The maps of one framed piece of a slide, whose sides are multiples of 64 px."""

    def __init__(self, rgb: np.ndarray, glass_rgb: np.ndarray) -> None:
        red, green, blue = map(optical_density, cv2.split(rgb), glass_rgb, strict=True)
        self._density = cv2.addWeighted(red + green, 1 / 3, blue, 1 / 3, 0)
        # Eosin hardly absorbs red, so red, less a little green, shows haematoxylin alone.
        self._haematoxylin = np.maximum(cv2.addWeighted(red, 1.75, green, -0.3, 0), 0)
        self._red, self._green = halved(red), halved(green)
        self._stained = _nearby(np.minimum(halved(self._density) * 10, 1)) + 0.02

    def _relative(self, image: np.ndarray, floor: float) -> np.ndarray:
        """An image over the local depth of its own stain, so that pale and deep look alike."""
        depth = _nearby(image, self._stained.shape) / self._stained + floor
        return image * cv2.resize(1 / depth, image.shape[::-1])

    def nuclear_picture(self) -> np.ndarray:
        """Haematoxylin at a standard depth, in 8 bits, for texture."""
        return cv2.convertScaleAbs(_smooth(self._relative(self._haematoxylin, 0.1), 0.8), alpha=50)

    def maps(self) -> Iterator[tuple[Kind, np.ndarray]]:
        """Maps of shares or of contrasts, each reduced by some power of two."""
        for mask in self._nuclei():
            yield Kind.NUCLEI, mask
        density = self._relative(self._density, 0.1)
        yield Kind.HOST, _smooth(halved(self._density), 0.6) < 0.08
        for octave in range(4):
            smooth = _smooth(density, 1.0)
            across, down = (
                cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))
            )
            slope = cv2.magnitude(across, down)
            if octave < 3:
                # Bone and cartilage are dense and even; muscle and stroma run one way.
                yield Kind.HOST, (_smooth(slope, 1.5) < 0.035) & (smooth > 0.6)
                for coherence in _coherences(across, down, octave):
                    yield Kind.HOST, coherence
                # Faint fibres count as much here as the strong edges between them.
                weight = 1 / (slope + 0.01)
                yield Kind.HOST, _coherences(across * weight, down * weight, octave)[1]
            for shape in (slope, *_shapes(smooth)):
                yield Kind.CONTRAST, shape
            density = halved(density)
        hue = self._relative(self._red, 0.05) - self._relative(self._green, 0.08)
        for _ in range(3):
            for shape in _shapes(_smooth(hue, 1.0)):
                yield Kind.CONTRAST, shape
            hue = halved(hue)

    def _nuclei(self) -> Iterator[np.ndarray]:
        """Living nuclei are darker and bluer than what lies around them; dead ones have faded."""
        haematoxylin = _smooth(halved(self._haematoxylin), 0.8)
        darker = cv2.morphologyEx(haematoxylin, cv2.MORPH_TOPHAT, np.ones((11, 11), np.uint8))
        red, green = _smooth(self._red, 0.8), _smooth(self._green, 0.8)
        usual = _nearby(red * green) / (_nearby(green * green) + 1e-3)
        bluer = red - cv2.resize(usual, red.shape[::-1]) * green
        # Opening drops what is thinner than 6 µm: fibres, membranes and nuclear dust.
        broad, both = (
            cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
            for image in (darker, np.minimum(darker, 4 * bluer))
        )
        for image, cuts in (
            (darker, (0.2, 0.4, 0.7)),
            (broad, (0.15, 0.3, 0.5)),
            (both, (0.06, 0.12, 0.25)),
            (bluer * (darker > 0.15), (0.03, 0.06, 0.12)),
            (haematoxylin * (darker > 0.1), (0.5, 0.9)),
        ):
            for cut in cuts:
                yield image > cut


def halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _smooth(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (2 * round(2 * sigma_px) + 1,) * 2, sigma_px)


def _nearby(image: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """The mean over about 50 px, on a grid of 8 px: a quarter of a half-size image by default."""
    rows, columns = shape or (image.shape[0] // 4, image.shape[1] // 4)
    return cv2.GaussianBlur(
        cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA), (7, 7), 2.5
    )


def _shapes(smooth: np.ndarray) -> Iterator[np.ndarray]:
    """How much each pixel is a spot, a hole, a ridge or a valley, from its two curvatures."""
    xx, yy = (cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((2, 0), (0, 2)))
    unequal = cv2.magnitude(xx - yy, cv2.Sobel(smooth, -1, 1, 1, scale=1 / 4))
    for curvature in (-xx - yy, xx + yy):
        curvature = np.maximum(curvature, 0)
        line = np.minimum(curvature, unequal)
        yield curvature - line
        yield line


def _coherences(across: np.ndarray, down: np.ndarray, octave: int) -> list[np.ndarray]:
    """How well edges agree in direction, from 0 to 1, within squares of 16 and of 64 px."""
    tensor = [across * across, down * down, 2 * across * down]
    found = []
    for step in (16 >> octave, 4):
        tensor = [
            cv2.resize(part, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
            for part in tensor
        ]
        xx, yy, xy = tensor
        found.append(np.hypot(xx - yy, xy) / (xx + yy + 1e-5))
    return found
