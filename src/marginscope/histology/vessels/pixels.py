"""Decide which pixels are vessel. Each of the 16 million colours is judged at most once."""

import numpy as np

from marginscope.histology.vessels.examples import Boundaries
from marginscope.kernels import kernel

VESSEL, DARK = 1, 2
"""A pixel's flags: it is like the examples, and it is under the plain threshold."""

CHANNEL_WEIGHTS = {
    "grey": (0.299, 0.587, 0.114),
    "red": (1.0, 0.0, 0.0),
    "green": (0.0, 1.0, 0.0),
    "blue": (0.0, 0.0, 1.0),
}
_JUDGED = 4
_STRETCH_PX = 512
_GREY = CHANNEL_WEIGHTS["grey"]
_CODES = np.arange(256) / 255
_LINEAR = np.where(_CODES > 0.04045, ((_CODES + 0.055) / 1.055) ** 2.4, _CODES / 12.92)
# From linear sRGB to XYZ as shares of the D65 white.
_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169],
                    [0.019334, 0.119193, 0.950227]])  # fmt: skip
_TO_XYZ /= _TO_XYZ.sum(axis=1, keepdims=True)


class Classifier:
    """Threads may share one: two that judge the same colour store the same flags."""

    def __init__(self, limits: Boundaries, threshold: float = 0, channel: str = "grey") -> None:
        self._rule = (
            np.ascontiguousarray(limits.normals),
            np.ascontiguousarray(limits.limits),
            np.array([*CHANNEL_WEIGHTS[channel], threshold], float),
        )
        self._known = np.zeros(1 << 24, np.uint8)

    def flags(self, rgb: np.ndarray) -> np.ndarray:
        """``VESSEL`` and ``DARK``, for 8-bit RGB of any shape."""
        pixels = np.require(rgb, np.uint8, ["C", "W"]).reshape(-1)
        return _flags(pixels, self._known, *self._rule).reshape(rgb.shape[:-1])


def appearances(rgb: np.ndarray) -> np.ndarray:
    """An ``Appearance`` for each row of 8-bit RGB."""
    return _appearances(np.require(rgb, np.uint8, ["C", "W"]).reshape(-1, 3))


@kernel()
def _compressed(axis: int, red: int, green: int, blue: int) -> float:
    weights = _TO_XYZ[axis]
    light = weights[0] * _LINEAR[red] + weights[1] * _LINEAR[green] + weights[2] * _LINEAR[blue]
    return light ** (1 / 3) if light > 0.008856 else 7.787 * light + 16 / 116


@kernel()
def _appearance(red: int, green: int, blue: int) -> tuple[float, float, float, float]:
    x = _compressed(0, red, green, blue)
    y = _compressed(1, red, green, blue)
    z = _compressed(2, red, green, blue)
    grey = (_GREY[0] * red + _GREY[1] * green + _GREY[2] * blue) / 2.55
    return 116 * y - 16, 500 * (x - y), 200 * (y - z), grey


@kernel()
def _appearances(rgb: np.ndarray) -> np.ndarray:
    result = np.empty((len(rgb), 4))
    for i in range(len(rgb)):
        result[i, 0], result[i, 1], result[i, 2], result[i, 3] = _appearance(
            rgb[i, 0], rgb[i, 1], rgb[i, 2]
        )
    return result


@kernel()
def _is_vessel(red: int, green: int, blue: int, normals: np.ndarray, limits: np.ndarray) -> bool:
    lightness, a, b, grey = _appearance(red, green, blue)
    for vessel in range(limits.shape[0]):
        for other in range(limits.shape[1]):
            n = normals[vessel, other]
            if n[0] * lightness + n[1] * a + n[2] * b + n[3] * grey >= limits[vessel, other]:
                break
        else:
            return True
    return False


@kernel()
def _flags(
    pixels: np.ndarray, known: np.ndarray, normals: np.ndarray, limits: np.ndarray, cut: np.ndarray
) -> np.ndarray:
    flags = np.empty(len(pixels) // 3, np.uint8)
    # Separate loops over a stretch that stays in cache let the first be vectorised, and let the
    # look-ups of the second overlap.
    colours = np.empty(_STRETCH_PX, np.uint32)
    for start in range(0, len(flags), _STRETCH_PX):
        some, rgb = flags[start : start + _STRETCH_PX], pixels[3 * start :]
        for i in range(len(some)):
            colours[i] = rgb[3 * i] << 16 | rgb[3 * i + 1] << 8 | rgb[3 * i + 2]
        judged = np.uint8(_JUDGED)
        for i in range(len(some)):
            some[i] = flag = known[colours[i]]
            judged &= flag
        for i in range(0 if judged else len(some)):
            if not some[i]:
                if not known[colours[i]]:
                    red, green, blue = rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]
                    dark = round(cut[0] * red + cut[1] * green + cut[2] * blue) < cut[3]
                    vessel = _is_vessel(red, green, blue, normals, limits)
                    known[colours[i]] = _JUDGED + VESSEL * vessel + DARK * dark
                some[i] = known[colours[i]]
    return flags
