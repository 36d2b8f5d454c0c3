"""A face whose bins carry both measurements and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.scoring.bins import BinGrid, FaceBins
from marginscope.scoring.model import Model
from marginscope.scoring.scale import face_scale, scale_evidence
from marginscope.scoring.segmentation import segment_tile
from marginscope.sectioning.demodulation import as_section
from marginscope.sectioning.quality import inspect_tile
from marginscope.status import Status

UNLABELLED, NORMAL, TUMOUR = -1, 0, 1


@dataclass(frozen=True, eq=False)
class LabelledFace:
    """One image, or one face of a case, as one model's segmentation sees it."""

    name: str
    specimen: str
    bins: FaceBins
    labels: NDArray[np.int8]
    """``UNLABELLED``, ``NORMAL`` or ``TUMOUR`` for each bin."""
    negative: bool
    """Whether the whole face is known to hold no tumour."""
    simulated: bool = False
    fingerprints: tuple[tuple[str, ...], ...] = ()
    """For each image that it was made from, the fingerprints of that image's views."""

    @property
    def counted(self) -> NDArray[np.bool_]:
        """Labelled bins with tissue, whether or not it has nuclei or could be assessed."""
        tissue = ~np.isin(self.bins.status, (Status.OUTSIDE, Status.GLASS))
        return tissue & (self.labels != UNLABELLED)

    @property
    def positive(self) -> bool:
        return bool((self.labels == TUMOUR).any())


@dataclass(frozen=True, eq=False)
class InspectedSection:
    """An image that is a section already, checked as ``process --phases 1`` checks it."""

    section: NDArray[np.float32]
    cells: NDArray[np.uint8]
    cell_px: int
    pixel_size_um: float
    evidence: NDArray[np.float64]
    red: NDArray[np.generic] | None = None

    def face_bins(self, model: Model, scale: float | None = None) -> FaceBins:
        """Its bins as a face of its own, or on the ``scale`` of a larger one."""
        scale = scale or face_scale(self.evidence, model)
        tile = segment_tile(
            self.section, self.cells, self.cell_px, self.pixel_size_um, scale, model, red=self.red
        )
        grid = BinGrid(tile.shape, self.pixel_size_um, model)
        grid.add((0, 0), tile)
        return grid.face_bins()


def inspect_section(
    image: NDArray[np.generic], pixel_size_um: float, red: NDArray[np.generic] | None = None
) -> InspectedSection:
    section = as_section(image)
    quality = inspect_tile(image[None], section, pixel_size_um)
    evidence = scale_evidence(section.section, quality.cells, quality.cell_px, pixel_size_um)
    return InspectedSection(
        section.section, quality.cells, quality.cell_px, pixel_size_um, evidence, red
    )


def uniform_labels(bins: FaceBins, size_um: Sequence[float], tumour: bool) -> NDArray[np.int8]:
    """One label for a face of ``size_um`` (height, width), less slivers that its edge cuts off."""
    labels = np.full(bins.status.shape, UNLABELLED, np.int8)
    rows, columns = (max(1, int(length / bins.bin_um + 0.5)) for length in size_um)
    labels[:rows, :columns] = TUMOUR if tumour else NORMAL
    return labels
