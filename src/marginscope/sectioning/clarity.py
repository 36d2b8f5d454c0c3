"""Tissue that is there, but in which nuclei could not be found: saturated, blurred or faint."""

import math

import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.cells import Detail, Grid, Map, saturated_share
from marginscope.sectioning.masks import Mask, grown, highest, pooled

_WINDOW_UM = 170.0
# Some nucleus or membrane lies within this distance in any tissue, fat included.
_STAIN_WINDOW_UM = 350.0
_LEAST_SIGNAL_TO_NOISE = 4.0
# Below this the section is too noisy to show how sharp it is.
CLEAR_SIGNAL_TO_NOISE = 20.0
# As the standard deviation of a Gaussian spot. Sharp nuclei at 4.4 µm resolution give 2.9.
_BLURRED_UM = 3.55
_SMEARED_UM = 4.9
_FULL_SCALES = (255, 1023, 4095, 16383, 32767, 65535, 65520, 65532, 65472)


def saturated(frames: NDArray, level: float | None, noisy: bool, grid: Grid) -> Mask:
    """With no known ``level``, the highest value counts if it is a camera's limit or a plateau."""
    top = float(frames[:, grid.rows(2).ravel()].max())
    full = top in _FULL_SCALES
    if top < (level or 0) or (level is None and not (full or (noisy and len(frames) > 1))):
        return np.zeros(grid.cells, np.bool_)
    share = saturated_share(frames, level or top, grid)
    # Clipping punches holes in a demodulated nucleus, but only flattens that of a finished section.
    most = 0.03 if len(frames) > 1 else 0.1
    return pooled(share, 3) > most


def spot_size_um(detail: Detail, trace: Map, tissue: Mask, grid: Grid) -> Map:
    """The least size of Gaussian spots that would give the detail nearby; zero if none shows.

    Blur takes fine detail before coarse, whatever the contrast or the number of nuclei. Detail
    fainter than ``trace`` is ignored.
    """
    span = grid.span(_WINDOW_UM)
    noise = pooled(detail.band_noise * tissue, span)
    fine, middle, coarse = (pooled(band * tissue, span) - noise for band in detail.bands)
    floor = np.maximum(1.2 * noise, pooled(trace**2 * tissue, span)) + 1e-100
    by_fine = _spot_size(middle / (np.maximum(fine, 0) + 0.03 * noise + 1e-100), 1, grid)
    by_coarse = _spot_size(coarse / (np.maximum(middle, 0) + 0.15 * noise + 1e-100), 2, grid)
    # Where noise drowns the finest band the next pair decides, though large nuclei sway it more.
    drowned = (fine < 0.5 * noise) & (coarse > 2 * floor)
    return np.maximum(by_fine * (middle > floor), by_coarse * drowned)


def _spot_size(ratio: Map, lag: int, grid: Grid) -> Map:
    """Invert, for Gaussian spots, the Laplacian's power at twice the ``lag`` over that at it."""
    sizes_um = np.linspace(1, 8, 29)
    step_um = grid.step_px * grid.pixel_size_um
    variance = sizes_um**2 + max(step_um**2 - grid.pixel_size_um**2, 0) / 12
    near = np.exp(-((lag * step_um) ** 2) / (4 * variance))
    power, wider = (5 - 8 * alike + 2 * alike**2 + alike**4 for alike in (near, near**4))
    return np.interp(ratio, wider / power, sizes_um)


def blurred(spot_um: Map, detail: Detail, tissue: Mask, known_optics: bool, grid: Grid) -> Mask:
    """On unknown optics, soft nuclei that still stand apart are taken to be sharp for that rig."""
    coarse_pixels = math.hypot(1, max(grid.pixel_size_um - 2, 0) / 2)
    soft = spot_um > _BLURRED_UM * coarse_pixels
    if soft.any() and not known_optics:
        span = grid.span(_WINDOW_UM)
        level, valley, peak, middle = (
            pooled(values * tissue, span)
            for values in (detail.level, detail.valley, detail.peak, detail.bands[1])
        )
        apart = (middle > (1.3 * level) ** 2) | (level - valley < 0.3 * (peak - valley))
        # Few nuclei leave the detail in few cells.
        apart |= pooled(np.sqrt(detail.bands[1]) * tissue, span) ** 2 < 0.55 * middle * pooled(
            tissue, span
        )
        soft &= ~apart | (spot_um > _SMEARED_UM * coarse_pixels)
    # Blur covers an area; a lone soft feature is the tissue's own.
    widespread = pooled(soft & tissue, grid.span(300)) > 0.5 * pooled(tissue, grid.span(300))
    return tissue & (widespread | (soft & grown(widespread & tissue, 7)))


def signal_to_noise(peak: Map, variance: Map, grid: Grid) -> Map:
    """The brightest feature nearby, over the noise of one pixel of the section."""
    noise = np.sqrt(pooled(variance, 5))
    return highest(peak, grid.span(_STAIN_WINDOW_UM)) / np.maximum(noise, 1e-30)


def too_faint(ratio: Map) -> Mask:
    return ratio < _LEAST_SIGNAL_TO_NOISE
