"""How many labelled volumes are needed: Dice on one test set, by the size of the training set."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from marginscope.errors import InputError
from marginscope.files.tables import write_records
from marginscope.files.writing import refuse_existing
from marginscope.microct.dice import Dice, mean_dice
from marginscope.microct.network.prediction import Segmenter
from marginscope.microct.network.record import RECORD, Schedule
from marginscope.microct.network.training import Session, score, train
from marginscope.reports.boxes import draw_boxes
from marginscope.reports.figures import literal, new_figure
from marginscope.reports.page import Page

_TEST_VOLUMES = 12
Curve = dict[int, dict[str, Dice]]
"""For each size of training set, each test volume's Dice."""


def learning_curve(
    pairs: Mapping[Path, Path],
    out: Path,
    sizes: Sequence[int],
    schedule: Schedule,
    session: Session,
) -> Curve:
    """Train on nested random subsets, into ``out/N-volumes``, and test on up to 12 others."""
    sizes = sorted(set(sizes))
    if len(pairs) <= sizes[-1]:
        raise InputError(
            f"Training on {sizes[-1]} volumes leaves none of the {len(pairs)} to test on. "
            "Add volumes, or give smaller sizes."
        )
    if not (session.resume and any(out.glob(f"*/{RECORD}"))):
        refuse_existing(out)
    order = random.Random(schedule.seed).sample(list(pairs), len(pairs))
    tests = order[max(sizes[-1], len(order) - _TEST_VOLUMES) :]
    curve: Curve = {}
    for index, size in enumerate(sizes):
        model = out / f"{size}-volumes"
        stage = _stage(session, size, trainings_left=len(sizes) - index)
        record = train({image: pairs[image] for image in order[:size]}, model, schedule, stage)
        segmenter = Segmenter(model, record.folds_done, session.device)
        curve[size] = {}
        for image in tests:
            curve[size][image.name] = score(segmenter, image, pairs[image], schedule)
            stage.progress("Testing", len(curve[size]), len(tests))
    _write(curve, out, schedule, record.simulated)
    return curve


def _stage(session: Session, size: int, trainings_left: int) -> Session:
    return replace(
        session,
        progress=lambda step, *count: session.progress(f"{size} volumes: {step}", *count),
        announce=lambda text: session.announce(f"Each of {trainings_left} trainings left. {text}"),
    )


def _write(curve: Curve, out: Path, schedule: Schedule, simulated: bool) -> None:
    rows = [
        {"name": name, "training_volumes": size} | {f"dice_{k}": v for k, v in dice.items()}
        for size, tests in curve.items()
        for name, dice in tests.items()
    ]
    write_records(out / "learning_curve.csv", rows)
    effort = f"{schedule.folds} × {schedule.epochs} epochs of {schedule.iterations} iterations"
    page = Page("Learning curve", effort, simulated=simulated)
    page.table(
        ["Training volumes", *(f"Mean Dice, {name}" for name in schedule.classes)],
        ([size, *mean_dice(tests.values()).values()] for size, tests in curve.items()),
    )
    figure, _ = new_figure(1, len(schedule.classes), (3.2 * len(schedule.classes), 3.4))
    for axes, name in zip(figure.axes, schedule.classes, strict=True):
        scores = {
            str(size): [dice[name] for dice in tests.values()] for size, tests in curve.items()
        }
        draw_boxes(axes, scores)
        axes.set(title=literal(name), xlabel="Training volumes", ylabel="Dice")
    page.figure(figure, f"Dice on the same {len(rows) // len(curve)} volumes, never trained on.")
    page.save(out / "learning_curve.html")
