"""Tissue that is there, but in which nuclei could not be found: saturated or faint."""

import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.cells import Grid, Map, saturated_share
from marginscope.sectioning.masks import Mask, highest, pooled

# Some nucleus or membrane lies within this distance in any tissue, fat included.
_STAIN_WINDOW_UM = 350.0
# Below this, too few of a tumour's nuclei clear the noise to show that they are crowded.
_LEAST_SIGNAL_TO_NOISE = 8.0
# Below this the section is too noisy to show how sharp it is.
CLEAR_SIGNAL_TO_NOISE = 20.0
_FULL_SCALES = (255, 1023, 4095, 16383, 32767, 65535, 65520, 65532, 65472)


def saturated(frames: NDArray, level: float | None, noisy: bool, grid: Grid) -> Mask:
    """With no known ``level``, the highest value counts if it is a camera's limit or a plateau."""
    top = float(frames[:, grid.rows[:, ::2].ravel()].max())
    full = top in _FULL_SCALES
    if top < (level or 0) or (level is None and not (full or (noisy and len(frames) > 1))):
        return np.zeros(grid.cells, np.bool_)
    share = saturated_share(frames, level or top, grid)
    # Clipping punches holes in a demodulated nucleus, but only flattens that of a finished section.
    most = 0.03 if len(frames) > 1 else 0.1
    return pooled(share, 3) > most


def signal_to_noise(peak: Map, variance: Map, grid: Grid) -> Map:
    """The brightest feature nearby, over the noise of one pixel of the section as it is scored."""
    noise = np.sqrt(pooled(variance, 5)) * min(2 / grid.step_px, 1)
    return highest(peak, grid.span(_STAIN_WINDOW_UM)) / np.maximum(noise, 1e-30)


def too_faint(ratio: Map) -> Mask:
    return ratio < _LEAST_SIGNAL_TO_NOISE
