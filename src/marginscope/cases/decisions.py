"""A reviewer's decisions on foci. They stand beside the verdict and never change it."""

from datetime import datetime

from marginscope.cases.face import Face
from marginscope.cases.records import Frozen
from marginscope.scoring.foci import Focus


class Decision(Frozen):
    time: datetime
    accepted: bool
    comment: str
    face_xy_um: tuple[float, float]
    """In the face's axes, which stay put when the mosaic grows or is scored again."""
    diameter_um: float


def record_decision(
    face: Face, focus: Focus, origin_xy_um: tuple[float, float], accepted: bool, comment: str = ""
) -> None:
    """``origin_xy_um`` is that of the mosaic in which ``focus`` was found."""
    face.log(
        "decision",
        accepted=accepted,
        comment=comment,
        face_xy_um=(origin_xy_um[0] + focus.x_um, origin_xy_um[1] + focus.y_um),
        diameter_um=focus.diameter_um,
    )


def decisions(face: Face) -> list[Decision]:
    """Oldest first."""
    return [Decision.model_validate(event) for event in face.events("decision")]


def decision_on(
    focus: Focus, origin_xy_um: tuple[float, float], made: list[Decision]
) -> Decision | None:
    """The newest decision on this focus. One that has since grown much is undecided again."""
    for decision in reversed(made):
        x_um = decision.face_xy_um[0] - origin_xy_um[0] - focus.x_um
        y_um = decision.face_xy_um[1] - origin_xy_um[1] - focus.y_um
        near = abs(complex(x_um, y_um)) <= min(focus.diameter_um, decision.diameter_um) / 3
        if near and focus.diameter_um <= 1.25 * decision.diameter_um:
            return decision
    return None
