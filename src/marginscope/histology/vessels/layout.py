"""Place vessels about the input and output vessels, so that samples can be compared."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from marginscope.errors import InputError
from marginscope.histology.vessels.runs import Objects
from marginscope.images.regions import read_regions

SIDES = ("input", "output")
REGIONS = ("input_centre", "input_periphery", "output_centre", "output_periphery")
_LANDMARKS = (*SIDES, "top", "bottom")
_MOST_BINS = 10_000

Points = Mapping[str, Sequence[float]]
"""Any of input, output, top and bottom, in (x, y) pixels of the slide."""


@dataclass(frozen=True)
class Layout:
    """Arrays have a row for every vessel, the main ones included."""

    mains_xy_um: np.ndarray
    up_xy: np.ndarray
    is_main: np.ndarray
    areas_um2: np.ndarray
    sides: np.ndarray
    """The nearer main vessel, as an index of ``SIDES``."""
    vectors_um: np.ndarray
    """From that vessel's centre: along the line from input to output, and across it to the top."""

    @property
    def separation_um(self) -> float:
        return math.dist(*self.mains_xy_um)

    @property
    def distances_um(self) -> np.ndarray:
        return np.hypot(*self.vectors_um.T)

    @property
    def regions(self) -> np.ndarray:
        """Indices of ``REGIONS``. The centre is the band between the two main vessels."""
        outwards_um = self.vectors_um[:, 0] * (2 * self.sides - 1)
        return 2 * self.sides + (outwards_um > 0)

    def groups(self) -> dict[str, np.ndarray]:
        """The vessels other than the main ones: of each side, and all of them."""
        new = ~self.is_main
        return {side: new & (self.sides == i) for i, side in enumerate(SIDES)} | {"all": new}

    def four_regions(self) -> dict[str, dict[str, float]]:
        regions = np.where(self.is_main, -1, self.regions)
        return {
            name: {
                "count": int((regions == i).sum()),
                "area_um2": self.areas_um2[regions == i].sum(),
            }
            for i, name in enumerate(REGIONS)
        }

    def cumulative(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A group's distances in rising order, and its area up to each."""
        order = np.argsort(self.distances_um[group], kind="stable")
        return self.distances_um[group][order], np.cumsum(self.areas_um2[group][order])

    def binned(self, bins_um: Sequence[float]) -> list[dict[str, Any]]:
        """``bins_um`` is one width, or edges. Bins are added so that no vessel is left out."""
        distances = self.distances_um
        beyond_um = math.floor(distances[~self.is_main].max(initial=0)) + 1
        if len(bins_um) > 1:
            edges = np.unique([0, *bins_um, max(beyond_um, bins_um[-1])]).astype(float)
        else:
            edges = bins_um[0] * np.arange(min(math.ceil(beyond_um / bins_um[0]), _MOST_BINS) + 1.0)
            edges[-1] = max(edges[-1], beyond_um)
        columns = {"from_um": edges[:-1], "to_um": edges[1:]}
        for name, group in self.groups().items():
            for measure, weights in (("count", None), ("area_um2", self.areas_um2[group])):
                sums = np.histogram(distances[group], edges, weights=weights)[0]
                columns[f"{name}_{measure}"] = sums
                columns[f"{name}_cumulative_{measure}"] = np.cumsum(sums)
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]


def read_landmarks(path: Path, slide_shape: tuple[int, int]) -> Points:
    """The centres of shapes whose class or name is Input, Output, Top or Bottom."""
    points = {}
    for region in read_regions(path, slide_shape):
        if (name := region.label.strip().casefold()) in points:
            raise InputError(f"{path} marks the {name} twice. Keep one.")
        if name in _LANDMARKS:
            points[name] = region.geometry.centroid.coords[0]
    if not points:
        raise InputError(f"{path} has no landmark. Class points as Input, Output, Top or Bottom.")
    return points


def check_points(points: Points, slide_shape: tuple[int, int]) -> None:
    for name, (x, y) in points.items():
        if not (0 <= x < slide_shape[1] and 0 <= y < slide_shape[0]):
            raise InputError(
                f"The {name} at {x:g}, {y:g} lies outside the image, which is {slide_shape[1]} x "
                f"{slide_shape[0]}. Give it in the image's pixels, as X,Y."
            )


def lay_out(vessels: Objects, pixel_um: float, points: Points) -> Layout | None:
    """None if there are too few vessels to supply the main ones that ``points`` does not mark."""
    centres = vessels.centres_xy_px()
    mains = _main_vessels(vessels, centres, points)
    if len(mains) < 2:
        return None
    ends = np.array([mains[side][1] for side in SIDES])
    if math.dist(*ends) < 1:
        raise InputError("The input and the output have the same centre. Mark two vessels apart.")
    along = (ends[1] - ends[0]) / math.dist(*ends)
    up = np.array([along[1], -along[0]])
    towards = np.subtract(points.get("top", ends[0]), points.get("bottom", ends[0]))
    # Unmarked, the top is the image's, or its left if the main vessels lie one above the other.
    lean = up @ towards or -up[1] or -up[0]
    up *= np.sign(lean)
    is_main = np.zeros(len(centres), bool)
    is_main[[index for index, _ in mains.values() if index is not None]] = True
    sides = ((centres - ends.mean(axis=0)) @ along > 0).astype(int)
    vectors_um = (centres - ends[sides]) @ np.c_[along, up] * pixel_um
    return Layout(ends * pixel_um, up, is_main, vessels.areas_px * pixel_um**2, sides, vectors_um)


def _main_vessels(
    vessels: Objects, centres: np.ndarray, points: Points
) -> dict[str, tuple[int | None, np.ndarray]]:
    """Each one's index and centre. A mark on no vessel stands for one that took no ink."""
    mains: dict[str, tuple[int | None, np.ndarray]] = {}
    for side in set(SIDES) & set(points):
        point = np.array(points[side], float)
        index = vessels.owner_at(*point)
        if index is None and len(centres):
            # The mark may be in an empty lumen.
            reaches = np.hypot(*(centres - point).T) / np.sqrt(vessels.areas_px / np.pi)
            index = int(reaches.argmin()) if reaches.min() < 1 else None
        mains[side] = (index, point if index is None else centres[index])
    taken = [index for index, _ in mains.values()]
    largest = [int(i) for i in np.argsort(-vessels.areas_px, kind="stable")[:3] if i not in taken]
    unmarked = [side for side in SIDES if side not in mains]
    chosen = sorted(largest[: len(unmarked)], key=lambda index: tuple(centres[index]))
    return mains | {s: (i, centres[i]) for s, i in zip(unmarked, chosen, strict=False)}
