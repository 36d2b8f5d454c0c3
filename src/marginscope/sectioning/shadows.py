"""Parts of a tile that lost their light, and would pass for glass or for sound tissue."""

import math

import numpy as np

from marginscope.sectioning.cells import Detail, Grid, Map, Modulation
from marginscope.sectioning.coverage import Coverage
from marginscope.sectioning.masks import Mask, grown, highest, pooled, quantile, wide_parts
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sharpness import Sharpness

_WINDOW_UM = 170.0
_DIMMEST_SHARE = 0.1


def unevenly_lit(modulation: Modulation, variance: Map, seen: Pattern, grid: Grid) -> Mask:
    """Where one frame is darker or brighter throughout, so that the phasor does not turn."""
    span, (wave_r, wave_c) = grid.span(_WINDOW_UM), seen.wave_rc_per_px
    sampled_r = math.remainder(wave_r, 1 / grid.row_spacing_px)
    if math.hypot(sampled_r, wave_c) * span * grid.cell_px < 1 or min(grid.cells) < span:
        # The stripes themselves hardly turn, as the window's rows sample them.
        return np.zeros(grid.cells, np.bool_)
    # Each cell has an equal say, or one bright nucleus would speak for the window.
    size = np.sqrt(modulation.power + 16 * variance) + 1e-100
    real, imaginary = (
        pooled(part / size, span) for part in (modulation.mean.real, modulation.mean.imag)
    )
    stuck = real**2 + imaginary**2 > 0.6**2
    return grown(wide_parts(stuck, 3), span) if stuck.any() else stuck


def blocked(cover: Coverage, detail: Detail, level: Map) -> bool:
    """Whether the tile's glass is a shadow: free of noise, or cut off straight, haze and all."""
    glass, tissue = cover.glass, cover.tissue
    if not (glass.any() and tissue.any()):
        return False
    if quantile(detail.variance[glass], 0.5) <= 1e-4 * quantile(detail.variance[tissue], 0.1):
        return True
    beside = grown(tissue, 5)
    edge, inner = glass & grown(tissue, 7) & ~beside, ~grown(~tissue, 5)
    if edge.sum() < min(glass.shape) / 2 or inner.sum() < 9:
        return False
    if np.linalg.eigvalsh(np.cov(np.nonzero(edge)))[0] > 0.5:
        return False
    # The light that tissue would give with nothing in focus. Real haze spills over the glass.
    section, light = detail.level[inner], level[inner]
    (spread, shared), _ = np.cov(section, light)
    dark = quantile(level[glass], 0.5)
    haze = light.mean() - shared / (spread + 1e-100) * section.mean() - dark
    glow = quantile(level[glass & beside & ~grown(tissue, 3)], 0.5) - dark
    return bool(haze > 0.25 * (light.mean() - dark) and glow < 0.01 * haze)


def barely_stained(glass: Mask, detail: Detail, variance: Map, grid: Grid) -> Mask:
    """What gives as little light as glass, but is full of detail. Dust is scattered, dye even."""
    if not glass.any():
        return glass
    floor = np.maximum(variance * 20 / grid.step_px**2, (0.5 * detail.level) ** 2) + 1e-100
    full = pooled(np.minimum(detail.bands[1] / floor, 2) * glass, 5) > 1.3
    return glass & grown(full, grid.span(2 * _WINDOW_UM))


def too_dim(sharpness: Sharpness, peak: Map, tissue: Mask, grid: Grid) -> Mask:
    """Crowded nuclei that are far dimmer than the rest of the tile: one scale cannot serve both."""
    span, detail = grid.span(_WINDOW_UM), sharpness.detail
    dim = tissue & sharpness.crowded & (sharpness.spot_um > 0)
    dim &= highest(peak, span) < _DIMMEST_SHARE * quantile(peak, 0.98)
    if not dim.any():
        return dim
    dim &= pooled(detail.bands[1] - 3 * detail.band_noise, span) > pooled(detail.level, span) ** 2
    return tissue & grown(wide_parts(dim, 3), 2 * span + 1)


def outshone(sharpness: Sharpness, variance: Map, tissue: Mask, grid: Grid) -> Mask:
    """Wide patches with detail but nothing bright. Noise or blur may hide that they are crowded."""
    span, detail = grid.span(_WINDOW_UM), sharpness.detail
    brightest = highest(detail.peak, span)
    dimmest = _DIMMEST_SHARE * quantile(detail.peak, 0.98)
    dim = tissue & (brightest < 2 * dimmest) & (sharpness.spot_um > 0)
    if not dim.any():
        return dim
    # Noise on black has a grain that passes for detail.
    dim &= (sharpness.soft(grid) | (brightest < dimmest)) & (detail.level**2 > variance)
    # The largest fat cells, with no nucleus in their walls, leave a narrower patch.
    return tissue & grown(wide_parts(dim, 5), span + 2)
