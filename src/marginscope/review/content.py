"""What a case report says, apart from how it is laid out."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from PIL import Image

from marginscope.calibration.record import Calibration
from marginscope.cases.case import Case
from marginscope.cases.decisions import decisions
from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.mosaic.rendering import MosaicRenderer
from marginscope.progress import Progress, no_progress
from marginscope.reports.lengths import length_text, share_text
from marginscope.reports.page import cell_text
from marginscope.scan.layers import face_renderer
from marginscope.scan.pictures import add_scale_bar, as_grey, heat_picture, section_picture
from marginscope.scan.replay import current_outcome
from marginscope.scan.summary import IMAGED_AREA_ONLY, shown_orientation, summarise_face
from marginscope.scoring.foci import Focus
from marginscope.scoring.model import Model
from marginscope.status import Status

VERDICTS = {
    "suspicious": "Suspicious",
    "incomplete": "Incomplete",
    "no-focus-found": "No focus found",
}
VERDICT_COLOURS = {"suspicious": "#b3400a", "incomplete": "#8a6400", "no-focus-found": "#0a5f96"}
MIMICS = (
    "Benign tissue that is rich in nuclei scores as tumour. The published study saw this in nerve "
    "bundles and bone marrow, and names fascia, skin and lymph nodes as alike; so is inflammation. "
    "A focus is a place to look at, not a diagnosis.",
    "Only the surface is imaged, to about the section's thickness. Tumour below it, deposits "
    "smaller than the least focus, and tumour with few nuclei can be missed.",
)

_CLOSE_UPS, _LISTED = 3, 40
_CLOSE_UP_UM, _CLOSE_UP_PX = 525.0, 350
_REASONS = {status.label: status.reason for status in Status}


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    note: str = ""


@dataclass(frozen=True)
class CloseUp:
    picture: Image.Image
    title: str
    caption: str


@dataclass(frozen=True)
class FaceContent:
    name: str
    verdict: str
    lines: list[str]
    coverage: str
    map: Image.Image
    orientation: dict[str, str]
    close_ups: list[CloseUp]


@dataclass(frozen=True)
class Content:
    title: str
    subtitle: str
    simulated: bool
    faces: list[FaceContent]
    tables: list[Table]


def gather(case: Case, progress: Progress = no_progress) -> Content:
    faces = []
    clusters: list[tuple[str, ...]] = []
    decided: list[tuple[str, ...]] = []
    models: dict[str, tuple[Model, list[str]]] = {}
    rigs: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for done, face in enumerate(case.faces, start=1):
        outcome = current_outcome(face, progress)
        summary = summarise_face(face, outcome)
        faces.append(_face(face, outcome, summary))
        clusters += _clusters(summary)
        decided += _decisions(face, outcome, summary)
        models.setdefault(outcome.model.model_dump_json(), (outcome.model, []))[1].append(face.name)
        rigs.setdefault(tuple(_rig(face).items()), []).append(face.name)
        progress("Reporting", done, len(case.faces))

    def titled(title: str, names: list[str]) -> str:
        return title if len(names) == len(faces) else f"{title} for {', '.join(names)}"

    tables = [
        *(Table(titled("Model", names), (), _model(model)) for model, names in models.values()),
        *(
            Table(titled("Rig and calibration", names), (), list(rig))
            for rig, names in rigs.items()
        ),
        Table(
            "Reviewer decisions",
            ("Time", "Face", "Concerning", "Decision", "Comment"),
            decided,
            "Decisions stand beside the recorded verdict and do not change it."
            if decided
            else "No decision has been recorded.",
        ),
        Table("Known mimics and limits", (), [(line,) for line in MIMICS]),
        Table(
            "Foci and smaller clusters",
            ("Face", "Finding", "Across", "Score", "Position", "Review"),
            clusters,
            f"At most {_LISTED} foci a face are listed; an export has all."
            if clusters
            else "None.",
        ),
    ]
    count = f"{len(faces)} face{'s' * (len(faces) != 1)}"
    return Content(
        f"Margin report: {case.case_id}" if case.case_id else "Margin report",
        f"{count}  ·  begun {_moment(case.record.created)}  ·  reported {_moment(datetime.now())}",
        case.simulated,
        faces,
        tables,
    )


def _face(face: Face, outcome: Outcome, summary: dict) -> FaceContent:
    record, result = face.record, outcome.result
    section = section_picture(outcome, 760)
    picture = heat_picture(outcome, record.pixel_size_um, section)
    add_scale_bar(picture, max(outcome.shape_px) * record.pixel_size_um / max(picture.size))
    unseen = "; ".join(
        f"{area_mm2:.2g} mm², {_REASONS[label]}"
        if area_mm2 < 10
        else f"{area_mm2:.0f} mm², {_REASONS[label]}"
        for label, area_mm2 in sorted(result.unseen_mm2.items(), key=lambda item: -item[1])
    )
    lines = [reason for reason in summary["reasons"] if " was not assessed: " not in reason]
    if result.verdict == "no-focus-found":
        lines.append(result.rule_tested_on)
    if record.edge_is_meant:
        lines.append(IMAGED_AREA_ONLY)
    kind, key = ("Focus", "foci") if result.foci else ("Smaller cluster", "smaller_clusters")
    renderer = face_renderer(face, outcome)
    return FaceContent(
        face.name,
        result.verdict,
        lines,
        f"Assessed: {result.assessed_mm2:,.1f} mm², {share_text(result.assessed_fraction)} of the "
        f"tissue. Not assessed: {unseen or 'none'}. "
        f"Least focus: {length_text(result.least_focus_um)}.",
        picture,
        shown_orientation(record),
        [
            CloseUp(
                _close_up(renderer, focus, outcome, record.pixel_size_um),
                f"{kind} {rank}: {length_text(focus.diameter_um)}, score {focus.score:.2f}",
                told["place"] + (f" ({told['review']} on review)" if told["review"] else ""),
            )
            for rank, focus, told in zip(
                range(1, _CLOSE_UPS + 1), getattr(result, key), summary[key], strict=False
            )
        ],
    )


def _close_up(
    renderer: MosaicRenderer, focus: Focus, outcome: Outcome, pixel_size_um: float
) -> Image.Image:
    """Around the focus's bin nearest its centre, since a ring's centre is not in it."""
    bin_um, side_px = outcome.map.bin_um, round(_CLOSE_UP_UM / pixel_size_um)
    y_um, x_um = min(
        (((row + 0.5) * bin_um, (column + 0.5) * bin_um) for row, column in focus.bins_rc),
        key=lambda at: abs(complex(at[0] - focus.y_um, at[1] - focus.x_um)),
    )
    row, column = (round(at_um / pixel_size_um - side_px / 2) for at_um in (y_um, x_um))
    grey = as_grey(renderer.read_window(row, column, side_px, side_px), outcome.scale)
    picture = Image.fromarray(grey).resize((_CLOSE_UP_PX, _CLOSE_UP_PX)).convert("RGB")
    add_scale_bar(picture, _CLOSE_UP_UM / _CLOSE_UP_PX)
    return picture


def _clusters(summary: dict) -> Iterator[tuple[str, ...]]:
    for kind, key, most in (("Focus", "foci", _LISTED), ("Smaller cluster", "smaller_clusters", 5)):
        for rank, focus in enumerate(summary[key][:most], start=1):
            size, score = length_text(focus["diameter_um"]), f"{focus['score']:.2f}"
            yield (
                summary["name"],
                f"{kind} {rank}",
                size,
                score,
                focus["place"],
                focus["review"] or "",
            )


def _decisions(face: Face, outcome: Outcome, summary: dict) -> Iterator[tuple[str, ...]]:
    for decision in decisions(face):
        x_mm, y_mm = (
            (at_um - origin_um) / 1000
            for at_um, origin_um in zip(decision.face_xy_um, outcome.origin_xy_um, strict=True)
        )
        focus = f"{length_text(decision.diameter_um)} at x = {x_mm:.2f} mm, y = {y_mm:.2f} mm"
        verdict = "accepted" if decision.accepted else "rejected"
        yield _moment(decision.time), face.name, focus, verdict, decision.comment
    for earlier in summary["earlier_results"]:
        yield "", face.name, f"Earlier result, by {earlier['model']}", earlier["verdict"], ""


def _model(model: Model) -> list[tuple[str, ...]]:
    validation = model.validation
    interval = (
        " ({:.2f} to {:.2f})".format(*validation.auc_interval) if validation.auc_interval else ""
    )
    return [
        ("Name", model.name + " (fitted on simulated tissue)" * model.simulated),
        ("Features", ", ".join(model.features)),
        ("Threshold", f"{model.threshold:.3g}, on bins of {length_text(model.bin_um)}"),
        ("Validated on", validation.data),
        ("AUC by bin", cell_text(validation.auc) + interval),
        ("Sensitivity by bin", cell_text(validation.sensitivity)),
        ("Specificity by bin", cell_text(validation.specificity)),
        ("Least focus", length_text(model.focus_rule.least_diameter_um)),
        ("Focus rule", model.focus_rule.tested_on),
    ]


def _rig(face: Face) -> dict[str, str]:
    record = face.record
    facts = {"Rig": record.rig["name"] if record.rig else "Frames from files"}
    if record.calibration:
        return facts | Calibration.model_validate(record.calibration).summary()
    return facts | {
        "Calibration": "None",
        "Pixel size": f"{record.pixel_size_um:.4g} µm, as stated",
    }


def _moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"
