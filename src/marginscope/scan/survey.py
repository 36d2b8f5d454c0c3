"""A sparse look at a face, which sets its exposure, intensity scale and first focus points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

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
from marginscope.scoring.scale import face_scale, scale_evidence
from marginscope.sectioning.quality import face_glass_counts

T = TypeVar("T")

TRIES = 3
"""At one position, before a device's failure stops the scan or a bad tile is given up."""

_WIDEST_SEARCH_UM = 800.0
# The brightest thousandth of the pixels, as a share of the camera's range.
_AIM, _LOWEST_KEPT, _HIGHEST_KEPT = 0.65, 0.35, 0.85
_MOST_LENGTHENING = 4.0
_TOO_DIM_TO_FOCUS = 0.03


def persisting(work: Callable[[], T]) -> T:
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
        peak_counts = np.quantile(frames[0, ::5, ::5], 0.999)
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
) -> Survey:
    """``exposure_ms`` None lets the survey choose. ``checkpoint`` waits or raises when told to."""
    scope.exposure_ms = exposure_ms or scope.rig.exposure_ms
    dark_counts = mean_counts(persisting(scope.snap))
    surveyor = _Surveyor(scope, FocusSurface(scope.position()[2]), dark_counts, not exposure_ms)
    sites = record.sites[:1] if scope.manual_stage else _spread(record.sites)
    samples = []
    for done, site in enumerate(sites, start=1):
        checkpoint()
        samples.append(persisting(lambda site=site: surveyor.sample(site)))  # type: ignore[misc]
        progress("Surveying", done, len(sites))
    samples = [tile for tile in samples if not is_unlit(tile.frames, dark_counts)]

    developer = Developer(record)
    sections = [developer.demodulated(tile) for tile in samples]
    qualities = [developer.inspect(t, s, None) for t, s in zip(samples, sections, strict=True)]
    lit_ms = np.array([tile.take.exposure_ms for tile in samples], float)
    if not exposure_ms and any("tissue_counts" in quality.figures for quality in qualities):
        shares = np.array([surveyor.share_of_range(tile.frames) for tile in samples])
        share = float((shares / lit_ms).max()) * scope.exposure_ms
        if not _LOWEST_KEPT <= share <= _HIGHEST_KEPT:
            scope.exposure_ms *= min(_AIM / share, _MOST_LENGTHENING)

    # Light adds up with exposure, so the samples are scaled to the one that was chosen.
    evidence = []
    for section, quality, gain in zip(sections, qualities, scope.exposure_ms / lit_ms, strict=True):
        for name in {"glass_counts", "empty_counts", "tissue_counts"} & quality.figures.keys():
            quality.figures[name] = dark_counts + (quality.figures[name] - dark_counts) * gain
        image = developer.levelled(section.section, None) * np.float32(gain)
        evidence.append(scale_evidence(image, quality.cells, quality.cell_px, record.pixel_size_um))
    return Survey(
        exposure_ms=scope.exposure_ms,
        dark_counts=dark_counts,
        glass_counts=face_glass_counts(qualities, record.sensor),
        scale=face_scale(np.sum(evidence, axis=0), record.model) if evidence else None,
        focus_xyz_um=tuple(surveyor.surface.points_xyz_um),
    )


def _spread(sites: Sequence[Site]) -> list[Site]:
    """The sites nearest to an even lattice, as a snake that ends where the scan begins."""
    xy_um = np.array([site.xy_um for site in sites])
    side = survey_side(len(sites))
    steps = (np.arange(side) + 0.4) / (side - 0.2)
    lattice = [(x, y) for row, y in enumerate(steps) for x in steps[:: -1 if row % 2 else 1]]
    points = xy_um.min(axis=0) + np.ptp(xy_um, axis=0) * lattice
    nearest = np.square(points[:, None] - xy_um).sum(axis=2).argmin(axis=1)
    return [sites[index] for index in dict.fromkeys(nearest[::-1].tolist())]
