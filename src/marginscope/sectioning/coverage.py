"""Where a tile holds tissue that can be seen, where bare glass, and where neither is sure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.cells import Detail, Grid, Map, Modulation
from marginscope.sectioning.masks import (
    Mask,
    grown,
    highest,
    joined_to,
    pooled,
    pooled_over,
    quantile,
    wide_parts,
)

# Fat cells reach about 150 µm; an empty patch that is narrower than this belongs to the tissue.
_DROPLET_UM = 200.0
# Light from the depth of the tissue spills this far over the glass.
_GLOW_UM = 120.0
_NEARBY_UM = 500.0


@dataclass(frozen=True, eq=False)
class Light:
    """Each cell's mean raw counts; the counts of no light; and the most that glass may give."""

    level: Map
    zero: float
    glass_counts: float | None
    zero_is_known: bool


@dataclass(frozen=True, eq=False)
class Coverage:
    """Cells in neither mask give light, but show nothing that could be scored."""

    tissue: Mask
    glass: Mask


def textured(detail: Detail, least_variance: Map | float, grid: Grid) -> Mask:
    """Cells with detail of a nucleus's size, well above noise and not a mere trace."""
    noise = np.maximum(pooled(detail.band_noise, 3), least_variance * 20 / grid.step_px**2)
    trace = 0.03 * _range(detail)
    rounding = 1e-5 * np.abs(detail.level)
    ratio = detail.bands[1] / (np.maximum(noise, np.maximum(trace, rounding) ** 2 / 3.5) + 1e-100)
    # Faint detail counts where it is widespread. The cap keeps a bright edge from spreading.
    return (ratio > 3.5) | ((ratio > 1.5) & (pooled(np.minimum(ratio, 2.5), 5) > 1.7))


def modulated(
    modulation: Modulation,
    variance: Map,
    light: Light,
    texture: Mask,
    least_depth: float,
    grid: Grid,
) -> Mask:
    """Cells that take the stripes. ``variance`` is that of the phasor's real part."""
    steady = modulation.steady
    # A fitted noise can fall short in bright cells. Without stripes, what strays is all noise.
    variance = np.clip(modulation.stray / 4, variance, 3 * variance)
    power, chance = modulation.power, 2 * variance / np.sqrt(grid.samples)
    wider = np.sqrt(pooled(steady.real, 3) ** 2 + pooled(steady.imag, 3) ** 2)
    shown = (power > 3.5 * chance) | (np.minimum(wider, power) > 1.3 * chance)
    if not shown.any():
        return shown
    amplitude = np.sqrt(power)
    depth = amplitude / np.maximum(light.level - light.zero, 1e-30)
    shown &= depth > max(least_depth, 0.15 * quantile(depth[shown], 0.5))
    # Loose dye on the glass takes the stripes too, but is faint and even.
    faint = amplitude < 0.06 * quantile(amplitude, 0.98)
    if light.glass_counts is not None:
        faint |= light.level <= light.glass_counts
    return shown & (texture | ~faint)


def cover_frames(shown: Mask, light: Light, grid: Grid) -> Coverage:
    """From raw frames, in which tissue that is out of focus still gives light."""
    empty = wide_parts(~shown, grid.span(_DROPLET_UM))
    if not empty.any() and shown.any():
        return Coverage(~empty, empty)
    empty |= ~shown.any()
    glass = empty & (light.level <= _glass_limit(~empty, empty, light, grid))
    if glass.any() and _may_be_fat(glass, ~empty, light, grid):
        glass = np.zeros_like(glass)
    glow = grid.span(2 * _GLOW_UM)
    glass |= empty & grown(glass, glow) & grown(shown, glow) & _dimmer(~empty, light, grid, 0.6)
    # What is left of an empty patch between glass and tissue is the tissue's own rim.
    doubt = empty & ~glass
    rim = doubt & ~wide_parts(doubt, grid.span(_GLOW_UM)) & grown(shown, 5) & grown(glass, glow)
    return Coverage(~empty | rim | _chance_gaps(doubt, shown, ~empty, light, grid), glass)


def _may_be_fat(glass: Mask, tissue: Mask, light: Light, grid: Grid) -> bool:
    """Whether what only an unknown dark level lets pass for glass has the clouds of tissue."""
    if light.glass_counts is not None or light.zero_is_known:
        return False
    surely_glass = brightest_glass(quantile(light.level[tissue], 0.5), light.zero, True)
    if quantile(light.level[glass], 0.1) <= surely_glass:
        return False
    clear = glass & ~grown(tissue, grid.span(2 * _GLOW_UM))
    return bool(clear.any()) and _is_cloudy(light.level, clear)


def _is_cloudy(level: Map, where: Mask) -> bool:
    """Whether the light varies over 0.1 mm or so, as tissue's does however far out of focus."""
    near, far = (pooled_over(level, where, span)[where] for span in (3, 9))
    grain = quantile(np.abs(level[where] - near), 0.3)
    return quantile(np.abs(near - far), 0.3) > max(0.003 * quantile(far, 0.5), 0.5 * grain)


def _chance_gaps(doubt: Mask, shown: Mask, tissue: Mask, light: Light, grid: Grid) -> Mask:
    """Where only scattered nuclei take the stripes, wider gaps between them are to be expected."""
    share = int(shown.sum()) / max(int(tissue.sum()), 1)
    if not (doubt.any() and 0 < share < 0.4):
        return np.zeros_like(doubt)
    span = grid.span(_DROPLET_UM / share**0.5 * 1.3)
    lit = light.level - light.zero
    least, most = (quantile(lit[tissue], share) for share in (0.25, 0.75))
    unlike = (lit > 1.1 * most + 0.1 * light.zero) | (lit < least - 0.3 * abs(least) - 0.01 * most)
    wide = joined_to(doubt, wide_parts(doubt, span) | unlike)
    return doubt & ~wide & grown(shown, span)


def cover_section(texture: Mask, detail: Detail, light: Light, grid: Grid) -> Coverage:
    """From a finished section, in which only detail and brightness tell of tissue."""
    if light.glass_counts is not None:
        texture = texture & (detail.peak + light.level - detail.level > light.glass_counts)
    empty = wide_parts(~texture, grid.span(_DROPLET_UM)) | ~texture.any()
    if not empty.any():
        return Coverage(~empty, empty)
    glass = empty & (light.level <= _glass_limit(~empty, empty, light, grid))
    if not texture.any():
        return Coverage(texture, glass)
    return Coverage(~glass & (~empty | _like_background(texture, detail, grid)), glass)


def _like_background(texture: Mask, detail: Detail, grid: Grid) -> Mask:
    """Nuclei smeared out of sight lift a patch above the tissue's background, and mottle it."""
    level, extent = detail.level, _range(detail)
    noise = np.sqrt(detail.variance) / grid.step_px
    background = _spread(np.minimum(detail.valley + 2.5 * noise, level), texture, grid)
    contrast = _spread(detail.peak - detail.valley, texture, grid)
    mottling = pooled((level - pooled(level, 5)) ** 2, 5)
    even = mottling < (0.005 * extent) ** 2 + 2 * detail.variance / grid.cell_px**2
    return level <= background + 0.025 * extent + even * (0.2 * contrast + 0.03 * extent)


def brightest_glass(tissue_counts: float, zero: float, zero_is_known: bool) -> float:
    """Fat gives about a quarter of muscle's light, but a dark level can make glass give as much."""
    return zero + (0.18 if zero_is_known else 0.45) * (tissue_counts - zero)


def is_mostly_glass(light: Light) -> bool:
    """Whether something is brighter than the face's glass, but in under a tenth of the tile."""
    limit = light.glass_counts
    return limit is not None and 0 < float(np.mean(light.level > limit)) < 0.1


def is_blank(light: Light, noise_counts: float) -> bool:
    """Whether the tile's light is as even as that of an empty slide."""
    mottling = np.abs(light.level - pooled(light.level, 3))
    is_smooth = quantile(mottling, 0.9) <= max(noise_counts / 2, 0.005 * quantile(light.level, 0.5))
    return is_smooth and not _is_cloudy(light.level, np.ones(light.level.shape, np.bool_))


def own_glass_limit(level: NDArray, tissue_counts: float, zero: float) -> float:
    """The most that glass may give, from the levels of cells known to be glass."""
    glass = quantile(level, 0.75)
    return glass + min(
        0.6 * (glass - zero) + 0.02 * (tissue_counts - glass), 0.15 * (tissue_counts - glass)
    )


def _range(detail: Detail) -> float:
    return quantile(detail.peak, 0.98) - float(detail.valley.min())


def _glass_limit(tissue: Mask, empty: Mask, light: Light, grid: Grid) -> float:
    if light.glass_counts is not None:
        return light.glass_counts
    border = np.ones_like(empty)
    border[1:-1, 1:-1] = False
    # A patch that tissue encloses may be a bubble.
    outside = joined_to(empty, border)
    if not (tissue.any() and outside.any()):
        return -np.inf
    tissue_counts = quantile(light.level[tissue], 0.5)
    level = light.level[outside]
    floor = quantile(level, 0.1)
    if floor > brightest_glass(tissue_counts, light.zero, light.zero_is_known):
        return -np.inf
    low = level[level <= floor + 0.15 * abs(tissue_counts - floor)]
    return own_glass_limit(low, tissue_counts, light.zero)


def _dimmer(tissue: Mask, light: Light, grid: Grid, share: float) -> Mask:
    brightest = highest(np.where(tissue, light.level - light.zero, 0), grid.span(_NEARBY_UM))
    return light.level - light.zero < share * brightest


def _spread(values: Map, where: Mask, grid: Grid) -> Map:
    """The mean over ``where`` nearby, or over all of it where none is near."""
    near = pooled_over(values, where, grid.span(_NEARBY_UM))
    return np.where(np.isnan(near), values[where].mean(), near)
