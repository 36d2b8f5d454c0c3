"""One intensity scale a face, from how bright its nuclei are rather than how many there are."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.scoring.model import Model

# The evidence is a histogram of log brightness, wide enough for any camera or float file.
_STEPS_PER_OCTAVE = 32
_LOWEST_OCTAVE, _OCTAVES = -24, 56
EVIDENCE_SIZE = _STEPS_PER_OCTAVE * _OCTAVES

_COARSE_UM = 3.0
_RING_UM = 12.0
_BLOCK_UM = 75.0
_LEAST_SIGNAL_TO_NOISE = 6.0
_LEAST_CONTRAST = 0.1
_LEAST_VOTES = 3
_TOLERANCE = 1.15


def scale_evidence(
    section: NDArray[np.float32], cells: NDArray[np.uint8], cell_px: int, pixel_size_um: float
) -> NDArray[np.float64]:
    """A histogram of nuclear peak brightness in the tile's sound tissue. It adds up over tiles.

    Each 75 µm block with nuclei has one vote, so that crowded tissue counts no more than sparse.
    """
    votes = np.zeros(EVIDENCE_SIZE)
    shrink = max(1, round(_COARSE_UM / pixel_size_um))
    height, width = section.shape[0] // shrink, section.shape[1] // shrink
    coarse_um = shrink * pixel_size_um
    ring = max(2, round(_RING_UM / coarse_um))
    if min(height, width) > 2 * ring:
        whole = np.asarray(section[: height * shrink, : width * shrink], np.float32)
        coarse = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        block = max(2, round(_BLOCK_UM / coarse_um))
        cells = np.require(cells, np.uint8, "CW")
        least = _LEAST_SIGNAL_TO_NOISE * _noise(coarse, cells, shrink / cell_px)
        _vote(coarse, cells, shrink / cell_px, ring, block, least, votes)
    return votes


def face_scale(summed_evidence: NDArray[np.float64], model: Model) -> float | None:
    """The section value that becomes grey level 255, or None if no nuclei stand out."""
    total = summed_evidence.sum()
    if total < _LEAST_VOTES:
        return None
    below = np.cumsum(summed_evidence)
    wanted = model.scaling.quantile * total
    step = int(np.searchsorted(below, wanted))
    position = step + 1 - (below[step] - wanted) / summed_evidence[step]
    return float(model.scaling.headroom * 2 ** (position / _STEPS_PER_OCTAVE + _LOWEST_OCTAVE))


def scale_holds(used: float, checked: float) -> bool:
    """Whether tiles segmented at the ``used`` scale may stand, now that all evidence is in."""
    return 1 / _TOLERANCE <= used / checked <= _TOLERANCE


@kernel()
def _noise(image: NDArray[np.float32], cells: NDArray[np.uint8], cells_per_px: float) -> float:
    """The noise's standard deviation in tissue, from a filter that cancels smooth structure."""
    height, width = image.shape
    stride = max(1, int(math.sqrt(height * width / 2000)))
    samples = np.empty((height // stride + 1) * (width // stride + 1), np.float32)
    count = 0
    for r in range(1, height - 1, stride):
        for c in range(1, width - 1, stride):
            if cells[int(r * cells_per_px), int(c * cells_per_px)] == 0:
                above = image[r - 1, c - 1] - 2 * image[r - 1, c] + image[r - 1, c + 1]
                level = image[r, c - 1] - 2 * image[r, c] + image[r, c + 1]
                below = image[r + 1, c - 1] - 2 * image[r + 1, c] + image[r + 1, c + 1]
                samples[count] = abs(above - 2 * level + below)
                count += 1
    # The filter's gain on white noise is 6, and a normal's median deviation is 0.6745.
    return np.median(samples[:count]) / (6 * 0.6745) if count else 0.0


@kernel()
def _vote(
    image: NDArray[np.float32],
    cells: NDArray[np.uint8],
    cells_per_px: float,
    ring: int,
    block: int,
    least_height: float,
    votes: NDArray[np.float64],
) -> None:
    height, width = image.shape
    weights = np.zeros((height // block + 1, width // block + 1))
    levels = np.zeros_like(weights)
    slant = round(ring * math.sqrt(0.5))
    is_peak = np.zeros(width, np.bool_)
    for r in range(ring, height - ring):
        above, here, below = image[r - 1], image[r], image[r + 1]
        for c in range(width - 2):
            earlier = max(max(above[c], above[c + 1]), max(above[c + 2], here[c]))
            later = max(max(below[c], below[c + 1]), max(below[c + 2], here[c + 2]))
            is_peak[c + 1] = (here[c + 1] > earlier) & (here[c + 1] >= later)
        for c in range(ring, width - ring):
            if not is_peak[c]:
                continue
            peak = here[c]
            # A nucleus falls away in every direction; a fibre or an edge does not.
            around = max(
                image[r - ring, c] + image[r + ring, c],
                here[c - ring] + here[c + ring],
                image[r - slant, c - slant] + image[r + slant, c + slant],
                image[r - slant, c + slant] + image[r + slant, c - slant],
            )
            rise = peak - around / 2
            stands_out = rise > least_height and rise > _LEAST_CONTRAST * peak > 0
            if stands_out and cells[int(r * cells_per_px), int(c * cells_per_px)] == 0:
                weights[r // block, c // block] += rise * rise
                levels[r // block, c // block] += rise * rise * peak
    for r in range(weights.shape[0]):
        for c in range(weights.shape[1]):
            if 0 < weights[r, c] < np.inf:
                octave = math.log2(levels[r, c] / weights[r, c]) - _LOWEST_OCTAVE
                votes[min(max(int(octave * _STEPS_PER_OCTAVE), 0), votes.size - 1)] += 1
