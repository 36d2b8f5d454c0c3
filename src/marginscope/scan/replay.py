"""Results from stored tiles: the current one, one by another model, or a copy of a whole face."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from marginscope.cases import tiles
from marginscope.cases.case import Case
from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome, read_result_model
from marginscope.cases.tiles import RawTile
from marginscope.errors import InputError, MarginscopeError, StorageError
from marginscope.images.windows import map_on_threads
from marginscope.mosaic import warmup as mosaic_warmup
from marginscope.progress import Progress, no_progress
from marginscope.scan.pictures import save_picture
from marginscope.scan.pipeline import Pipeline
from marginscope.scoring import warmup as scoring_warmup
from marginscope.scoring.model import Model
from marginscope.sectioning import warmup as sectioning_warmup


def warm_up(model: Model, progress: Progress = no_progress) -> None:
    """Compile or load every kernel now, so that none does while the stage waits."""
    steps: tuple[Callable[[], None], ...] = (
        tiles.warm_up,
        sectioning_warmup.warm_up,
        mosaic_warmup.warm_up,
        partial(scoring_warmup.warm_up, model),
    )
    for done, step in enumerate(steps):
        progress("Preparing\tslow on the first run only", done, len(steps))
        step()
    progress("Preparing", len(steps), len(steps))


def keep_outcome(face: Face, outcome: Outcome) -> Outcome:
    face.keep(outcome)
    save_picture(face, outcome)
    return outcome


def model_in_force(face: Face) -> tuple[Model, list[str]]:
    """That of the newest result, so that a rescore lasts; with a doubt if it has been lost."""
    folders, own = face.result_folders(), face.record.model
    with suppress(MarginscopeError):
        return read_result_model(folders[-1]) if folders else own, []
    lost = {event["model"] for event in face.events("result")[-1:]} - {own.name}
    return own, [
        f"The newest result, by the model {name!r}, is damaged, so this one is by {own.name!r}. "
        "Run `marginscope rescore` again."
        for name in lost
    ]


def score_stored(
    face: Face, model: Model | None, progress: Progress = no_progress, doubts: Sequence[str] = ()
) -> Outcome:
    """Work the result out afresh from the tiles, by the face's own model unless one is given."""
    if model:
        _check_model(face, model)
    with Pipeline(face, model) as pipeline:
        pipeline.run(pipeline.stored(), f"Scoring {face.name}", progress)
        return pipeline.finish(doubts, progress)


def current_outcome(
    face: Face, progress: Progress = no_progress, *, verify: bool = False
) -> Outcome:
    """The recorded result if the tiles are still those behind it, or else a fresh one.

    A tile whose size and time are unchanged is trusted, unless ``verify`` asks for checksums.
    Nothing is written.
    """
    recorded = None
    with suppress(MarginscopeError):
        recorded = face.recorded_outcome()
    if recorded and _still_holds(face, recorded, verify):
        return recorded
    model, doubts = model_in_force(face)
    return score_stored(face, model, progress, doubts)


def rescore(face: Face, model: Model, progress: Progress = no_progress) -> Outcome:
    """Record a result by another model. Earlier results stay."""
    _check_model(face, model)
    if not face.result_folders():
        keep_outcome(face, score_stored(face, None, progress))
    return keep_outcome(face, score_stored(face, model, progress))


def copy_face(
    source: Face, case: Case, model: Model | None, resume: bool, progress: Progress = no_progress
) -> Outcome:
    """Put a stored face's tiles through the pipeline into another case."""
    if model:
        _check_model(source, model)
    face = case.face_to_resume(source.name, resume) or case.add_face(source.record)
    if face.record.created != source.record.created:
        raise InputError(f"Face {face.name!r} of {case.path} is another scan. Give a new --out.")
    # The source may have been resumed or extended since the first copy.
    face.update(**dict(source.record))
    face.require_room(len(face.record.sites) - len(face.takes()))
    with Pipeline(face, model) as pipeline:
        fetches = pipeline.stored()
        for site, names in source.takes().items():
            if site not in fetches or len(fetches[site]) < len(names):
                fetches[site] = [partial(_copied, source, pipeline, n) for n in names.values()]
        pipeline.run(fetches, f"Processing {face.name}", progress)
        return keep_outcome(face, pipeline.finish(progress=progress))


def _copied(source: Face, pipeline: Pipeline, file_name: str) -> RawTile | None:
    try:
        tile = source.read_tile(file_name)
    except StorageError:
        pipeline.damaged.add(file_name)
        return None
    if not (pipeline.face.tile_folder / file_name).exists():
        pipeline.face.store(tile)
    return tile


def _check_model(face: Face, model: Model) -> None:
    model.check_usable(face.record.simulated)
    if model.needs_red and not (face.record.rig or {}).get("second_channel"):
        raise InputError(f"This model needs the red channel, which face {face.name!r} lacks.")


def _still_holds(face: Face, outcome: Outcome, verify: bool) -> bool:
    files = face.tile_files()
    if files.keys() != outcome.tile_files.keys():
        return False
    # Copying a case changes every file's time, and no file's content.
    suspects = [name for name in files if verify or files[name] != outcome.tile_files[name]]

    def unchanged(name: str) -> bool:
        return _readable(partial(face.read_tile, name)) != (name in outcome.damaged)

    return all(map_on_threads(unchanged, suspects))


def _readable(read: Callable[[], RawTile]) -> bool:
    try:
        read()
    except StorageError:
        return False
    return True
