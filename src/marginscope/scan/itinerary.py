"""Where the stage goes next: the planned sites, retakes, and tissue beyond the plan."""

import math
import queue
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass

from marginscope.cases.face import Face
from marginscope.cases.records import Site
from marginscope.cases.tiles import Take
from marginscope.hardware.microscope import Microscope
from marginscope.scan.plan import MOST_SITES, neighbour, stage_xy_um
from marginscope.scan.survey import TRIES
from marginscope.sectioning.quality import TileQuality
from marginscope.status import Status

_RIG_FAULTS = {Status.DARK, Status.UNPATTERNED, Status.PHASE_ERROR}
_MOST_FAILED_IN_A_ROW = 6
_EDGE_UM = 150.0
_FARTHEST_EXTENSION_UM = 30_000.0


@dataclass(frozen=True)
class Visit:
    site: int
    number: int
    after: Status | None = None
    """The fault of the take before this one."""
    failures: int = 0


class Itinerary:
    """Hears from the pipeline's threads; all else happens on the thread that scans."""

    def __init__(self, scope: Microscope, face: Face, sites: Iterable[int]) -> None:
        self._scope, self._face = scope, face
        self._waiting: deque[tuple[int, Status | None]] = deque((site, None) for site in sites)
        self._numbers = Counter({site: max(takes) + 1 for site, takes in face.takes().items()})
        self._failures: Counter[int] = Counter()
        self._reports: queue.SimpleQueue[tuple[Take, TileQuality]] = queue.SimpleQueue()
        self._known = {site.grid_rc for site in face.record.sites}
        self._planned = face.record.sites
        self._beyond: list[Site] = []
        self._failed_in_a_row: list[Status] = []
        self.witness: Take | None = None
        """A take with tissue in it, whose place shows whether the lamp still works."""

    @property
    def remaining(self) -> int:
        return len(self._waiting) + len(self._beyond)

    @property
    def lasting_fault(self) -> Status | None:
        """Set once the rig has failed so many sites running that going on would only bleach."""
        failed = self._failed_in_a_row
        return failed[-1] if len(failed) >= _MOST_FAILED_IN_A_ROW else None

    def report(self, take: Take, quality: TileQuality) -> None:
        self._reports.put((take, quality))

    def recall(self, take: Take, quality: TileQuality) -> None:
        """Take in a tile that was stored before this run."""
        self._follow_tissue(take, quality)

    def retake(self, site: int) -> None:
        self._waiting.appendleft((site, Status.BLURRED))

    def next(self) -> Visit | None:
        """None if nothing is due just now; tiles still in the pipeline may yet change that."""
        while not self._reports.empty():
            self._hear(*self._reports.get())
        if self._beyond and not self._waiting:
            self._extend()
        if not self._waiting or self.lasting_fault:
            return None
        site, after = self._waiting.popleft()
        self._numbers[site] += 1
        return Visit(site, self._numbers[site] - 1, after, self._failures[site])

    def _hear(self, take: Take, quality: TileQuality) -> None:
        fault = quality.fault
        if fault is not None:
            self._face.log("tile_failed", sync=False, file=take.file_name, fault=fault.label)
            self._failures[take.site] += 1
            if self._failures[take.site] < TRIES:
                self._waiting.appendleft((take.site, fault))
            elif fault in _RIG_FAULTS and self.witness:
                self._failed_in_a_row.append(fault)
        if Status.ASSESSED in quality.cells:
            self._failed_in_a_row.clear()
        self._follow_tissue(take, quality)

    def _follow_tissue(self, take: Take, quality: TileQuality) -> None:
        record, cells = self._face.record, quality.cells
        if Status.ASSESSED not in cells:
            return
        if quality.fault is None and quality.figures["tissue_fraction"] > 0.05:
            self.witness = take
        band = math.ceil(_EDGE_UM / record.pixel_size_um / quality.cell_px)
        edges = {
            (-1, 0): cells[:band],
            (1, 0): cells[-band:],
            (0, -1): cells[:, :band],
            (0, 1): cells[:, -band:],
        }
        for step, edge in edges.items() if record.extend else ():
            site = neighbour(self._scope, record.sites[take.site], *step)
            if site.grid_rc not in self._known and (edge != Status.GLASS).any():
                self._known.add(site.grid_rc)
                if self._may_visit(site):
                    self._beyond.append(site)

    def _may_visit(self, site: Site) -> bool:
        distance_um = min(math.dist(site.xy_um, planned.xy_um) for planned in self._planned)
        return (
            distance_um <= _FARTHEST_EXTENSION_UM
            and len(self._known) <= MOST_SITES
            and self._scope.can_reach(stage_xy_um(self._scope, site.xy_um))
        )

    def _extend(self) -> None:
        """Add a whole ring at once, each site followed by its nearest."""
        sites, ring = list(self._face.record.sites), self._beyond
        first, self._beyond = len(sites), []
        self._face.require_room(len(ring))
        while ring:
            sites.append(min(ring, key=lambda site: math.dist(site.xy_um, sites[-1].xy_um)))
            ring.remove(sites[-1])
        self._face.update(sites=tuple(sites))
        self._face.log("extended", sync=False, sites=len(sites) - first)
        self._waiting.extend((site, None) for site in range(first, len(sites)))
