"""The one way from raw tiles to a face's result, for a live scan, files and replays alike."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.cases.tiles import RawTile, Take
from marginscope.errors import StorageError
from marginscope.mosaic.registration import Registrar
from marginscope.mosaic.rendering import reduce_tile
from marginscope.progress import Progress, no_progress
from marginscope.scan.assembly import assemble, origin_rc_px, overview_reduction
from marginscope.scan.heap import release_freed_memory
from marginscope.scan.tile import Conditions, Developer, TileScore, merit
from marginscope.scan.workers import Workers, tiles_in_parallel
from marginscope.scoring.model import Model
from marginscope.scoring.scale import EVIDENCE_SIZE, face_scale, scale_evidence, scale_holds
from marginscope.scoring.segmentation import segment_tile
from marginscope.sectioning.quality import TileQuality, face_glass_counts
from marginscope.status import Status

Fetch = Callable[[], RawTile | None]

_HELD_BYTES = 280e6
_FLAT_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class ScoredTile:
    """A tile as watchers see it. ``xy_um`` is its provisional corner in the face's axes."""

    score: TileScore
    xy_um: tuple[float, float]
    section: NDArray[np.float32]
    widefield: NDArray[np.float32]

    @property
    def site(self) -> int:
        return self.score.take.site


@dataclass(frozen=True, eq=False)
class _Seen:
    """A tile that is sectioned, checked and registered, and awaits the face's scale."""

    take: Take
    quality: TileQuality
    glass_counts: float | None
    section: NDArray[np.float32]
    red: NDArray | None


class Pipeline:
    """Stores, sections, checks, registers and segments tiles on background threads."""

    def __init__(
        self,
        face: Face,
        model: Model | None = None,
        *,
        on_scored: Callable[[ScoredTile], None] | None = None,
        on_checked: Callable[[Take, TileQuality], None] | None = None,
    ) -> None:
        record = face.record
        self.face, self.model = face, model or record.model
        self.scores: dict[int, TileScore] = {}
        self.damaged: set[str] = set()
        self.conditions = Conditions()
        if survey := record.survey:
            scale = survey.scale if self.model == record.model else None
            self.conditions = Conditions(survey.glass_counts, None, scale)
        self._on_scored, self._on_checked = on_scored, on_checked
        self._developer = Developer(record)
        self._reduction = overview_reduction(record)
        self._registrar = Registrar(record.stage_accuracy_um / record.pixel_size_um, self._reload)
        self._workers = Workers(math.prod(record.tile_shape) * record.phases * 2)
        self._chosen: dict[int, tuple[Take, TileQuality]] = {}
        self._site_locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self._held: dict[int, _Seen] | None = None
        self._settings = ExitStack()

    def __enter__(self) -> Self:
        self._settings.enter_context(tiles_in_parallel())
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()
        # It refers back to this, so its tiles would stay until the next full collection.
        del self._registrar
        self._settings.close()

    def submit(self, tile: RawTile) -> None:
        """Take over a tile from the camera. Waits if the disk or the scoring has fallen behind."""
        self._workers.submit(self.storing(lambda: tile), self._process, urgent=True)

    def drain(self) -> None:
        self._workers.drain()

    def storing(self, read: Callable[[], RawTile]) -> Fetch:
        def fetch() -> RawTile:
            self.face.store(tile := read())
            return tile

        return fetch

    def stored(self) -> dict[int, list[Fetch]]:
        """A fetch for every take that the face already has, by site."""
        return {
            site: [partial(self._read, name) for name in names.values()]
            for site, names in self.face.takes().items()
        }

    def run(
        self,
        fetches: Mapping[int, Sequence[Fetch]],
        step: str,
        progress: Progress,
        hold: bool = True,
    ) -> None:
        """Process tiles that are all at hand. If need be, the central ones first set the scale."""
        first = self._central(fetches) if hold and self.conditions.scale is None else []
        self._held = {} if first else None
        for done, site in enumerate([*first, *sorted(fetches.keys() - set(first))], start=1):
            for fetch in fetches[site]:
                self._workers.submit(fetch, self._process)
            if done == len(first):
                self._score_held()
            progress(step, done, len(fetches))
        self.drain()

    def learn(self) -> Conditions:
        """Fill in what a live scan's survey could not see, from the tiles so far."""
        if self.conditions.glass_counts is None:
            self._learn_glass()
        if self.conditions.scale is None:
            self.conditions = replace(self.conditions, scale=self._scale())
        return self.conditions

    def finish(self, doubts: Sequence[str] = (), progress: Progress = no_progress) -> Outcome:
        """Check the conditions against all tiles, rescore where they were wrong, and judge."""
        self.drain()
        if self.conditions.glass_counts is None:
            self._learn_glass()
        self._learn_flat()
        self._rescore(progress)
        used, checked = self.conditions.scale, self._scale()
        if not (used and checked and scale_holds(used, checked)):
            self.conditions = replace(self.conditions, scale=checked)
            self._rescore(progress)
        placement = self._registrar.solve()
        self._registrar.release_pixels()
        release_freed_memory()
        return assemble(
            self.face,
            self.model,
            self.conditions,
            self.scores,
            placement,
            damaged=sorted(self.damaged),
            reduction=self._reduction,
            doubts=doubts,
        )

    def _read(self, file_name: str) -> RawTile | None:
        try:
            return self.face.read_tile(file_name)
        except StorageError:
            self.damaged.add(file_name)
            return None

    def _reload(self, site: int) -> NDArray[np.float32]:
        return self._developer.section(self.face.read_tile(self._chosen[site][0].file_name))

    def _process(self, tile: RawTile | None, register: bool = True) -> None:
        if tile is None:
            return
        take, record, conditions = tile.take, self.face.record, self.conditions
        developed = self._developer.demodulated(tile)
        quality = self._developer.inspect(tile, developed, conditions.glass_counts)
        section = self._developer.levelled(developed.section, take)
        seen = _Seen(take, quality, conditions.glass_counts, section, self._developer.red(tile))
        with self._site_locks[take.site]:
            rival = self._chosen.get(take.site)
            if not register or rival is None or merit(take, quality) > merit(*rival):
                self._chosen[take.site] = take, quality
                origin = origin_rc_px(take.xy_um, record.pixel_size_um)
                if register:
                    origin = self._registrar.add(take.site, section, origin)
                if self._held is not None:
                    # A copy, because the widefield image shares the section's memory.
                    self._held[take.site] = replace(seen, section=section.copy())
                else:
                    score = self._score(self._flattened(seen))
                    if self._on_scored and register:
                        xy_um = origin[1] * record.pixel_size_um, origin[0] * record.pixel_size_um
                        self._on_scored(ScoredTile(score, xy_um, section, developed.widefield))
        if self._on_checked and register:
            self._on_checked(take, quality)

    def _flattened(self, seen: _Seen) -> tuple[_Seen, NDArray[np.float64]]:
        if self.conditions.flat:
            self.conditions.flat.correct(seen.section)
        quality, pixel_size_um = seen.quality, self.face.record.pixel_size_um
        return seen, scale_evidence(seen.section, quality.cells, quality.cell_px, pixel_size_um)

    def _score(self, flattened: tuple[_Seen, NDArray[np.float64]]) -> TileScore:
        seen, evidence = flattened
        conditions = replace(self.conditions, glass_counts=seen.glass_counts)
        nuclei = segment_tile(
            seen.section,
            seen.quality.cells,
            seen.quality.cell_px,
            self.face.record.pixel_size_um,
            conditions.scale,
            self.model,
            red=seen.red,
        )
        thumbnail = reduce_tile(seen.section, self._reduction)
        votes = evidence.astype(np.float32)
        score = TileScore(seen.take, seen.quality, conditions, votes, nuclei, thumbnail)
        self.scores[seen.take.site] = score
        return score

    def _central(self, sites: Iterable[int]) -> list[int]:
        """As many as memory allows; neighbours, because the flat field comes from overlaps."""
        record, order = self.face.record, sorted(sites)
        if not order:
            return []
        xy_um = np.array([record.sites[site].xy_um for site in order])
        distances = np.hypot(*(xy_um - np.median(xy_um, axis=0)).T)
        room = max(int(_HELD_BYTES / (4 * math.prod(record.tile_shape))), 1)
        return sorted(order[index] for index in np.argsort(distances, kind="stable")[:room])

    def _score_held(self) -> None:
        self.drain()
        assert self._held is not None
        if self.conditions.glass_counts is None:
            self._learn_glass()
        self._again(
            seen.take
            for seen in list(self._held.values())
            if self._glass_matters(seen.glass_counts, seen.quality)
        )
        self._learn_flat()
        held, self._held = self._held, None
        flattened: list[tuple[_Seen, NDArray[np.float64]]] = []
        self._each(held.values(), lambda seen: flattened.append(self._flattened(seen)))
        scale = face_scale(_summed(evidence for _, evidence in flattened), self.model)
        self.conditions = replace(self.conditions, scale=scale)
        self._each(flattened, self._score)

    def _each(self, items: Iterable, work: Callable) -> None:
        for item in items:
            self._workers.submit(partial(lambda same: same, item), work)
        self.drain()

    def _again(self, takes: Iterable[Take]) -> None:
        for take in takes:
            fetch = partial(self.face.read_tile, take.file_name)
            self._workers.submit(fetch, partial(self._process, register=False))
        self.drain()

    def _learn_glass(self) -> None:
        qualities = (quality for _, quality in list(self._chosen.values()))
        glass_counts = face_glass_counts(qualities, self.face.record.sensor)
        self.conditions = replace(self.conditions, glass_counts=glass_counts)

    def _learn_flat(self) -> None:
        flat = None if self._developer.flat else self._registrar.flat_field()
        unused = not self.scores
        if flat and (unused or flat.differs_from(self.conditions.flat) > _FLAT_TOLERANCE):
            self.conditions = replace(self.conditions, flat=flat)

    def _scale(self) -> float | None:
        return face_scale(_summed(s.evidence for s in list(self.scores.values())), self.model)

    def _glass_matters(self, used_counts: float | None, quality: TileQuality) -> bool:
        glass_counts = self.conditions.glass_counts
        if glass_counts is None or used_counts == glass_counts:
            return False
        # Dust on a tile of nothing but glass can pass for tissue until the level is known.
        dim = quality.figures["mean_counts"] <= 2 * glass_counts
        return dim or bool((quality.cells != Status.ASSESSED).any())

    def _rescore(self, progress: Progress) -> None:
        now = self.conditions
        stale = [
            score.take
            for score in self.scores.values()
            if score.conditions.flat is not now.flat
            or self._glass_matters(score.conditions.glass_counts, score.quality)
            or (score.conditions.scale != now.scale and Status.ASSESSED in score.quality.cells)
        ]

        def counted() -> Iterable[Take]:
            for done, take in enumerate(stale, start=1):
                yield take
                progress("Scoring again", done, len(stale))

        self._again(counted())


def _summed(evidence: Iterable[NDArray]) -> NDArray[np.float64]:
    return sum(evidence, np.zeros(EVIDENCE_SIZE))
