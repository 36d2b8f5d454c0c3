"""Rectangles in the viewer's plane: µm in a face's axes, or a slide's pixels."""

from typing import NamedTuple

XY = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @classmethod
    def around(cls, centre_xy: XY, size: XY) -> Box:
        return cls(centre_xy[0] - size[0] / 2, centre_xy[1] - size[1] / 2, *size)

    @classmethod
    def between(cls, one: XY, other: XY) -> Box:
        x, y = min(one[0], other[0]), min(one[1], other[1])
        return cls(x, y, abs(one[0] - other[0]), abs(one[1] - other[1]))

    @property
    def centre_xy(self) -> XY:
        return self.x + self.width / 2, self.y + self.height / 2

    def holds(self, xy: XY) -> bool:
        return 0 <= xy[0] - self.x < self.width and 0 <= xy[1] - self.y < self.height

    def joined(self, other: Box) -> Box:
        right = max(self.x + self.width, other.x + other.width)
        bottom = max(self.y + self.height, other.y + other.height)
        return Box.between((min(self.x, other.x), min(self.y, other.y)), (right, bottom))
