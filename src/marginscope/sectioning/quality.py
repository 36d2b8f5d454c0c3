"""What can be trusted in a tile, cell by cell. Whatever is in doubt is unseen, never negative."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from marginscope.errors import InputError
from marginscope.sectioning import clarity, coverage, shadows, sharpness, stepping
from marginscope.sectioning.cells import (
    Detail,
    Grid,
    Map,
    Modulation,
    cell_levels,
    measure_detail,
    measure_modulation,
)
from marginscope.sectioning.correction import find_correction
from marginscope.sectioning.coverage import Coverage, Light
from marginscope.sectioning.demodulation import Section
from marginscope.sectioning.frames import as_frames
from marginscope.sectioning.masks import Mask, pooled, quantile
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sensor import UNKNOWN_SENSOR, Sensor
from marginscope.status import Status

# Less than this, or than a quarter of a small tile, is not worth a retake.
_RETAKE_MM2 = 0.1


@dataclass(frozen=True, eq=False)
class TileQuality:
    """``cells`` holds a ``Status`` for each square of ``cell_px``, and is the whole verdict.

    ``fault`` only says that a retake is worth trying. ``figures`` leaves out what was not measured.
    """

    cells: NDArray[np.uint8]
    cell_px: int
    fault: Status | None
    figures: dict[str, float]


@dataclass(frozen=True, eq=False)
class _Tile:
    frames: NDArray
    section: Section
    grid: Grid
    light: Light
    pattern: Pattern | None
    sensor: Sensor
    figures: dict[str, float]


def inspect_tile(
    frames: ArrayLike,
    section: Section,
    pixel_size_um: float,
    *,
    pattern: Pattern | None = None,
    sensor: Sensor = UNKNOWN_SENSOR,
    glass_counts: float | None = None,
) -> TileQuality:
    """Judge ``frames`` (N, H, W) and their ``section``, before any flat field is applied.

    One frame stands for an image that is a section already. ``pattern`` is the calibrated one.
    ``glass_counts`` is the most that bare glass gives on this face; without it, glass is
    recognised only beside much brighter tissue, and a wholly empty tile is unseen.
    """
    stack = as_frames(frames)
    if len(stack) == 2 or stack.shape[1:] != section.section.shape:
        raise InputError(f"Frames of shape {stack.shape} are not those of this section.")
    grid = Grid(stack.shape[1:], pixel_size_um)
    level = cell_levels(section.widefield, grid)
    zero = min(float(level.min()), 0.0) if sensor.dark_counts is None else sensor.dark_counts
    figures = {"mean_counts": float(level.mean())}
    light = Light(level, zero, glass_counts, sensor.dark_counts is not None)
    tile = _Tile(stack, section, grid, light, pattern, sensor, figures)
    cells = _inspect_frames(tile) if len(stack) > 1 else _inspect_section(tile)
    counts = np.bincount(cells.ravel(), minlength=len(Status))
    figures["tissue_fraction"] = float(1 - counts[Status.GLASS] / cells.size)
    counts[: Status.GLASS + 1] = 0
    figures["unseen_fraction"] = float(counts.sum() / cells.size)
    least = min(_RETAKE_MM2 * 1e6 / (grid.cell_px * pixel_size_um) ** 2, cells.size / 4)
    fault = Status(int(counts.argmax())) if counts.sum() > least else None
    if pattern is not None and "period_px" in figures:
        # A modulator that lags shifts the stripes. So does drift, which is harmless: hence a
        # retake, but no cell is given up.
        shift_rad = stepping.phase_shift_rad(stack, pattern)
        figures["phase_shift_deg"] = math.degrees(shift_rad)
        fault = fault or (Status.PHASE_ERROR if stepping.is_shifted(shift_rad) else None)
    return TileQuality(cells, grid.cell_px, fault, figures)


def face_glass_counts(
    qualities: Iterable[TileQuality], sensor: Sensor = UNKNOWN_SENSOR
) -> float | None:
    """The most that glass gives on a face, from tiles inspected without ``glass_counts``.

    Glass is what the tissue's edge showed it to be, or else what empty tiles give if they are far
    dimmer than all tissue. None if neither was seen.
    """
    figures = [quality.figures for quality in qualities]
    edges, empties, tissues = (
        np.array([row[name] for row in figures if name in row])
        for name in ("glass_counts", "empty_counts", "tissue_counts")
    )
    if edges.size:
        return float(np.median(edges))
    if not tissues.size:
        return None
    zero, dimmest = sensor.dark_counts or 0.0, float(tissues.min())
    empties = empties[
        empties <= coverage.brightest_glass(dimmest, zero, sensor.dark_counts is not None)
    ]
    return coverage.own_glass_limit(empties, dimmest, zero) if empties.size else None


def shows_bare_glass(
    frame: ArrayLike, pixel_size_um: float, sensor: Sensor, glass_counts: float | None = None
) -> bool:
    """Whether one frame is surely glass: no 12 µm square of it is brighter than ``glass_counts``.

    Without ``glass_counts`` it cannot be sure, since tissue far out of focus looks the same.
    """
    if glass_counts is None:
        return False
    image = as_frames(np.asarray(frame)[None])[0]
    grid = Grid(image.shape, 2 * pixel_size_um)
    level = cell_levels(image, grid)
    electrons = max(glass_counts - (sensor.dark_counts or 0), 0) * (sensor.counts_per_electron or 0)
    noise = math.sqrt((electrons + (sensor.read_noise_counts or 0) ** 2) / grid.samples)
    return bool(level.max() <= glass_counts + 5 * noise and pooled(level, 3).max() <= glass_counts)


def _inspect_frames(tile: _Tile) -> NDArray[np.uint8]:
    section, grid, light = tile.section, tile.grid, tile.light
    mixing, noise, seen = section.mixing, section.noise, section.pattern
    if mixing is None or noise is None:
        found = find_correction(tile.frames, tile.pattern, tile.sensor)
        mixing, noise, seen = found.mixing, found.noise, found.pattern
    variance = noise.variance(light.level)
    noise_counts = tile.figures["noise_counts"] = math.sqrt(variance.mean())
    if stepping.has_dark_frame(tile.frames, light.zero, noise_counts):
        return np.full(grid.cells, Status.DARK, np.uint8)
    searched = seen is not None and stepping.can_section(seen, tile.pattern, grid.shape)
    if not searched:
        # A sliver of tissue on glass can escape the search, but calibration says what to look for.
        seen = tile.pattern if coverage.is_mostly_glass(light) else None
    if seen is None:
        return _without_pattern(tile)

    modulation = measure_modulation(tile.frames, mixing, math.tau * seen.wave_rc_per_px[1], grid)
    if not (searched or stepping.follows(modulation, light.level - light.zero, seen)):
        return _without_pattern(tile)
    lopsided = stepping.lopsidedness(modulation, variance, mixing.weights)
    depth = math.sqrt(modulation.power.sum() / np.square(light.level - light.zero).sum())
    tile.figures.update(period_px=seen.period_px, modulation=depth, frame_mismatch=lopsided)
    if stepping.is_lopsided(lopsided) or stepping.steps_differ(seen, tile.pattern):
        # Flicker on a frozen pattern looks like a repeated phase, but is far weaker.
        return _all_but_glass(tile, Status.UNPATTERNED if depth < 0.01 else Status.PHASE_ERROR)
    return _inspect_striped(tile, seen, modulation, variance * mixing.noise_gain)


def _inspect_striped(
    tile: _Tile, seen: Pattern, modulation: Modulation, variance: Map
) -> NDArray[np.uint8]:
    """``variance`` is that of the phasor's real part."""
    grid, light = tile.grid, tile.light
    detail = measure_detail(tile.section.section, grid)
    texture = coverage.textured(detail, variance, grid)
    least_depth = max(0.004, 0.035 * ((tile.pattern and tile.pattern.modulation) or 0))
    shown = coverage.modulated(modulation, variance, light, texture, least_depth, grid)
    if not shown.any():
        return _without_pattern(tile)
    cover = coverage.cover_frames(shown, light, grid)
    moved = np.zeros_like(shown)
    if sharpness.shows_movement(seen.period_px, tile.pattern is not None, grid):
        moved = sharpness.may_have_moved(modulation, variance, cover.tissue, grid)
    doubt = Status.NO_CONTACT
    if shadows.blocked(cover, detail, light.level):
        cover, doubt = Coverage(cover.tissue, np.zeros_like(cover.glass)), Status.DARK
    cells = _judge(tile, cover, detail, detail.peak, variance, doubt, moved)
    cells[shadows.barely_stained(cover.glass, detail, variance, grid)] = Status.WEAK_STAIN
    uneven = shadows.unevenly_lit(modulation, variance, seen, grid)
    cells[uneven & (cells == Status.ASSESSED)] = Status.DARK
    return cells


def _inspect_section(tile: _Tile) -> NDArray[np.uint8]:
    detail = measure_detail(tile.section.section, tile.grid)
    tile.figures["noise_counts"] = math.sqrt(quantile(detail.variance, 0.5))
    rounding = 0.25 if tile.frames.dtype.kind == "u" else 0.0
    texture = coverage.textured(detail, rounding, tile.grid)
    cover = coverage.cover_section(texture, detail, tile.light, tile.grid)
    if not cover.tissue.any():
        tile.figures["empty_counts"] = float(tile.light.level.max())
    doubt = Status.BLURRED if cover.tissue.any() else Status.DARK
    peak = detail.peak - min(detail.valley.min(), 0)
    return _judge(tile, cover, detail, peak, detail.variance, doubt)


def _judge(
    tile: _Tile,
    cover: Coverage,
    detail: Detail,
    peak: Map,
    variance: Map,
    doubt: Status,
    moved: Mask | None = None,
) -> NDArray[np.uint8]:
    grid, light, tissue = tile.grid, tile.light, cover.tissue
    cells = np.where(cover.glass, np.uint8(Status.GLASS), np.uint8(doubt))
    if tissue.any():
        ratio = clarity.signal_to_noise(peak, variance, grid)
        cells[tissue] = Status.ASSESSED
        cells[tissue & clarity.too_faint(ratio)] = Status.WEAK_STAIN
        noisy = tissue & (ratio < clarity.CLEAR_SIGNAL_TO_NOISE)
        sharp = _sharpness(tile, detail, tissue, noisy, moved)
        cells[shadows.too_dim(sharp, peak, tissue, grid)] = Status.WEAK_STAIN
        cells[sharpness.blurred(sharp, tissue, tile.pattern is not None, grid)] = Status.BLURRED
        cells[sharpness.washed_out(sharp, light.level - light.zero, tissue, grid)] = Status.BLURRED
        if moved is not None:
            cells[sharpness.smoothed_out(sharp, variance, tissue, grid)] = Status.BLURRED
            cells[shadows.outshone(sharp, variance, tissue, grid)] = Status.WEAK_STAIN
        tissue_counts = quantile(light.level[tissue], 0.5)
        tile.figures.update(
            tissue_counts=tissue_counts,
            spot_size_um=quantile(sharp.spot_um[tissue], 0.5),
            signal_to_noise=min(quantile(ratio[tissue], 0.5), 1e6),
        )
        if cover.glass.any():
            level = light.level[cover.glass]
            tile.figures["glass_counts"] = coverage.own_glass_limit(
                level, tissue_counts, light.zero
            )
    return _mark_saturated(tile, cells)


def _sharpness(
    tile: _Tile, detail: Detail, tissue: Mask, noisy: Mask, moved: Mask | None
) -> sharpness.Sharpness:
    grid = tile.grid
    found = sharpness.measure_sharpness(detail, 0.04 * detail.level, tissue, grid)
    if moved is not None and (noisy | moved).any():
        # Defocus fades the section into noise and movement gives it false detail, but the widefield
        # image still shows the blur. Uneven phases leave a ripple in it, which the trace ignores.
        widefield = measure_detail(tile.section.widefield, grid)
        trace = np.where(noisy, 0.3, 0.12) * detail.level
        second = sharpness.measure_sharpness(widefield, trace, tissue, grid)
        found = found.overruled(second, noisy | moved)
    return found


def _without_pattern(tile: _Tile) -> NDArray[np.uint8]:
    brightest, noise_counts = float(tile.light.level.max()), tile.figures["noise_counts"]
    if coverage.is_blank(tile.light, noise_counts):
        tile.figures["empty_counts"] = brightest
    unlit = tile.sensor.dark_counts is not None and brightest - tile.light.zero <= 2 * noise_counts
    return _all_but_glass(tile, Status.DARK if unlit else Status.UNPATTERNED)


def _all_but_glass(tile: _Tile, status: Status) -> NDArray[np.uint8]:
    cells = np.full(tile.grid.cells, status, np.uint8)
    if tile.light.glass_counts is not None:
        cells[tile.light.level <= tile.light.glass_counts] = Status.GLASS
    # Heavy clipping hides the stripes, and is then the cause to report.
    clipped = _mark_saturated(tile, cells.copy())
    return clipped if np.mean(clipped == Status.SATURATED) > 0.5 else cells


def _mark_saturated(tile: _Tile, cells: NDArray[np.uint8]) -> NDArray[np.uint8]:
    noisy = tile.figures["noise_counts"] > 1e-3 * abs(tile.figures["mean_counts"])
    clipped = clarity.saturated(tile.frames, tile.sensor.saturation_counts, noisy, tile.grid)
    cells[clipped] = Status.SATURATED
    return cells
