"""A probability map as the viewer lays it over a face."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.console.boxes import XY, Box
from marginscope.scan.pictures import PROBABILITY_RGB
from marginscope.scoring.probability import ProbabilityMap
from marginscope.status import Status


def probability_colours(threshold: float) -> NDArray[np.uint8]:
    """RGBA for 256 probabilities. Up to the threshold it is a veil that leaves tissue readable."""
    levels = np.arange(256)
    opacity = np.where(levels > int(255 * threshold), 255, 40 + levels // 3)
    return np.column_stack([PROBABILITY_RGB, opacity]).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Overlay:
    """Only assessed bins have a colour. Unseen ones are hatched instead."""

    scores: ProbabilityMap
    box: Box
    threshold: float
    colours: NDArray[np.uint8]
    """RGBA for each bin."""
    unseen: NDArray[np.uint8]
    """255 for each bin of unseen tissue."""
    unseen_box: Box | None

    @classmethod
    def of(cls, scores: ProbabilityMap, origin_xy_um: XY, threshold: float) -> Self:
        assessed, last_low = scores.status == Status.ASSESSED, int(255 * threshold)
        levels = np.rint(255 * scores.probability[assessed]).astype(np.intp)
        # Rounding must not move a bin across the threshold.
        positive = scores.positive(threshold)[assessed]
        levels = np.where(positive, levels.clip(last_low + 1, 255), levels.clip(0, last_low))
        colours = np.zeros((*scores.status.shape, 4), np.uint8)
        colours[assessed] = probability_colours(threshold)[levels]
        rows, columns = scores.status.shape
        box = Box(*origin_xy_um, columns * scores.bin_um, rows * scores.bin_um)
        unseen = np.where(scores.status > Status.GLASS, np.uint8(255), np.uint8(0))
        x, y, width, height = (side * scores.bin_um for side in cv2.boundingRect(unseen))
        unseen_box = Box(box.x + x, box.y + y, width, height) if width else None
        return cls(scores, box, threshold, colours, unseen, unseen_box)

    def status_at(self, xy_um: XY) -> Status:
        inside = self.box.holds(xy_um)
        return Status(self.scores.status[self._bin(xy_um)]) if inside else Status.OUTSIDE

    def describe(self, xy_um: XY) -> str:
        status = self.status_at(xy_um)
        if status == Status.ASSESSED:
            return f"Tumour probability {self.scores.probability[self._bin(xy_um)]:.2f}"
        return f"Not assessed: {status.reason}" if status.unseen else status.reason.capitalize()

    def _bin(self, xy_um: XY) -> tuple[int, int]:
        (rows, columns), size = self.scores.status.shape, self.scores.bin_um
        row, column = (xy_um[1] - self.box.y) // size, (xy_um[0] - self.box.x) // size
        return min(int(row), rows - 1), min(int(column), columns - 1)
