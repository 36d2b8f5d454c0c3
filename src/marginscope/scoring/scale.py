"""One intensity scale a face, from how bright its nuclei are rather than how many there are."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.scoring.model import Model

# The evidence is three histograms of log brightness, wide enough for any camera or float file:
# how far nuclei rise above their surroundings, the level of those surroundings, and the noise.
_RISE, _BASE, _NOISE = range(3)
_STEPS_PER_OCTAVE = 16
_LOWEST_OCTAVE, _OCTAVES = -24, 56
_STEPS = _STEPS_PER_OCTAVE * _OCTAVES
EVIDENCE_SIZE = 3 * _STEPS

_COARSE_UM = 3.0
_RING_UM = 12.0
_BLOCK_UM = 75.0
_LEAST_SIGNAL_TO_NOISE = 6.0
_LEAST_CONTRAST = 0.15
_LEAST_VOTES = 3
_TOLERANCE = 1.15


def scale_evidence(
    section: NDArray[np.float32], cells: NDArray[np.uint8], cell_px: int, pixel_size_um: float
) -> NDArray[np.float64]:
    """What the nuclei in a tile's sound tissue say about the stain. It adds up over tiles.

    Each 75 µm block with nuclei has one vote, so that crowded tissue counts no more than sparse.
    """
    votes = np.zeros((3, _STEPS))
    shrink = max(1, round(_COARSE_UM / pixel_size_um))
    height, width = section.shape[0] // shrink, section.shape[1] // shrink
    coarse_um = shrink * pixel_size_um
    ring = max(2, round(_RING_UM / coarse_um))
    if min(height, width) > 2 * ring:
        fine = np.require(section, np.float32, ["C", "W"])
        whole = fine[: height * shrink, : width * shrink]
        coarse = np.empty((height, width), np.float32)
        cv2.resize(whole, (width, height), coarse, interpolation=cv2.INTER_AREA)
        block = max(2, round(_BLOCK_UM / coarse_um))
        cells = np.require(cells, np.uint8, ["C", "W"])
        least = _LEAST_SIGNAL_TO_NOISE * _noise(coarse, cells, shrink / cell_px)
        # Finer pixels are averaged down before MSER sees them, and their noise with them.
        noise = _noise(fine, cells, 1 / cell_px) * min(2 / shrink, 1)
        _vote(coarse, cells, shrink / cell_px, ring, block, least, noise, votes)
    return votes.ravel()


def face_scale(summed_evidence: NDArray[np.float64], model: Model) -> float | None:
    """The section value that becomes grey level 255, or None if no nuclei stand out.

    The rise of nuclei sets it, unless their background would then clip.
    """
    rise, base, noise = np.reshape(summed_evidence, (3, _STEPS))
    if rise.sum() < _LEAST_VOTES:
        return None
    scaling = model.scaling
    scale = scaling.headroom * max(_quantile(votes, scaling.quantile) for votes in (rise, base))
    # Noise forms regions that score as tumour, and a scale wide enough to hide it hides nuclei.
    return scale if _quantile(noise, 0.5) * 255 / scale <= scaling.most_noise_grey else None


def scale_holds(used: float, checked: float) -> bool:
    """Whether tiles segmented at the ``used`` scale may stand, now that all evidence is in."""
    return 1 / _TOLERANCE <= used / checked <= _TOLERANCE


def _quantile(votes: NDArray[np.float64], share: float) -> float:
    below = np.cumsum(votes)
    wanted = share * below[-1]
    step = int(np.searchsorted(below, wanted))
    position = step + 1 - (below[step] - wanted) / votes[step]
    return float(2 ** (position / _STEPS_PER_OCTAVE + _LOWEST_OCTAVE))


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
def _step(level: float) -> int:
    octave = math.log2(max(level, 2.0**_LOWEST_OCTAVE)) - _LOWEST_OCTAVE
    return min(int(octave * _STEPS_PER_OCTAVE), _STEPS - 1)


@kernel()
def _vote(
    image: NDArray[np.float32],
    cells: NDArray[np.uint8],
    cells_per_px: float,
    ring: int,
    block: int,
    least_rise: float,
    noise: float,
    votes: NDArray[np.float64],
) -> None:
    height, width = image.shape
    sums = np.zeros((height // block + 1, width // block + 1, 3))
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
            # A nucleus falls away in every direction; a fibre or an edge does not.
            base = 0.5 * max(
                image[r - ring, c] + image[r + ring, c],
                here[c - ring] + here[c + ring],
                image[r - slant, c - slant] + image[r + slant, c + slant],
                image[r - slant, c + slant] + image[r + slant, c - slant],
            )
            rise = here[c] - base
            stands_out = rise > least_rise and rise > _LEAST_CONTRAST * here[c] > 0
            if stands_out and cells[int(r * cells_per_px), int(c * cells_per_px)] == 0:
                # Weighted so that a block's nuclei outvote the texture between them.
                sums[r // block, c // block, 0] += rise * rise
                sums[r // block, c // block, 1] += rise * rise * rise
                sums[r // block, c // block, 2] += rise * rise * base
    for r in range(sums.shape[0]):
        for c in range(sums.shape[1]):
            if 0 < sums[r, c, 0] < np.inf:
                votes[_RISE, _step(sums[r, c, 1] / sums[r, c, 0])] += 1
                votes[_BASE, _step(sums[r, c, 2] / sums[r, c, 0])] += 1
                votes[_NOISE, _step(noise)] += 1
