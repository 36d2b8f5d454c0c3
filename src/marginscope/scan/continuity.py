"""Before a face is continued: is this the same rig, with the specimen where it was?"""

import math

import numpy as np

from marginscope.cases.face import Face
from marginscope.cases.tiles import RawTile, Take
from marginscope.errors import InputError
from marginscope.hardware.microscope import Microscope
from marginscope.mosaic.registration import measure_shift
from marginscope.scan.plan import stage_xy_um
from marginscope.scan.survey import persisting
from marginscope.scan.tile import Developer, TileScore
from marginscope.status import Status


def check_same_rig(scope: Microscope, face: Face) -> None:
    record = face.record
    if record.geometry is None:
        raise InputError(f"Face {face.name!r} was made from files, so it cannot be scanned on.")
    same = (
        scope.simulated == record.simulated
        and scope.frame_shape == record.tile_shape
        and scope.rig.phases == record.phases
        and vars(scope.geometry) == record.geometry
    )
    if not same:
        raise InputError(
            f"Face {face.name!r} was scanned with another rig or calibration. "
            "Use that one, or scan the specimen as a new face."
        )


def check_unmoved(scope: Microscope, face: Face, scores: list[TileScore]) -> bool:
    """Image stored tissue again, at two places since a turn leaves one still.

    False if no stored tile has enough tissue to tell by.
    """
    landmarks = sorted(
        (score for score in scores if len(score.nuclei.regions) >= 20),
        key=lambda score: -np.mean(score.quality.cells == Status.ASSESSED),
    )
    if not landmarks:
        return False
    best = landmarks[0].take
    good = (score.take for score in landmarks[: len(landmarks) // 2 + 1])
    farthest = max(good, key=lambda take: math.dist(take.xy_um, best.xy_um))
    for take in {best.site: best, farthest.site: farthest}.values():
        if not _still_matches(scope, face, take):
            raise InputError(
                f"The specimen has moved or changed since face {face.name!r} was scanned, so "
                "new tiles would not fit the stored ones. Scan it as a new face."
            )
    return True


def _still_matches(scope: Microscope, face: Face, take: Take) -> bool:
    def again() -> RawTile:
        scope.exposure_ms = take.exposure_ms or scope.exposure_ms
        scope.move_to(stage_xy_um(scope, take.xy_um), None if scope.manual_focus else take.z_um)
        with scope.light():
            return RawTile(take, scope.acquire())

    record, developer = face.record, Developer(face.record)
    then, now = (developer.section(t) for t in (face.read_tile(take.file_name), persisting(again)))
    bound_px = record.stage_accuracy_um / record.pixel_size_um
    return measure_shift(then, now, (0.0, 0.0), bound_px) is not None
