"""From a tile's frames to its section and its quality, under the face's settings."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from marginscope.cases.records import FaceRecord
from marginscope.cases.tiles import RawTile, Take
from marginscope.mosaic.flatfield import FlatField
from marginscope.scoring.segmentation import TileNuclei
from marginscope.sectioning.demodulation import Method, Section, as_section, demodulate
from marginscope.sectioning.quality import TileQuality, inspect_tile
from marginscope.status import Status

# A camera's offset drifts by about a count.
UNLIT_MARGIN_COUNTS = 1.5


@dataclass(frozen=True)
class Conditions:
    """What holds for a whole face and is learnt from its tiles. None: not known."""

    glass_counts: float | None = None
    flat: FlatField | None = None
    """Estimated from the tiles, on a face that has no calibrated one."""
    scale: float | None = None


@dataclass(frozen=True, eq=False)
class TileScore:
    """All that is kept of a tile once its pixels are let go."""

    take: Take
    quality: TileQuality
    conditions: Conditions
    evidence: NDArray[np.float32]
    nuclei: TileNuclei
    thumbnail: NDArray[np.float32]


def merit(take: Take, quality: TileQuality) -> tuple[bool, float, int]:
    """Orders a site's takes: the newest sound one with tissue, else the one that shows most."""
    assessed = float(np.mean(quality.cells == Status.ASSESSED))
    sound = quality.fault is None and assessed > 0
    return sound, 0.0 if sound else assessed - (quality.fault is not None) * 1e-9, take.number


class Developer:
    """Turns raw tiles of one face into sections."""

    def __init__(self, record: FaceRecord) -> None:
        self._record = record
        self.flat = FlatField.from_rows(record.flat_gains) if record.flat_gains else None

    def demodulated(self, tile: RawTile) -> Section:
        record = self._record
        if len(tile.frames) == 1:
            return as_section(tile.frames[0], record.sensor)
        method = cast(Method, record.demodulation)
        return demodulate(tile.frames, method=method, pattern=record.pattern, sensor=record.sensor)

    def inspect(self, tile: RawTile, section: Section, glass_counts: float | None) -> TileQuality:
        record, survey = self._record, self._record.survey
        if survey and glass_counts is not None:
            lit_counts = (glass_counts - survey.dark_counts) / self._gain(tile.take)
            glass_counts = survey.dark_counts + lit_counts
        quality = inspect_tile(
            tile.frames,
            section,
            record.pixel_size_um,
            pattern=record.pattern,
            sensor=record.sensor,
            glass_counts=glass_counts,
        )
        if not (survey and is_unlit(tile.frames, survey.dark_counts)):
            return quality
        if tile.take.lamp_checked:
            return replace(quality, cells=np.full_like(quality.cells, Status.GLASS), fault=None)
        # With the lamp out, tissue looks exactly like glass.
        glass = quality.cells == Status.GLASS
        cells = np.where(glass, np.uint8(Status.DARK), quality.cells)
        return replace(quality, cells=cells, fault=Status.DARK if glass.any() else quality.fault)

    def levelled(self, image: NDArray[np.float32], take: Take | None) -> NDArray[np.float32]:
        """``image``, changed in place to the face's exposure and the calibrated flat field."""
        if self.flat:
            self.flat.correct(image)
        if take and (gain := self._gain(take)) != 1:
            image *= np.float32(gain)
        return image

    def section(self, tile: RawTile) -> NDArray[np.float32]:
        return self.levelled(self.demodulated(tile).section, tile.take)

    def widefield(self, tile: RawTile) -> NDArray[np.float32]:
        return self.levelled(
            self._above_dark(tile.frames.mean(axis=0, dtype=np.float32)), tile.take
        )

    def red(self, tile: RawTile) -> NDArray[np.float32] | None:
        return None if tile.red is None else self.levelled(self._above_dark(tile.red), tile.take)

    def _above_dark(self, image: NDArray) -> NDArray[np.float32]:
        return np.subtract(image, self._record.sensor.dark_counts or 0, dtype=np.float32)

    def _gain(self, take: Take) -> float:
        survey = self._record.survey
        return survey.exposure_ms / take.exposure_ms if survey and take.exposure_ms else 1.0


def mean_counts(frames: NDArray) -> float:
    """From every 16th row, which is plenty, and keeps the stage from waiting."""
    return float(frames[..., ::16, :].mean(dtype=np.float32))


def is_unlit(frames: NDArray, dark_counts: float) -> bool:
    return mean_counts(frames[0]) <= dark_counts + UNLIT_MARGIN_COUNTS
