"""One grid of bins for a whole face, filled tile by tile.

Each bin is divided into 5 x 5 spots, and each spot belongs to the one tile that saw it best. A
region counts where its centre lies, if its tile owns that spot. So overlaps count once and a
nucleus on a seam stays whole, in whatever order the tiles come.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.scoring.features import SUMMED, BinSums, bin_features, summands
from marginscope.scoring.model import Model
from marginscope.scoring.probability import ProbabilityMap, tumour_probability
from marginscope.scoring.segmentation import TileNuclei
from marginscope.status import Status

_SPOTS = 5
# A sliver of tissue is not scaled up to a whole bin, where one nucleus would look like a crowd.
_LEAST_TISSUE_SHARE = 0.75
_MOST_UNSEEN_SHARE = 0.25
_STATUSES = len(Status)
_ASSESSED, _OUTSIDE, _GLASS = int(Status.ASSESSED), int(Status.OUTSIDE), int(Status.GLASS)
_CLIPPED, _UNSEGMENTABLE = int(Status.CLIPPED), int(Status.UNSEGMENTABLE)
_MISSING, _DAMAGED = int(Status.MISSING), int(Status.DAMAGED)


@dataclass
class _Placed:
    origin_rc_px: tuple[float, float]
    tile: TileNuclei
    window: tuple[int, int, int, int]
    """The bins that it reaches: top, bottom, left, right."""
    sums: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class FaceBins:
    """A face's bins before any model has scored them."""

    status: NDArray[np.uint8]
    sums: BinSums
    tissue_share: NDArray[np.float32]
    bin_um: float

    def scored(self, model: Model, also: Iterable[str] = ()) -> ProbabilityMap:
        """The map under ``model``, with its features and ``also`` those named."""
        features = bin_features(self.sums, (*model.features, *also))
        probability = tumour_probability(features, model)
        status = self.status.copy()
        # What is visible already looks like tumour; the unseen rest cannot undo that.
        status[probability > model.threshold] = Status.ASSESSED
        for values in (probability, *features.values()):
            values[status != Status.ASSESSED] = np.nan
        return ProbabilityMap(status, probability, features, self.bin_um, self.tissue_share)


class BinGrid:
    """Bins over a mosaic of ``shape_px``. One thread at a time may use it."""

    def __init__(self, shape_px: tuple[int, int], pixel_size_um: float, model: Model) -> None:
        self._model = model
        self._shape_px = (float(shape_px[0]), float(shape_px[1]))
        self._bin_px = model.bin_um / pixel_size_um
        rows, columns = (max(1, math.ceil(n / self._bin_px - 1e-9)) for n in shape_px)
        self._claims = np.zeros((rows * _SPOTS, columns * _SPOTS), np.int32)
        self._owners: NDArray = np.zeros(self._claims.shape, np.uint16)
        self._placed: list[_Placed] = []
        self._origins = np.empty((64, 2))
        self._stale = np.ones(64, np.bool_)
        self._status = np.full((rows, columns), Status.OUTSIDE, np.uint8)
        self._tissue_share = np.zeros((rows, columns), np.float32)
        self._legible_share = np.zeros((rows, columns), np.float32)

    def add(self, origin_rc_px: tuple[float, float], tile: TileNuclei) -> None:
        """Lay a tile down. Parts outside the mosaic are dropped."""
        row, column = float(origin_rc_px[0]), float(origin_rc_px[1])
        height, width = tile.shape
        top, bottom = self._reach(row, height, axis=0)
        left, right = self._reach(column, width, axis=1)
        if top >= bottom or left >= right:
            return
        index, window = len(self._placed), (top, bottom, left, right)
        self._placed.append(_Placed((row, column), tile, window))
        if index == len(self._stale):
            self._origins = np.concatenate([self._origins, self._origins])
            self._stale = np.concatenate([self._stale, np.ones_like(self._stale)])
        if index == 2**16:
            self._owners = self._owners.astype(np.uint32)
        self._origins[index] = row, column
        cells = np.require(tile.cells, np.uint8, ["C", "W"])
        geometry = (self._bin_px / _SPOTS, float(tile.cell_px), float(height), float(width))
        _claim(
            self._claims, self._owners, self._origins, self._stale,
            index, cells, window, geometry, self._shape_px,
        )  # fmt: skip
        _summarise(self._claims, window, self._status, self._tissue_share, self._legible_share)

    def face_bins(self) -> FaceBins:
        for index, placed in enumerate(self._placed):
            if placed.sums is None or self._stale[index]:
                table = np.require(placed.tile.regions, np.float32, ["C", "W"])
                placed.sums = _sum_regions(
                    self._claims, self._owners, index, table, summands(table),
                    placed.origin_rc_px, placed.window, self._bin_px / _SPOTS, self._shape_px,
                ).astype(np.float32)  # fmt: skip
                self._stale[index] = False
        share = self._legible_share
        tissue_um2 = np.maximum(share, _LEAST_TISSUE_SHARE) * (share > 0) * self._model.bin_um**2
        sums = BinSums._make([*map(self._total, range(SUMMED)), tissue_um2])
        return FaceBins(self._status.copy(), sums, self._tissue_share.copy(), self._model.bin_um)

    def probability_map(self) -> ProbabilityMap:
        return self.face_bins().scored(self._model)

    def _total(self, quantity: int) -> NDArray[np.float32]:
        """One at a time, to spare memory; in 64 bits, so that the tiles' order cannot matter."""
        total = np.zeros(self._status.shape)
        for placed in self._placed:
            assert placed.sums is not None
            top, bottom, left, right = placed.window
            total[top:bottom, left:right] += placed.sums[quantity]
        return total.astype(np.float32)

    def _reach(self, origin_px: float, length_px: int, axis: int) -> tuple[int, int]:
        first = math.floor(origin_px / self._bin_px)
        last = math.ceil((origin_px + length_px) / self._bin_px)
        return max(first, 0), min(last, self._status.shape[axis])


@kernel(inline="always")
def _rank(status: int) -> int:
    """Sound tissue beats unseen tissue, which beats glass: two views never add up to less."""
    if status == _ASSESSED:
        return 5
    if status in (_CLIPPED, _UNSEGMENTABLE):
        return 4
    if status in (_MISSING, _DAMAGED):
        return 2
    return 1 if status == _GLASS else 0 if status == _OUTSIDE else 3


@kernel(inline="always")
def _legible(claim: int) -> bool:
    """Whether regions there are nuclei. Under a fault they may be stripes or noise."""
    return claim >> 24 >= 4


@kernel(inline="always")
def _sample(spot: int, spot_px: float, extent_px: float) -> float:
    """A spot's centre, or the mosaic's last pixel for a spot that the mosaic's edge cuts."""
    return min((spot + 0.5) * spot_px, extent_px - 0.5) if spot * spot_px < extent_px else np.inf


@kernel()
def _claim(
    claims: NDArray[np.int32],
    owners: NDArray[np.unsignedinteger],
    origins: NDArray[np.float64],
    stale: NDArray[np.bool_],
    index: int,
    cells: NDArray[np.uint8],
    window: tuple[int, int, int, int],
    geometry: tuple[float, float, float, float],
    extent_px: tuple[float, float],
) -> None:
    """A claim packs the status's rank, the distance from the tile's edge, and the status."""
    spot_px, cell_px, height, width = geometry
    origin = (origins[index, 0], origins[index, 1])
    for r in range(window[0] * _SPOTS, window[1] * _SPOTS):
        y = _sample(r, spot_px, extent_px[0]) - origin[0]
        if not 0 <= y < height:
            continue
        for c in range(window[2] * _SPOTS, window[3] * _SPOTS):
            x = _sample(c, spot_px, extent_px[1]) - origin[1]
            if not 0 <= x < width:
                continue
            status = cells[int(y / cell_px), int(x / cell_px)]
            if status == _OUTSIDE:
                continue
            # A product, since the least distance would tie all along the face's outer edge.
            depth = min(int(8 * math.sqrt(min(y, height - y) * min(x, width - x))), 0xFFFF)
            claim = _rank(status) << 24 | depth << 8 | status
            held, owner = claims[r, c], owners[r, c]
            if claim > held or (claim == held and origin <= (origins[owner, 0], origins[owner, 1])):
                stale[owner] |= held != 0
                claims[r, c], owners[r, c] = claim, index


@kernel()
def _summarise(
    claims: NDArray[np.int32],
    window: tuple[int, int, int, int],
    status: NDArray[np.uint8],
    tissue_share: NDArray[np.float32],
    legible_share: NDArray[np.float32],
) -> None:
    counts = np.zeros(_STATUSES, np.int64)
    for row in range(window[0], window[1]):
        for column in range(window[2], window[3]):
            counts[:] = 0
            for r in range(row * _SPOTS, (row + 1) * _SPOTS):
                for c in range(column * _SPOTS, (column + 1) * _SPOTS):
                    counts[claims[r, c] & 0xFF if claims[r, c] else _OUTSIDE] += 1
            tissue = _SPOTS**2 - counts[_GLASS] - counts[_OUTSIDE]
            if tissue == 0:
                status[row, column] = _GLASS if counts[_GLASS] else _OUTSIDE
            elif tissue - counts[_ASSESSED] <= _MOST_UNSEEN_SHARE * tissue:
                status[row, column] = _ASSESSED
            else:
                commonest = _MISSING
                for cause in range(_MISSING, _STATUSES):
                    if counts[cause] > counts[commonest]:
                        commonest = cause
                status[row, column] = commonest
            tissue_share[row, column] = tissue / _SPOTS**2
            legible = counts[_ASSESSED] + counts[_CLIPPED] + counts[_UNSEGMENTABLE]
            legible_share[row, column] = legible / _SPOTS**2


@kernel()
def _sum_regions(
    claims: NDArray[np.int32],
    owners: NDArray[np.unsignedinteger],
    index: int,
    table: NDArray[np.float32],
    parts: NDArray[np.float32],
    origin_rc_px: tuple[float, float],
    window: tuple[int, int, int, int],
    spot_px: float,
    extent_px: tuple[float, float],
) -> NDArray[np.float64]:
    top, bottom, left, right = window
    sums = np.zeros((parts.shape[0], bottom - top, right - left))
    for i in range(table.shape[0]):
        # A centre exactly between two spots must fall the same way however it was rounded.
        y = table[i, 0] + origin_rc_px[0] + 0.501
        x = table[i, 1] + origin_rc_px[1] + 0.501
        if not (0 <= y < extent_px[0] and 0 <= x < extent_px[1]):
            continue
        r, c = int(y / spot_px), int(x / spot_px)
        inside = top <= r // _SPOTS < bottom and left <= c // _SPOTS < right
        if inside and owners[r, c] == index and _legible(claims[r, c]):
            for k in range(parts.shape[0]):
                sums[k, r // _SPOTS - top, c // _SPOTS - left] += parts[k, i]
    return sums
