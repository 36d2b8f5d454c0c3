"""Connected objects as runs of pixels, so that a whole slide's fit in memory and join exactly.

A pixel's index is ``row * stride + column``. The stride is one more than the image's width, so
that the end of a row never touches the start of the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from marginscope.images.slides import Window
from marginscope.kernels import kernel


@dataclass(frozen=True)
class Objects:
    """Runs in reading order, each with the object that owns it. Corners connect."""

    stride: int
    starts: np.ndarray
    lengths: np.ndarray
    owners: np.ndarray
    areas_px: np.ndarray
    """Of each object, whether or not all its runs are kept."""

    def only(self, wanted: np.ndarray) -> Objects:
        kept = wanted[self.owners]
        owners = (np.cumsum(wanted, dtype=np.int32) - 1)[self.owners[kept]]
        return Objects(
            self.stride, self.starts[kept], self.lengths[kept], owners, self.areas_px[wanted]
        )

    def centres_xy_px(self) -> np.ndarray:
        sums = _moments(self.starts, self.lengths, self.owners, len(self.areas_px), self.stride)
        return sums / self.areas_px[:, None]

    def owner_at(self, x_px: float, y_px: float) -> int | None:
        index = int(y_px) * self.stride + int(x_px)
        run = np.searchsorted(self.starts, index, "right") - 1
        inside = run >= 0 and index < self.starts[run] + self.lengths[run]
        return int(self.owners[run]) if inside else None

    def coverage(self, shape: tuple[int, ...], downsample: float) -> np.ndarray:
        """The share of each pixel of an overview that objects cover."""
        covered = np.zeros(shape, np.float32)
        _cover(covered, self.starts, self.lengths, self.stride, float(downsample))
        return np.minimum(covered, 1)


def objects_in(
    flags: np.ndarray, flag: int, window: Window, stride: int, least_px: float, *, shapes: bool
) -> Objects:
    """A window's objects, less those that are too small and cannot go on in the next window.

    Without ``shapes``, only the runs that may join others are kept.
    """
    starts, lengths, at_border = _runs(flags, flag, window.row, window.column, stride)
    found = _connected(stride, starts, lengths)
    wanted = found.areas_px >= least_px
    wanted[found.owners[at_border]] = True
    if not shapes:
        owners = found.owners[at_border]
        found = Objects(stride, starts[at_border], lengths[at_border], owners, found.areas_px)
    return found.only(wanted)


def joined(pieces: Sequence[Objects]) -> Objects:
    """Several windows' objects, as if they had been found in one."""
    stride = pieces[0].stride
    offsets = np.cumsum([0, *(len(piece.areas_px) for piece in pieces)]).tolist()
    starts = np.concatenate([piece.starts for piece in pieces])
    order = np.argsort(starts, kind="stable")
    starts = starts[order]
    lengths = np.concatenate([piece.lengths for piece in pieces])[order]
    owners = np.concatenate([p.owners + n for p, n in zip(pieces, offsets, strict=False)])[order]
    numbers = _link(starts, lengths, owners, offsets[-1], stride, 1)
    areas_px = np.bincount(numbers, np.concatenate([piece.areas_px for piece in pieces]))
    return Objects(stride, *_fused(starts, lengths, numbers[owners]), areas_px.astype(np.int64))


def filled(objects: Objects) -> Objects:
    """With their holes, and whatever lies in those."""
    stride, starts, ends = objects.stride, objects.starts, objects.starts + objects.lengths
    if not len(starts):
        return objects
    gap_starts, gap_ends = np.r_[-2 * stride, ends], np.r_[starts, ends[-1] + 2 * stride]
    # A gap that passes the end of a row is outside. Two rows of it reach all that it touches.
    outside = gap_starts // stride != gap_ends // stride
    far = np.flatnonzero(gap_ends - gap_starts > 2 * stride)
    gap_ends[far], later = gap_starts[far] + stride, gap_ends[far] - stride
    gap_lengths = np.insert(gap_ends - gap_starts, far + 1, stride).astype(np.int32)
    gaps = np.insert(np.arange(len(outside), dtype=np.int32), far + 1, far)
    gap_starts = np.insert(gap_starts, far + 1, later)
    numbers = _link(gap_starts, gap_lengths, gaps, len(outside), stride, 0)
    kept = np.bincount(numbers, outside)[numbers] > 0
    starts = starts[kept[:-1]]
    return _connected(stride, starts, (ends[kept[1:]] - starts).astype(np.int32))


def _connected(stride: int, starts: np.ndarray, lengths: np.ndarray) -> Objects:
    owners = _link(starts, lengths, np.arange(len(starts), dtype=np.int32), len(starts), stride, 1)
    return Objects(stride, starts, lengths, owners, np.bincount(owners, lengths).astype(np.int64))


@kernel()
def _runs(
    flags: np.ndarray, flag: int, top: int, left: int, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each run's start and length, and whether it touches the window's border."""
    height, width = flags.shape
    most = height * (width + 1) // 2
    starts, lengths = np.empty(most, np.int64), np.empty(most, np.int32)
    at_border = np.empty(most, np.bool_)
    # Changes are rare, so they are marked in bytes and sought eight at a time.
    changes = np.zeros((width // 8 + 1) * 8, np.uint8)
    words, inner, bit = changes.view(np.uint64), changes[1:width], np.uint8(flag)
    edges, count = np.empty(len(changes) + 1, np.int64), 0
    for y in range(height):
        line, after = flags[y], flags[y, 1:]
        changes[0], changes[width] = line[0] & bit, line[width - 1] & bit
        for x in range(width - 1):
            inner[x] = (line[x] ^ after[x]) & bit
        n = 0
        for word in range(len(words)):
            if words[word]:
                for x in range(8 * word, 8 * word + 8):
                    edges[np.uint64(n)] = x
                    n += changes[np.uint64(x)] != 0
        for i in range(0, n, 2):
            starts[count] = (top + y) * stride + left + edges[i]
            lengths[count] = edges[i + 1] - edges[i]
            at_border[count] = y == 0 or y == height - 1 or edges[i] == 0 or edges[i + 1] == width
            count += 1
    return starts[:count].copy(), lengths[:count].copy(), at_border[:count].copy()


@kernel()
def _root(parents: np.ndarray, node: int | np.integer) -> int | np.integer:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel()
def _link(
    starts: np.ndarray, lengths: np.ndarray, owners: np.ndarray, count: int, stride: int, reach: int
) -> np.ndarray:
    """New numbers for ``count`` owners, shared by those whose runs touch, in reading order.

    A ``reach`` of 1 lets corners touch, and 0 does not.
    """
    parents = np.arange(count).astype(np.int32)
    above = 0
    for run in range(len(starts)):
        if run and starts[run - 1] + lengths[run - 1] == starts[run]:
            parents[_root(parents, owners[run])] = _root(parents, owners[run - 1])
        while above < run and starts[above] + lengths[above] + reach <= starts[run] - stride:
            above += 1
        other = above
        while other < run and starts[other] - reach < starts[run] + lengths[run] - stride:
            parents[_root(parents, owners[run])] = _root(parents, owners[other])
            other += 1
    numbers, used = np.full(count, -1, np.int32), 0
    for nodes in (owners, np.arange(count).astype(np.int32)):
        for node in nodes:
            root = _root(parents, node)
            if numbers[root] < 0:
                numbers[root] = used
                used += 1
            numbers[node] = numbers[root]
    return numbers


@kernel()
def _fused(
    starts: np.ndarray, lengths: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mend, in place, the runs that a window's border cut in two."""
    n = 0
    for run in range(len(starts)):
        if n and starts[n - 1] + lengths[n - 1] == starts[run]:
            lengths[n - 1] += lengths[run]
        else:
            starts[n], lengths[n], owners[n] = starts[run], lengths[run], owners[run]
            n += 1
    return starts[:n], lengths[:n], owners[:n]


@kernel()
def _moments(
    starts: np.ndarray, lengths: np.ndarray, owners: np.ndarray, count: int, stride: int
) -> np.ndarray:
    sums = np.zeros((count, 2))
    for run in range(len(starts)):
        y, x = divmod(starts[run], stride)
        sums[owners[run], 0] += lengths[run] * (x + lengths[run] / 2)
        sums[owners[run], 1] += lengths[run] * (y + 0.5)
    return sums


@kernel()
def _cover(
    covered: np.ndarray, starts: np.ndarray, lengths: np.ndarray, stride: int, downsample: float
) -> None:
    for run in range(len(starts)):
        y, x = divmod(starts[run], stride)
        line = covered[min(int(y / downsample), len(covered) - 1)]
        left, right = x / downsample, (x + lengths[run]) / downsample
        for column in range(int(left), min(int(right) + 1, len(line))):
            line[column] += (min(right, column + 1) - max(left, column)) / downsample
