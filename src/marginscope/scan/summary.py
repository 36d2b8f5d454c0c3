"""A case's results in words and as JSON, for the commands, the report and the console."""

from contextlib import suppress
from typing import Any

from marginscope.cases.case import Case
from marginscope.cases.decisions import decision_on, decisions
from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.cases.records import FaceRecord
from marginscope.errors import MarginscopeError
from marginscope.progress import Progress, no_progress
from marginscope.reports.lengths import length_text, share_text
from marginscope.scan.pictures import picture_path
from marginscope.scan.replay import current_outcome
from marginscope.scoring.foci import Focus

UNSTITCHED = "The tiles have no positions, so they are laid out apart, unstitched."
IMAGED_AREA_ONLY = "The verdict covers the imaged area only."

_PAIRS = (("superior", "inferior"), ("medial", "lateral"), ("anterior", "posterior"))
_OPPOSITES = {a: b for pair in (*_PAIRS, ("proximal", "distal")) for a, b in (pair, pair[::-1])}
_MOST_LISTED = 5


def orientation_from(top: str | None, right: str | None) -> dict[str, str]:
    """Labels for the mosaic's edges; anatomical ones imply their opposites."""
    labels = {}
    for edge, across, label in (("top", "bottom", top), ("right", "left", right)):
        if label := (label or "").strip():
            labels[edge] = label
            if opposite := _OPPOSITES.get(label.casefold()):
                labels[across] = opposite
    return labels


def shown_orientation(record: FaceRecord) -> dict[str, str]:
    """No direction is given where the map may be mirrored, or is only a layout."""
    return {} if record.geometry_in_doubt or not record.stitched else record.orientation


def focus_place(record: FaceRecord, focus: Focus, size_xy_um: tuple[float, float]) -> str:
    """Where a focus lies, in words. ``size_xy_um`` is the mosaic's width and height."""
    labels = shown_orientation(record)
    parts = []
    for at_um, size_um, edges, axis in (
        (focus.x_um, size_xy_um[0], ("left", "right"), "x"),
        (focus.y_um, size_xy_um[1], ("top", "bottom"), "y"),
    ):
        offset_mm = (at_um - size_um / 2) / 1000
        toward, away = (labels.get(edge) for edge in (edges[::-1] if offset_mm > 0 else edges))
        if toward or away:
            direction = toward or f"away from {away}"
            parts.append(f"{abs(offset_mm):.1f} mm {direction} of centre")
        else:
            parts.append(f"{axis} = {at_um / 1000:.2f} mm")
    return ", ".join(parts)


def mosaic_size_um(record: FaceRecord, outcome: Outcome) -> tuple[float, float]:
    return outcome.shape_px[1] * record.pixel_size_um, outcome.shape_px[0] * record.pixel_size_um


def summarise_face(face: Face, outcome: Outcome) -> dict[str, Any]:
    record, result, made = face.record, outcome.result, decisions(face)

    def described(focus: Focus) -> dict[str, Any]:
        decision = decision_on(focus, outcome.origin_xy_um, made)
        return {
            **{key: value for key, value in vars(focus).items() if key != "bins_rc"},
            "place": focus_place(record, focus, mosaic_size_um(record, outcome)),
            "review": decision and ("accepted" if decision.accepted else "rejected"),
        }

    earlier, picture = [], None
    with suppress(MarginscopeError):
        recorded = [face.recorded_outcome(i) for i in range(len(face.result_folders()) - 1)]
        last = face.recorded_outcome()
        if last and last.created == outcome.created:
            picture = picture_path(face)
        else:
            recorded.append(last)
        earlier = [{"model": o.model.name, "verdict": o.result.verdict} for o in recorded if o]
    return {
        "name": face.name,
        "tiles": len(face.tile_files()),
        "planned_tiles": len(record.sites),
        "verdict": result.verdict,
        "reasons": [*result.reasons, *([] if record.stitched else [UNSTITCHED])],
        "positive_fraction": result.positive_fraction,
        "assessed_fraction": result.assessed_fraction,
        "assessed_mm2": result.assessed_mm2,
        "unseen_mm2": dict(result.unseen_mm2),
        "foci": [described(focus) for focus in result.foci],
        "smaller_clusters": [described(focus) for focus in result.smaller_clusters],
        "least_focus_um": result.least_focus_um,
        "rule_tested_on": result.rule_tested_on,
        "model": outcome.model.name,
        "pixel_size_um": record.pixel_size_um,
        "stitched": record.stitched,
        "edge_is_meant": record.edge_is_meant,
        "damaged_tiles": list(outcome.damaged),
        "earlier_results": earlier,
        "picture": picture,
    }


def summarise_case(case: Case, progress: Progress = no_progress) -> dict[str, Any]:
    faces = [summarise_face(face, current_outcome(face, progress)) for face in case.faces]
    return {"case": case.path, "case_id": case.case_id, "simulated": case.simulated, "faces": faces}


def summary_text(summary: dict[str, Any]) -> str:
    stamps = "SIMULATED DATA. " * summary["simulated"] + "For research use only."
    name = " ".join(filter(None, [summary["case_id"], f"({summary['case']})"]))
    lines = [f"Case {name}", stamps]
    for face in summary["faces"]:
        lines += ["", f"{face['name']}: {face['verdict']}"]
        lines += [f"  {line}" for line in _face_lines(face)]
    if not summary["faces"]:
        lines.append("No face has been scanned.")
    return "\n".join(lines)


def _face_lines(face: dict[str, Any]) -> list[str]:
    lines = [
        *face["reasons"],
        f"{face['tiles']} tile{'s' * (face['tiles'] != 1)}; "
        f"{face['assessed_mm2']:.1f} mm² assessed, "
        f"{share_text(face['assessed_fraction'])} of the tissue; "
        f"{face['positive_fraction']:.1%} of that flagged by the model {face['model']!r}.",
    ]
    if face["edge_is_meant"]:
        lines.append(IMAGED_AREA_ONLY)
    kind, listed = "Focus", face["foci"]
    if face["verdict"] == "no-focus-found":
        lines.append(face["rule_tested_on"])
        kind, listed = "Smaller cluster", face["smaller_clusters"]
    for rank, focus in enumerate(listed[:_MOST_LISTED], start=1):
        review = f" ({focus['review']} on review)" if focus["review"] else ""
        lines.append(
            f"{kind} {rank}: {length_text(focus['diameter_um'])} across, "
            f"score {focus['score']:.2f}, at {focus['place']}{review}"
        )
    if len(listed) > _MOST_LISTED:
        lines.append(f"... and {len(listed) - _MOST_LISTED} more.")
    if face["damaged_tiles"]:
        lines.append(f"Damaged: {', '.join(face['damaged_tiles'])}")
    lines += [f"Earlier result: {r['verdict']} by {r['model']!r}" for r in face["earlier_results"]]
    return [*lines, *([f"Picture: {face['picture']}"] if face["picture"] else [])]
