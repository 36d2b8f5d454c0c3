"""Which tiles lie in a part of the face, in a time that does not depend on its size."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

Box = tuple[float, float, float, float]
"""Row, column, height and width, in pixels."""


class Layout:
    """Boxes by key, filed on a grid whose cells are as large as the first box."""

    def __init__(self) -> None:
        self.boxes: dict[int, Box] = {}
        self._cell = (1.0, 1.0)
        self._filed: defaultdict[tuple[int, int], set[int]] = defaultdict(set)

    def put(self, key: int, box: Box) -> None:
        """Add a box, or move the one that has this key."""
        if not self.boxes:
            self._cell = max(box[2], 64), max(box[3], 64)
        elif key in self.boxes:
            for cell in self._cells(self.boxes[key]):
                self._filed[cell].remove(key)
        self.boxes[key] = box
        for cell in self._cells(box):
            self._filed[cell].add(key)

    def meeting(self, box: Box) -> dict[int, tuple[float, float]]:
        """The height and width that each overlapping box shares with this one, in key order."""
        shared = {}
        for key in sorted({key for cell in self._cells(box) for key in self._filed.get(cell, ())}):
            row, column, height, width = self.boxes[key]
            height = min(row + height, box[0] + box[2]) - max(row, box[0])
            width = min(column + width, box[1] + box[3]) - max(column, box[1])
            if height > 0 and width > 0:
                shared[key] = height, width
        return shared

    def _cells(self, box: Box) -> Iterator[tuple[int, int]]:
        rows, columns = (
            range(math.floor(start / cell), math.floor((start + length) / cell) + 1)
            for start, length, cell in zip(box[:2], box[2:], self._cell, strict=True)
        )
        return itertools.product(rows, columns)
