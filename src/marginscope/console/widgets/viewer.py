"""The picture: pan, zoom, and the mouse's tools."""

import math
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QEasingCurve, QEvent, QPointF, QRectF, Qt, QVariantAnimation
from qtpy.QtGui import QColor, QKeyEvent, QPainter

from marginscope.console.boxes import XY, Box
from marginscope.console.controller import Console
from marginscope.console.drawing import Outline
from marginscope.console.face_view import Finding
from marginscope.console.palette import BLUE, CANVAS, GREEN, QUIET, TEXT, YELLOW, region_colour
from marginscope.console.pictures import COARSEST_OUTLINES
from marginscope.console.widgets import painting
from marginscope.console.widgets.painting import Lens
from marginscope.reports.lengths import length_text

Tool = Literal["pan", "move", "area", "ruler", "region", "retake"]

_DRAGGING_TOOLS = ("area", "ruler", "region")
_GLIDE_MS = 260
_ZOOM_A_NOTCH = 1.4
_CLOSE_UP_UM = 900.0
_NARROWEST, _WIDEST = 40.0, 2e6
_MOST_NUMBERED = 30


class _Mouse(pg.ViewBox):
    """Keeps pyqtgraph's panning, and hands all else to the viewer."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self._viewer = viewer
        self.disableAutoRange()

    def _xy(self, position: QPointF) -> XY:
        point = self.mapToView(position)
        return point.x(), point.y()

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        event.accept()
        if event.button() == Qt.MouseButton.LeftButton and self._viewer.tool in _DRAGGING_TOOLS:
            start = self._xy(event.buttonDownPos()) if event.isStart() else None
            self._viewer.dragged(start, self._xy(event.pos()), event.isFinish())
        else:
            self._viewer.hold_view()
            x, y = np.subtract(self._xy(event.lastPos()), self._xy(event.pos()))
            self.translateBy(x=x, y=y)

    def mouseClickEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            event.accept()
            self._viewer.clicked(self._xy(event.pos()))

    def wheelEvent(self, event: Any, axis: int | None = None) -> None:
        event.accept()
        self._viewer.zoom(_ZOOM_A_NOTCH ** (event.delta() / 120), self._xy(event.pos()))


class Viewer(pg.GraphicsView):
    """Until the operator pans or zooms, it keeps the whole subject in view."""

    def __init__(self, console: Console) -> None:
        super().__init__(background=None)
        self.tool: Tool = "pan"
        self.opacity = 0.7
        self.region_label = "Tumor"
        self.chosen_outline: Outline | None = None
        self.hover_text = ""
        self._console = console
        self._subject: object = None
        self._fitted: Box | None = None
        self._field: Box | None = None
        self._following = True
        self._stroke: list[XY] = []
        self._hover: QPointF | None = None
        self._mouse = _Mouse(self)
        self._mouse.sigRangeChanged.connect(self.redraw)
        self._glide = QVariantAnimation(self, duration=_GLIDE_MS, startValue=0.0, endValue=1.0)
        self._glide.setEasingCurve(QEasingCurve.Type.OutCubic)
        self._glide.valueChanged.connect(self._glided)
        self._path = (self.view, self.view)
        self.setCentralItem(self._mouse)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self.scene().sigMouseMoved.connect(self._hovered)
        self.setAccessibleName("Viewer")

    @property
    def view(self) -> Box:
        (left, right), (top, bottom) = self._mouse.viewRange()
        return Box(left, top, right - left, bottom - top)

    @property
    def lens(self) -> Lens:
        return Lens(self.view, QRectF(self.viewport().rect()))

    @property
    def gliding(self) -> bool:
        return self._glide.state() == self._glide.State.Running

    @property
    def ruler_text(self) -> str:
        length = math.dist(self._stroke[0], self._stroke[-1]) if self._stroke else 0
        return length_text(length) if self._console.review.in_um else f"{length:.0f} px"

    def set_tool(self, tool: Tool) -> None:
        self.tool, self._stroke = tool, []
        shapes = Qt.CursorShape
        self.viewport().setCursor(shapes.ArrowCursor if tool == "pan" else shapes.CrossCursor)
        self._console.desk.changed.set()

    def set_opacity(self, opacity: float) -> None:
        self.opacity = opacity
        self.redraw()

    def redraw(self) -> None:
        self.viewport().update()

    def refresh(self) -> None:
        review = self._console.review
        if review.subject != self._subject:
            self._subject, self._stroke, self._fitted = review.subject, [], None
            self._following = True
        whole = self._whole()
        if self._following and whole and whole != self._fitted and not self._stroke:
            self._fitted = whole
            self._glide.stop()
            self._set_view(whole)
        # A jog must not carry the live picture off the screen.
        field, instrument = self._console.stage_field, self._console.instrument
        jogged = field != self._field and instrument is not None and instrument.previewing
        if field and jogged and not self.view.holds(field.centre_xy):
            self.glide_to(Box.around(field.centre_xy, self.view[2:]))
        self._field = field
        self.redraw()

    def fit(self) -> None:
        if whole := self._whole():
            self.glide_to(whole)
            self._following, self._fitted = True, whole

    def show_finding(self, finding: Finding) -> None:
        self._console.review.select(finding)
        side_um = max(_CLOSE_UP_UM, 1.8 * max(finding.box[2:]))
        self.glide_to(Box.around(finding.box.centre_xy, (side_um, side_um)))

    def zoom(self, factor: float, about: XY | None = None) -> None:
        """Notches add up: each starts from where the last was heading."""
        view = self.view
        width = min(
            max((self._path[1] if self.gliding else view).width / factor, _NARROWEST), _WIDEST
        )
        (x, y), share = about or view.centre_xy, width / view.width
        self.glide_to(
            Box(x + (view.x - x) * share, y + (view.y - y) * share, width, view.height * share)
        )

    def glide_to(self, box: Box) -> None:
        self.hold_view()
        view = self.view
        share = max(box.width / view.width, box.height / view.height)
        self._path = view, Box.around(box.centre_xy, (view.width * share, view.height * share))
        self._glide.start()

    def hold_view(self) -> None:
        self._following = False
        self._glide.stop()

    def clicked(self, xy: XY) -> None:
        console = self._console
        if self.tool == "move":
            self.hold_view()
            console.go_to(xy)
        elif self.tool == "retake":
            self.set_tool("pan")
            console.retake_at(xy)
        elif self.tool == "pan" and (appraisal := console.review.appraisal):
            console.review.select(appraisal.finding_at(xy, 12 * self.lens.pixel))

    def dragged(self, start: XY | None, xy: XY, finished: bool) -> None:
        self._stroke = [start, xy] if start else [*self._stroke, xy]
        if finished and self.tool == "area":
            self._console.set_area(Box.between(self._stroke[0], xy))
            self.set_tool("pan")
        elif finished and self.tool == "region":
            self._console.review.add_region(self.region_label, self._stroke)
            self._stroke = []
        self.redraw()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Left to the window, which jogs the stage."""
        event.ignore()

    def leaveEvent(self, event: QEvent) -> None:
        self._hover = None
        self.redraw()
        super().leaveEvent(event)

    def drawBackground(self, painter: QPainter, rect: Any) -> None:
        """All is drawn here, in screen pixels, so its cost depends on the screen alone."""
        lens, console = self.lens, self._console
        review, instrument, field = console.review, console.instrument, console.stage_field
        painter.save()
        painter.resetTransform()
        painter.fillRect(lens.screen, QColor(CANVAS))
        blocks = review.pyramid.blocks(lens.view, lens.pixel / self.devicePixelRatioF())
        painting.draw_blocks(painter, lens, blocks)
        if appraisal := review.appraisal:
            painting.draw_overlay(painter, lens, appraisal.overlay, self.opacity)
        for box, picture in instrument.trail.items() if instrument and console.area else ():
            painting.draw_grey(painter, lens, picture, box)
        if instrument and field and (preview := instrument.preview):
            painting.draw_preview(painter, lens, preview)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = self.font()
        font.setPixelSize(12)
        painter.setFont(font)
        if area := console.area:
            size = "Scan area {:g} × {:g} mm".format(*console.setup.size_mm)
            painting.draw_frame(painter, lens, area, QUIET, size, dashed=True)
        if field:
            painting.draw_frame(painter, lens, field, GREEN, "Stage")
        self._draw_marks(painter, lens)
        self._draw_stroke(painter, lens)
        self._draw_keys(painter, lens)
        painter.restore()

    def _draw_marks(self, painter: QPainter, lens: Lens) -> None:
        review = self._console.review
        if drawing := review.drawing:
            for outline in drawing.outlines:
                painting.draw_outline(painter, lens, outline, outline is self.chosen_outline)
        if appraisal := review.appraisal:
            selected = review.selected
            for finding in appraisal.foci:
                if finding is not selected:
                    text = str(finding.rank) if finding.rank <= _MOST_NUMBERED else ""
                    painting.draw_finding(painter, lens, finding, text, bold=False)
            if selected:
                painting.draw_finding(painter, lens, selected, selected.name, bold=True)

    def _draw_stroke(self, painter: QPainter, lens: Lens) -> None:
        if not (stroke := self._stroke):
            return
        if self.tool == "ruler":
            painting.draw_ruler(painter, lens, stroke[0], stroke[-1], self.ruler_text)
        elif self.tool == "area":
            box = Box.between(stroke[0], stroke[-1])
            size = f"{box.width / 1000:.1f} × {box.height / 1000:.1f} mm"
            painting.draw_frame(painter, lens, box, TEXT, size, dashed=True)
        else:
            painter.setPen(painting.pen(region_colour(self.region_label), 2))
            painter.drawPolyline(lens.line(np.array(stroke)))

    def _draw_keys(self, painter: QPainter, lens: Lens) -> None:
        review, self.hover_text = self._console.review, ""
        if self._whole() is None:
            return
        painting.draw_orientation(painter, lens, self._console.orientation)
        painting.draw_scale_bar(painter, lens, review.in_um)
        if (appraisal := review.appraisal) is None or (view := review.view) is None:
            return
        painting.draw_legend(painter, lens, appraisal.overlay.threshold)
        reduction = lens.pixel / self.devicePixelRatioF() / view.mosaic.pixel_size_um
        if review.layer == "nuclei" and reduction > COARSEST_OUTLINES * math.sqrt(2):
            painting.draw_tag(
                painter, lens, QPointF(), "Zoom in to see the nuclei's outlines", YELLOW
            )
        elif review.layer == "he":
            painting.draw_tag(painter, lens, QPointF(), "Virtual H&E: the eosin is synthetic")
        if (at := self._hover) is not None:
            xy = lens.view.x + at.x() * lens.pixel, lens.view.y + at.y() * lens.pixel
            if appraisal.overlay.box.holds(xy):
                self.hover_text = appraisal.overlay.describe(xy)
                ink = BLUE if appraisal.overlay.status_at(xy).unseen else TEXT
                painting.draw_tag(painter, lens, at + QPointF(0, 34), self.hover_text, ink)

    def _whole(self) -> Box | None:
        """The subject with room around it for the labels, and for drawing a larger area."""
        console = self._console
        box, room = console.review.extent, 1.12
        if box is None and (area := console.area) and (field := console.stage_field):
            box, room = area.joined(field), 1.3
        return box and Box.around(box.centre_xy, (box.width * room, box.height * room))

    def _hovered(self, position: QPointF) -> None:
        self._hover = position
        self.redraw()

    def _glided(self, share: float) -> None:
        start, end = self._path
        self._set_view(Box(*(a + (b - a) * share for a, b in zip(start, end, strict=True))))

    def _set_view(self, box: Box) -> None:
        self._mouse.setRange(QRectF(*box), padding=0)
