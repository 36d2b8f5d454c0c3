"""What the SLM holds, what it shows, and when."""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class SlmImage:
    """Equal and hashable by content, so that its illumination is worked out only once."""

    pixels: np.ndarray = field(compare=False)
    digest: tuple[int, ...]

    @classmethod
    def of(cls, pixels: np.ndarray) -> SlmImage:
        pixels = np.array(pixels, np.uint8, order="C")
        return cls(pixels, (zlib.crc32(pixels.data), *pixels.shape))


BLACK, GREY = (SlmImage.of(np.full((1, 1), level)) for level in (0, 160))


class Modulator:
    def __init__(self) -> None:
        self.loaded = self.shown = self.before = self._asked = BLACK
        self.changed_at = 0.0
        self.sequence: Sequence[SlmImage] = ()
        self.step: int | None = None
        """The next image of the sequence, while that is running."""

    def show(self, image: SlmImage, frozen: bool, late: bool) -> bool:
        """Whether anything changed. A late SLM shows the image that was asked for last time."""
        wanted, self._asked = self._asked if late else image, image
        if frozen or wanted == self.shown:
            return False
        self.before, self.shown, self.changed_at = self.shown, wanted, time.perf_counter()
        return True

    def next_in_sequence(self) -> SlmImage | None:
        if self.step is None:
            return None
        self.step += 1
        return self.sequence[(self.step - 1) % len(self.sequence)]

    def share_of_before(self, settle_s: float, exposure_s: float) -> float:
        """How much of an exposure that starts now goes to the old image, which fades evenly."""
        left_s = self.changed_at + settle_s - time.perf_counter()
        if left_s <= 0 or exposure_s <= 0:
            return 0.0
        return (left_s**2 - max(left_s - exposure_s, 0) ** 2) / (2 * settle_s * exposure_s)
