"""A sparse look at a face, which sets its exposure, intensity scale and first focus points."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from marginscope.cases.records import FaceRecord, Site, Survey
from marginscope.cases.tiles import RawTile, Take
from marginscope.errors import DeviceError
from marginscope.hardware.autofocus import find_focus
from marginscope.hardware.microscope import Microscope
from marginscope.progress import Progress
from marginscope.scan.plan import stage_xy_um, survey_side
from marginscope.scan.surface import FocusSurface
from marginscope.scan.tile import Developer, is_unlit, mean_counts
from marginscope.scoring.model import Model
from marginscope.scoring.scale import face_scale, scale_evidence
from marginscope.sectioning.estimation import realigned
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.quality import TileQuality, face_glass_counts

TRIES = 3
"""At one position, before a device's failure stops the scan or a bad tile is given up."""

_WIDEST_SEARCH_UM = 800.0
# The brightest thousandth of the pixels, as a share of the camera's range.
_AIM, _LOWEST_KEPT, _HIGHEST_KEPT = 0.65, 0.35, 0.85
_MOST_LENGTHENING = 4.0
_TOO_DIM_TO_FOCUS = 0.03


def persisting[T](work: Callable[[], T]) -> T:
    """A dropped frame or a stalled move is often gone at the next try."""
    for _ in range(TRIES - 1):
        try:
            return work()
        except DeviceError:
            continue
    return work()


def refocus(scope: Microscope, surface: FocusSurface, xy_um: tuple[float, float]) -> None:
    """Measure the surface at this stage position, and go to its best estimate."""
    z_um, error_um = surface.predict(xy_um)
    reach_um = min(max(4 * error_um, 2 * scope.section_thickness_um), _WIDEST_SEARCH_UM)
    if (found_um := find_focus(scope, z_um, reach_um)) is not None:
        surface.add(xy_um, found_um)
    scope.move_to(z_um=height_um(scope, surface, xy_um))


def height_um(scope: Microscope, surface: FocusSurface, xy_um: tuple[float, float]) -> float | None:
    """Where to put the focus drive, within its limits. None if it is not ours to move."""
    limits = scope.rig.limits.z_um
    if scope.manual_focus or limits is None:
        return None
    return min(max(surface.predict(xy_um)[0], limits[0]), limits[1])


@dataclass(frozen=True)
class _Sample:
    exposure_ms: float
    share_of_range: float
    quality: TileQuality
    evidence: NDArray[np.float64]


@dataclass
class _Surveyor:
    scope: Microscope
    surface: FocusSurface
    dark_counts: float
    automatic: bool
    brightest_counts: float = 0.0

    def sample(self, site: Site) -> RawTile:
        scope, xy_um = self.scope, stage_xy_um(self.scope, site.xy_um)
        scope.move_to(xy_um, height_um(scope, self.surface, xy_um))
        with scope.light():
            frames = self._unsaturated()
            lit_counts = mean_counts(frames) - self.dark_counts
            self.brightest_counts = max(self.brightest_counts, lit_counts)
            if lit_counts > _TOO_DIM_TO_FOCUS * self.brightest_counts:
                before_um = height_um(scope, self.surface, xy_um)
                refocus(scope, self.surface, xy_um)
                moved_um = (height_um(scope, self.surface, xy_um) or 0) - (before_um or 0)
                if abs(moved_um) > scope.section_thickness_um / 16:
                    frames = self._unsaturated()
        take = Take(site=0, number=0, xy_um=site.xy_um, exposure_ms=scope.exposure_ms)
        return RawTile(take, frames)

    def share_of_range(self, frames: NDArray) -> float:
        top_counts = self.scope.sensor.saturation_counts or np.iinfo(frames.dtype).max
        pixels = frames[0, ::5, ::5].ravel()
        rank = len(pixels) * 999 // 1000
        peak_counts = np.partition(pixels, rank)[rank]
        return float((peak_counts - self.dark_counts) / max(top_counts - self.dark_counts, 1))

    def _unsaturated(self) -> NDArray:
        frames = self.scope.acquire()
        for _ in range(4 if self.automatic else 0):
            if self.share_of_range(frames) < 0.98:
                break
            self.scope.exposure_ms *= _AIM
            frames = self.scope.acquire()
        return frames


def survey_face(
    scope: Microscope,
    record: FaceRecord,
    exposure_ms: float | None,
    checkpoint: Callable[[], None],
    progress: Progress,
) -> tuple[Pattern | None, Survey]:
    """The calibrated pattern as it lies today, and the survey.

    ``exposure_ms`` None lets the survey choose. ``checkpoint`` waits or raises when told to.
    """
    scope.exposure_ms = exposure_ms or scope.rig.exposure_ms
    dark_counts = mean_counts(persisting(scope.snap))
    surveyor = _Surveyor(scope, FocusSurface(scope.position()[2]), dark_counts, not exposure_ms)
    sites = record.sites[:1] if scope.manual_stage else _spread(record.sites)
    pattern = record.pattern

    def measured(tile: RawTile) -> _Sample:
        nonlocal pattern
        # Stripes drift by a pixel or two as a bench warms, which is no fault.
        if pattern and pattern is record.pattern:
            pattern = realigned(pattern, tile.frames, record.sensor)
        developer = Developer(record.model_copy(update={"pattern": pattern}))
        section = developer.demodulated(tile)
        quality = developer.inspect(tile, section, None)
        image = developer.levelled(section.section, None)
        evidence = scale_evidence(image, quality.cells, quality.cell_px, record.pixel_size_um)
        return _Sample(
            tile.take.exposure_ms or 0, surveyor.share_of_range(tile.frames), quality, evidence
        )

    pending = []
    with ThreadPoolExecutor(1, "survey") as behind:
        for done, site in enumerate(sites, start=1):
            checkpoint()
            tile = persisting(partial(surveyor.sample, site))
            if not is_unlit(tile.frames, dark_counts):
                pending.append(behind.submit(measured, tile))
            progress("Surveying", done, len(sites))
    samples = [future.result() for future in pending]

    if not exposure_ms and any("tissue_counts" in s.quality.figures for s in samples):
        share = max(s.share_of_range / s.exposure_ms for s in samples) * scope.exposure_ms
        if not _LOWEST_KEPT <= share <= _HIGHEST_KEPT:
            scope.exposure_ms *= min(_AIM / share, _MOST_LENGTHENING)
    qualities = [_at_exposure(sample, scope.exposure_ms, dark_counts) for sample in samples]
    return pattern, Survey(
        exposure_ms=scope.exposure_ms,
        dark_counts=dark_counts,
        glass_counts=face_glass_counts(qualities, record.sensor),
        scale=_scale(samples, scope.exposure_ms, record.model),
        focus_xyz_um=tuple(surveyor.surface.points_xyz_um),
    )


def _at_exposure(sample: _Sample, exposure_ms: float, dark_counts: float) -> TileQuality:
    figures, gain = dict(sample.quality.figures), exposure_ms / sample.exposure_ms
    for name in {"glass_counts", "empty_counts", "tissue_counts"} & figures.keys():
        figures[name] = dark_counts + (figures[name] - dark_counts) * gain
    return replace(sample.quality, figures=figures)


def _scale(samples: Sequence[_Sample], exposure_ms: float, model: Model) -> float | None:
    """Light adds up with exposure, so samples taken at another are scaled to the chosen one."""
    scales, weights = [], []
    for taken_ms in {sample.exposure_ms for sample in samples}:
        evidence = np.sum([s.evidence for s in samples if s.exposure_ms == taken_ms], axis=0)
        if scale := face_scale(evidence, model):
            scales.append(scale * exposure_ms / taken_ms)
            weights.append(evidence.sum())
    return float(np.average(scales, weights=weights)) if scales else None


def _spread(sites: Sequence[Site]) -> list[Site]:
    """The sites nearest to an even lattice, as a snake that ends where the scan begins."""
    xy_um = np.array([site.xy_um for site in sites])
    side = survey_side(len(sites))
    steps = (np.arange(side) + 0.4) / (side - 0.2)
    lattice = [(x, y) for row, y in enumerate(steps) for x in steps[:: -1 if row % 2 else 1]]
    points = xy_um.min(axis=0) + np.ptp(xy_um, axis=0) * lattice
    nearest = np.square(points[:, None] - xy_um).sum(axis=2).argmin(axis=1)
    return [sites[index] for index in dict.fromkeys(nearest[::-1].tolist())]
