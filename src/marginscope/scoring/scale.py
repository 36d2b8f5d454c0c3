"""One intensity scale a face, from how bright its nuclei are rather than how many there are."""

import math

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.scoring import peaks
from marginscope.scoring.model import Model

# The evidence is three histograms of log brightness, wide enough for any camera or float file:
# how far nuclei rise above their surroundings, the level of those surroundings, and the noise.
_RISE, _BASE, _NOISE = range(3)
_STEPS_PER_OCTAVE = 16
_LOWEST_OCTAVE, _OCTAVES = -24, 56
_STEPS = _STEPS_PER_OCTAVE * _OCTAVES
EVIDENCE_SIZE = 3 * _STEPS

_BLOCK_UM = 75.0
_LEAST_CONTRAST = 0.15
_LEAST_VOTES = 3
_TOLERANCE = 1.15


def scale_evidence(
    section: NDArray[np.float32], cells: NDArray[np.uint8], cell_px: int, pixel_size_um: float
) -> NDArray[np.float64]:
    """What the nuclei in a tile's sound tissue say about the stain. It adds up over tiles.

    Each 75 µm block with nuclei has one vote, so that crowded tissue counts no more than sparse.
    """
    table = peaks.find_peaks(section, cells, cell_px, pixel_size_um)
    if not len(table):
        return np.zeros(EVIDENCE_SIZE)
    noise = peaks.noise_level(section, cells, cell_px, pixel_size_um)
    return _vote(table, _BLOCK_UM / pixel_size_um, noise)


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
def _step(level: float) -> int:
    octave = math.log2(max(level, 2.0**_LOWEST_OCTAVE)) - _LOWEST_OCTAVE
    return min(int(octave * _STEPS_PER_OCTAVE), _STEPS - 1)


@kernel()
def _vote(table: NDArray[np.float32], block_px: float, noise: float) -> NDArray[np.float64]:
    votes = np.zeros((3, _STEPS))
    rows, columns = table[:, peaks.ROW] / block_px, table[:, peaks.COLUMN] / block_px
    sums = np.zeros((int(rows.max()) + 1, int(columns.max()) + 1, 3))
    for i in range(len(table)):
        rise, base = float(table[i, peaks.RISE]), float(table[i, peaks.BASE])
        if rise > _LEAST_CONTRAST * (base + rise) > 0:
            # Weighted so that a block's nuclei outvote the texture between them.
            r, c = int(rows[i]), int(columns[i])
            sums[r, c, 0] += rise * rise
            sums[r, c, 1] += rise * rise * rise
            sums[r, c, 2] += rise * rise * base
    for r in range(sums.shape[0]):
        for c in range(sums.shape[1]):
            if 0 < sums[r, c, 0] < np.inf:
                votes[_RISE, _step(sums[r, c, 1] / sums[r, c, 0])] += 1
                votes[_BASE, _step(sums[r, c, 2] / sums[r, c, 0])] += 1
                votes[_NOISE, _step(noise)] += 1
    return votes.ravel()
