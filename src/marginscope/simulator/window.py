"""A grid of pixels laid over the specimen, and the light that it collects."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

RESOLUTION_UM = 4.4
PSF_SIGMA_UM = RESOLUTION_UM / math.sqrt(8 * math.log(2))


@dataclass(frozen=True)
class Window:
    """Unturned, x runs along the columns and y down the rows.

    Otherwise the columns are mirrored first, and then both axes turn from +x towards +y.
    """

    centre_xy_um: tuple[float, float]
    shape: tuple[int, int] = (1040, 1376)
    pixel_size_um: float = 1.5
    rotation_deg: float = 0.0
    mirrored: bool = False

    @property
    def to_um(self) -> np.ndarray:
        """The 2 x 3 matrix that takes (column, row, 1) to (x, y)."""
        cos, sin = (f(math.radians(self.rotation_deg)) for f in (math.cos, math.sin))
        side = -1 if self.mirrored else 1
        linear = self.pixel_size_um * np.array([[side * cos, -sin], [side * sin, cos]])
        middle = (np.array(self.shape[::-1]) - 1) / 2
        return np.column_stack([linear, self.centre_xy_um - linear @ middle])

    @property
    def to_px(self) -> np.ndarray:
        """The 2 x 3 matrix that takes (x, y, 1) to (column, row)."""
        return cv2.invertAffineTransform(self.to_um)

    def rc_px(self, x_um: np.ndarray | float, y_um: np.ndarray | float) -> np.ndarray:
        """Where points fall, with (row, column) along the last axis."""
        return (np.stack([x_um, y_um], -1) @ self.to_px[:, :2].T + self.to_px[:, 2])[..., ::-1]

    def xy_um(self, row: np.ndarray | float, column: np.ndarray | float) -> tuple[np.ndarray, ...]:
        return tuple(a * column + b * row + c for a, b, c in self.to_um)

    def bounds_um(self, margin_um: float = 0.0) -> tuple[float, float, float, float]:
        """Least x, least y, greatest x and greatest y."""
        half = np.abs(self.to_um[:, :2]) @ self.shape[::-1] / 2 + margin_um
        (x0, y0), (x1, y1) = self.centre_xy_um - half, self.centre_xy_um + half
        return float(x0), float(y0), float(x1), float(y1)

    def padded(self, border_px: int) -> Window:
        return replace(self, shape=(self.shape[0] + 2 * border_px, self.shape[1] + 2 * border_px))

    def sample(
        self,
        image: np.ndarray,
        origin_xy_um: tuple[float, float],
        pitch_um: float | tuple[float, float],
        border: int = cv2.BORDER_REPLICATE,
        interpolation: int = cv2.INTER_LINEAR,
    ) -> np.ndarray:
        """Resample an upright image whose first pixel lies at ``origin_xy_um``."""
        matrix = self.to_um
        matrix[:, 2] -= origin_xy_um
        matrix /= np.reshape(pitch_um, (-1, 1))
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, self.shape[::-1], flags=flags, borderMode=border)


@dataclass(frozen=True)
class Fluorescence:
    """What a window emits under even light, as float32. A bright nucleus is about 1."""

    focal: np.ndarray
    """From the surface, as seen in focus. It takes the pattern."""
    haze: np.ndarray
    """From the depth, where no pattern survives."""


def blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """A Gaussian blur whose cost does not grow with its width."""
    if sigma_px < 0.25:
        return image
    if sigma_px < 5:
        size = 2 * math.ceil(3.3 * sigma_px) + 1
        return cv2.GaussianBlur(image, (size, size), sigma_px)
    height, width = image.shape
    half = cv2.resize(image, (-(-width // 2), -(-height // 2)), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(blur(half, sigma_px / 2), (width, height), interpolation=cv2.INTER_LINEAR)
