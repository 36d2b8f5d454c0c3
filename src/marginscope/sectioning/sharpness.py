"""Tissue in which blur, defocus or movement could have hidden nuclei."""

import math
from dataclasses import dataclass

import numpy as np

from marginscope.sectioning.cells import Detail, Grid, Map, Modulation, measure_directions
from marginscope.sectioning.masks import (
    Mask,
    grown,
    joined_to,
    pooled,
    pooled_over,
    quantile,
    wide_parts,
)

_WINDOW_UM = 170.0
# As the standard deviation of a Gaussian spot. Sharp nuclei at 4.4 µm resolution give 2.7.
# Crowded nuclei merge soonest; those that stand apart are found until they are too large.
_CROWDED_BLURRED_UM = 3.25
_BLURRED_UM = 3.55
_APART_BLURRED_UM = 4.9
_DISSOLVED_UM = 5.5
# How evenly the detail is shared among cells: 0.9 in tumour, 0.5 in muscle and fat.
_PACKED, _CROWDED, _SCATTERED = 0.84, 0.75, 0.55
# How much of the fine detail keeps to one direction: 0.05 in tumour, 0.55 once smeared by 9 µm.
_STREAKED, _WHOLLY_STREAKED = 0.45, 0.85
_MOST_OFF_PHASE = 0.12
_SIZES_UM = np.linspace(1, 8, 29)


@dataclass(frozen=True, eq=False)
class Sharpness:
    """``spot_um`` is the least size of Gaussian spots that would give the detail nearby.

    It is zero where no detail shows. ``evenness`` is 1 if all cells nearby hold as much detail.
    """

    detail: Detail
    spot_um: Map
    evenness: Map

    def soft(self, grid: Grid) -> Mask:
        return self.spot_um > _CROWDED_BLURRED_UM * _coarseness(grid)

    @property
    def crowded(self) -> Mask:
        return self.evenness > _CROWDED

    def overruled(self, other: Sharpness, where: Mask) -> Sharpness:
        """With the measures of ``other`` in those cells of ``where`` in which it shows detail."""
        where = where & (other.spot_um > 0)
        return Sharpness(
            self.detail,
            np.where(where, other.spot_um, self.spot_um),
            np.where(where, other.evenness, self.evenness),
        )


def measure_sharpness(detail: Detail, trace: Map, tissue: Mask, grid: Grid) -> Sharpness:
    """Blur takes fine detail before coarse, whatever the contrast or the number of nuclei.

    Detail fainter than ``trace`` is ignored.
    """
    span = grid.span(_WINDOW_UM)
    noise = pooled(detail.band_noise * tissue, span)
    fine, middle, coarse = (pooled(band * tissue, span) - noise for band in detail.bands)
    floor = np.maximum(1.2 * noise, pooled(trace**2 * tissue, span)) + 1e-100
    spot_um = _spot_size(middle / (np.maximum(fine, 0) + 0.03 * noise + 1e-100), 1, grid)
    spot_um *= middle > floor
    # Where noise drowns the finest band the next pair decides, though large nuclei sway it more.
    if (drowned := (fine < 0.5 * noise) & (coarse > 2 * floor)).any():
        by_coarse = _spot_size(coarse / (np.maximum(middle, 0) + 0.15 * noise + 1e-100), 2, grid)
        spot_um = np.maximum(spot_um, by_coarse * drowned)
    clear = np.maximum(detail.bands[1] - 1.3 * noise, 0) * tissue
    whole = pooled(clear, span) * pooled(tissue, span) + 1e-100
    return Sharpness(detail, spot_um, pooled(np.sqrt(clear), span) ** 2 / whole)


def shows_movement(period_px: float, known_optics: bool, grid: Grid) -> bool:
    """Optics bend fine stripes round detail as movement does, and unknown optics may be coarse."""
    return period_px >= (3 if known_optics else 9) * grid.step_px


def may_have_moved(modulation: Modulation, variance: Map, tissue: Mask, grid: Grid) -> Mask:
    """Where the specimen's detail leaves the stripes' phase, as when it moves between frames.

    Movement gives the section false fine detail, which hides blur.
    """
    span = grid.span(_WINDOW_UM)
    excess = modulation.off_phase - 3 * variance - _MOST_OFF_PHASE * modulation.stray
    return tissue & (pooled(excess * tissue, span) > 0)


def blurred(sharpness: Sharpness, tissue: Mask, known_optics: bool, grid: Grid) -> Mask:
    """On unknown optics, soft nuclei that still stand apart are taken to be sharp for that rig."""
    spot_um = sharpness.spot_um / _coarseness(grid)
    doubtful = tissue & sharpness.soft(grid)
    found = np.zeros_like(tissue)
    if doubtful.sum() >= min(9, tissue.sum() / 2):
        merging = _merging(sharpness, tissue, grid)
        soft = doubtful & (spot_um > (_BLURRED_UM if known_optics else _APART_BLURRED_UM))
        soft |= merging & (spot_um > _BLURRED_UM)
        # Blur covers an area; a lone soft feature is the tissue's own.
        span = grid.span(300)
        found = tissue & (pooled(soft, span) > 0.5 * pooled(tissue, span))
        found |= wide_parts(
            merging & doubtful & (sharpness.crowded | (spot_um > _APART_BLURRED_UM)), 3
        )
        found |= wide_parts(doubtful & (spot_um > _DISSOLVED_UM), 5)
    if (packed := tissue & (sharpness.evenness > _PACKED)).any():
        found |= wide_parts(packed & _streaked(sharpness.detail, tissue, grid), 3)
    if not found.any():
        return found
    if found.sum() > 0.05 * doubtful.sum():
        found = joined_to(found | doubtful, found)
    # Sharp tissue outweighs blurred in any window that holds both, so a patch reads too small.
    return tissue & grown(found, grid.span(1.6 * _WINDOW_UM))


def washed_out(sharpness: Sharpness, light: Map, tissue: Mask, grid: Grid) -> Mask:
    """Patches with more ``light`` than the tissue round them, but no detail and fainter stripes."""
    detailed = tissue & (sharpness.spot_um > 0)
    blank = tissue & ~detailed
    if not (blank.any() and detailed.any()):
        return np.zeros_like(tissue)
    section = sharpness.detail.level
    usual_light, usual_section = (quantile(values[detailed], 0.5) for values in (light, section))
    blank &= (light > 1.15 * usual_light) & (section * usual_light < 0.5 * usual_section * light)
    return tissue & grown(wide_parts(blank, 5), grid.span(_WINDOW_UM))


def smoothed_out(sharpness: Sharpness, variance: Map, tissue: Mask, grid: Grid) -> Mask:
    """Patches that take the stripes but have lost all detail, as under a moving stage.

    Tissue that merely lacks nuclei is dark, or as even and as dim as the ground between them.
    """
    detail, detailed = sharpness.detail, tissue & (sharpness.spot_um > 0)
    level = detail.level
    blank = wide_parts(tissue & ~detailed & (level**2 > 9 * variance), 3)
    if not blank.any():
        return blank
    if detailed.any():
        ground = np.minimum(detail.valley + 2.5 * np.sqrt(variance) / grid.step_px, level)
        grain = (level - pooled_over(level, blank, 3)) ** 2 - 2 * variance / grid.cell_px**2
        mottled = pooled_over(np.where(blank, grain, 0), blank, 5) > (0.01 * level) ** 2
        raised = level > 1.2 * quantile(ground[detailed], 0.75)
        blank &= (mottled | raised) & (level > 0.03 * quantile(detail.peak[detailed], 0.9))
    return tissue & grown(wide_parts(blank, 3), grid.span(1.3 * _WINDOW_UM))


def _merging(sharpness: Sharpness, tissue: Mask, grid: Grid) -> Mask:
    """Where nuclei do not stand apart, each on its own dark ground."""
    detail = sharpness.detail
    level, valley, peak, middle = (
        pooled(values * tissue, grid.span(_WINDOW_UM))
        for values in (detail.level, detail.valley, detail.peak, detail.bands[1])
    )
    filled = level - valley > 0.275 * (peak - valley)
    return tissue & filled & (middle < (1.3 * level) ** 2) & (sharpness.evenness > _SCATTERED)


def _streaked(detail: Detail, tissue: Mask, grid: Grid) -> Mask:
    """Detail that runs one way and is soft along it. Fibres run one way too, but end sharply."""
    span = grid.span(_WINDOW_UM)
    # A second difference multiplies white noise's variance by 6, and the Laplacian by 20.
    noise = 0.3 * pooled(detail.band_noise * tissue, span)
    powers = measure_directions(detail, grid) * tissue
    fine = [
        np.maximum(pooled(power, span) - noise, 0) + 0.1 * noise + 1e-100 for power in powers[0]
    ]
    lean = np.hypot(*((one - other) / (one + other) for one, other in (fine[:2], fine[2:])))
    streaked = lean > _STREAKED
    if not (streaked & tissue).any():
        return streaked
    ratios = np.array([pooled(power, span) - noise for power in powers[1]]) / fine
    along_um = np.maximum(
        _spot_size(ratios[:2].max(axis=0), 1, grid, across=False),
        _spot_size(ratios[2:].max(axis=0), math.sqrt(2), grid, across=False),
    )
    # A long smear has sharp ends, so it reads as less soft than a short one.
    least_um = np.where(lean > _WHOLLY_STREAKED, 0.8, 1) * _BLURRED_UM * _coarseness(grid)
    return streaked & (along_um > least_um)


def _coarseness(grid: Grid) -> float:
    return math.hypot(1, max(grid.pixel_size_um - 2, 0) / 2)


def _spot_size(ratio: Map, lag: float, grid: Grid, across: bool = True) -> Map:
    """Invert, for Gaussian spots, a second difference's power at twice the ``lag`` over that at it.

    With ``across``, the difference is taken along both axes: the Laplacian.
    """
    step_um = grid.step_px * grid.pixel_size_um
    variance = _SIZES_UM**2 + max(step_um**2 - grid.pixel_size_um**2, 0) / 12
    near = np.exp(-((lag * step_um) ** 2) / (4 * variance))
    power, wider = (
        3 - 4 * alike + alike**4 + 2 * across * (1 - alike) ** 2 for alike in (near, near**4)
    )
    return np.interp(ratio, wider / power, _SIZES_UM)
