"""Turn class names and drawn regions into a label for each bin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.images.regions import Region, is_exclusion, rasterise
from marginscope.scoring.bins import FaceBins
from marginscope.training.faces import NORMAL, TUMOUR, UNLABELLED

_SAMPLES = 5
_LEAST_SHARE = 0.8


@dataclass(frozen=True)
class Classes:
    """Which names of folders and regions mean tumour, and which to leave out. Others are normal."""

    positive: str | None = None
    skipped: tuple[str, ...] = ()

    def is_positive(self, name: str) -> bool:
        if self.positive:
            return _plain(name) == _plain(self.positive)
        # "Tumour 2" and QuPath's "Tumor: Positive" are tumour; "tumour-free" is not.
        return bool(re.fullmatch(r"tumou?rs?([\W_]*\d+|\s*:.*)?", _plain(name)))

    def is_skipped(self, name: str) -> bool:
        return _plain(name) in map(_plain, self.skipped)


def region_labels(
    regions: Sequence[Region], bins: FaceBins, pixel_size_um: float, classes: Classes
) -> NDArray[np.int8]:
    """A bin takes a label if regions of that kind cover most of it; a smaller region lies on top.

    Regions without a class or name label nothing, and neither does what lies outside all regions.
    """
    rows, columns = bins.status.shape
    painted = np.full((rows * _SAMPLES, columns * _SAMPLES), UNLABELLED, np.int8)
    step_px = bins.bin_um / pixel_size_um / _SAMPLES
    drawn = [r for r in regions if r.label and r.geometry.area and not r.is_detection]
    for region in sorted(drawn, key=lambda r: (is_exclusion(r), -r.geometry.area)):
        left_out = is_exclusion(region) or classes.is_skipped(region.label)
        label = UNLABELLED if left_out else TUMOUR if classes.is_positive(region.label) else NORMAL
        left, top, right, bottom = (
            int(max(bound / step_px, 0)) for bound in region.geometry.bounds
        )
        window = painted[top : bottom + 1, left : right + 1]
        if window.size:
            window[
                rasterise(region.geometry, (top, left, len(window), window.shape[1]), step_px)
            ] = label
    blocks = painted.reshape(rows, _SAMPLES, columns, _SAMPLES)
    tumour, normal = ((blocks == label).mean(axis=(1, 3)) for label in (TUMOUR, NORMAL))
    chosen = [tumour >= _LEAST_SHARE, (normal >= _LEAST_SHARE) & (tumour == 0)]
    return np.select(chosen, [TUMOUR, NORMAL], UNLABELLED).astype(np.int8)


def _plain(name: str) -> str:
    return name.strip().casefold()
