"""The right panel: the foci and their review, what was not assessed, and drawn regions."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLineEdit, QWidget

from marginscope.console import wording
from marginscope.console.controller import Console
from marginscope.console.drawing import Outline
from marginscope.console.face_view import Finding
from marginscope.console.palette import REGION_COLOURS
from marginscope.console.widgets.controls import (
    ShortenedLabel,
    Table,
    button,
    choice,
    column,
    field,
    heading,
    label,
    number,
    row,
    show_number,
)
from marginscope.console.widgets.viewer import Viewer


class FociPanel(QWidget):
    def __init__(self, console: Console, viewer: Viewer) -> None:
        super().__init__()
        self._console, self._viewer = console, viewer
        self._listed: list[Finding] = []
        self._commented_on: object = None
        review = console.review
        widths = {"#": 36, "Size": 66, "Score": 44, "x, y (mm)": 0, "Review": 68}
        self.table = Table(widths, lambda index: viewer.show_finding(self._listed[index]))
        self.place = label(role="small", wrap=True)
        self.place.setMinimumHeight(30)
        self.place.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.comment = QLineEdit(placeholderText="Comment for the log")
        self.comment.setAccessibleName("Comment")
        self.accept = button("Accept", lambda: self._decide(True), picture="accept")
        self.reject = button("Reject", lambda: self._decide(False), picture="reject")
        self.drive = button("Stage", self._drive, picture="move", tip="Drive the stage here")
        self.threshold = number(0.01, 0.99, "", review.try_threshold, decimals=2)
        self.threshold.setSingleStep(0.05)
        self.threshold.setToolTip("Try another threshold. The recorded verdict stays as it is.")
        self.reset = button("Model's own", lambda: review.try_threshold(None))
        self.unseen = label(role="small", wrap=True)
        self.assurance = label(role="small", wrap=True)
        layout = column(
            heading("Foci"),
            self.table,
            self.place,
            self.comment,
            row(self.accept, self.reject, self.drive),
            field("Threshold", self.threshold, self.reset),
            heading("Not assessed"),
            self.unseen,
            heading("How sure"),
            self.assurance,
        )
        layout.setStretchFactor(self.table, 1)
        self.table.setMinimumHeight(130)
        self.setLayout(layout)

    def refresh(self) -> None:
        console = self._console
        review = console.review
        view, appraisal, selected = review.view, review.appraisal, review.selected
        self.setEnabled(view is not None)
        self._listed = [*appraisal.foci, *appraisal.smaller] if appraisal else []
        current = self._listed.index(selected) if selected in self._listed else None
        dimmed_from = len(appraisal.foci) if appraisal else 0
        self.table.show_rows([self._row(one) for one in self._listed], current, dimmed_from)
        self.place.setText(wording.finding_text(review))
        if review.selection != self._commented_on:
            self._commented_on, decision = review.selection, selected and review.decision(selected)
            self.comment.setText(decision.comment if decision else "")
        for control in (self.comment, self.accept, self.reject):
            control.setEnabled(selected is not None and review.trial_threshold is None)
        self.drive.setEnabled(bool(selected and console.ready and console.stage_field))
        show_number(
            self.threshold, review.trial_threshold or (view.model.threshold if view else 0.5)
        )
        self.reset.setEnabled(review.trial_threshold is not None)
        self.unseen.setText(wording.unseen_text(view) if view else "–")
        self.assurance.setText(wording.assurance(view) if view else "–")

    def _row(self, finding: Finding) -> tuple[str, ...]:
        focus, decision = finding.focus, self._console.review.decision(finding)
        return (
            str(finding.rank) if finding.is_focus else f"s{finding.rank}",
            f"{focus.diameter_um / 1000:.2f} mm",
            f"{focus.score:.2f}",
            f"{focus.x_um / 1000:.1f}, {focus.y_um / 1000:.1f}",
            "" if decision is None else "Accepted" if decision.accepted else "Rejected",
        )

    def _decide(self, accepted: bool) -> None:
        self._console.review.decide(accepted, self.comment.text())

    def _drive(self) -> None:
        if selected := self._console.review.selected:
            self._console.go_to(selected.xy_um)


class RegionsPanel(QWidget):
    """On a face it shows only while its tool is in use."""

    def __init__(self, console: Console, viewer: Viewer, save_as: Callable[[], None]) -> None:
        super().__init__()
        self._console, self._viewer = console, viewer
        self._listed: list[Outline] = []
        self.kind = choice(REGION_COLOURS, self._relabel, typed=True)
        self.table = Table({"Class": 0, "Area": 100}, self._choose)
        self.delete = button("Delete", self._delete, picture="reject")
        self.save = button("Save as…", save_as, picture="folder")
        self.file = ShortenedLabel("small", Qt.TextElideMode.ElideLeft)
        layout = column(
            heading("Regions"),
            label("Choose a class, then drag round a region with the pencil.", "small", wrap=True),
            field("Class", self.kind),
            self.table,
            row(self.delete, self.save),
            field("Saved in", self.file),
        )
        layout.setStretchFactor(self.table, 1)
        self.setLayout(layout)

    def refresh(self) -> None:
        review, chosen = self._console.review, self._viewer.chosen_outline
        drawing = review.drawing
        self.setEnabled(drawing is not None)
        self._listed = drawing.outlines if drawing else []
        current = self._listed.index(chosen) if chosen in self._listed else None
        rows = [(one.label, wording.area_text(one.area, review.in_um)) for one in self._listed]
        self.table.show_rows(rows, current)
        self.delete.setEnabled(current is not None)
        self.file.setText(str(drawing.path) if drawing else "")

    def _relabel(self, text: str) -> None:
        self._viewer.region_label = text

    def _choose(self, index: int) -> None:
        self._viewer.chosen_outline = self._listed[index]
        self._console.desk.changed.set()

    def _delete(self) -> None:
        if outline := self._viewer.chosen_outline:
            self._console.review.remove_region(outline)
