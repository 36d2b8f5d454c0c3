"""One row a case, for a table of many."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marginscope.cases.case import is_case, open_case
from marginscope.files.listing import natural_order
from marginscope.files.tables import write_records
from marginscope.progress import Progress
from marginscope.scan.replay import current_outcome, score_stored
from marginscope.scoring.model import Model

_WORST_FIRST = ("suspicious", "incomplete", "no-focus-found")


def find_cases(paths: Sequence[Path]) -> list[Path]:
    """A path that neither is nor holds a case is kept, so that it is reported."""
    return [
        case for path in paths for case in natural_order(filter(is_case, path.glob("*"))) or [path]
    ]


def case_row(
    path: Path, folder: Path | None, progress: Progress, model: Model | None
) -> dict[str, Any]:
    """The case's verdict is that of its worst face."""
    case = open_case(path)
    faces: list[dict[str, Any]] = []
    for face in case.faces:
        outcome = score_stored(face, model, progress) if model else current_outcome(face, progress)
        result = outcome.result
        faces.append(
            {
                "name": face.name,
                "verdict": result.verdict,
                "foci": len(result.foci),
                "largest_focus_um": max((focus.diameter_um for focus in result.foci), default=None),
                "assessed_mm2": result.assessed_mm2,
                "assessed_fraction": result.assessed_fraction,
                "positive_fraction": result.positive_fraction,
            }
        )
    if folder:
        write_records(folder / "faces.csv", faces)
    assessed_mm2 = sum(face["assessed_mm2"] for face in faces)
    positive_mm2 = sum(face["assessed_mm2"] * face["positive_fraction"] for face in faces)
    return {
        "simulated": case.simulated,
        "verdict": min((f["verdict"] for f in faces), key=_WORST_FIRST.index, default="incomplete"),
        "foci": sum(face["foci"] for face in faces),
        "assessed_mm2": assessed_mm2,
        "positive_fraction": positive_mm2 / assessed_mm2 if assessed_mm2 else None,
        "faces": faces,
    }
