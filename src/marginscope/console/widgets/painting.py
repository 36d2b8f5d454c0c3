"""Draw the picture and everything over it, in screen pixels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QBrush, QColor, QImage, QPainter, QPen, QPolygonF

from marginscope.console.boxes import XY, Box
from marginscope.console.drawing import Outline
from marginscope.console.face_view import Finding
from marginscope.console.overlay import Overlay, probability_colours
from marginscope.console.palette import CANVAS, LINE, QUIET, TEXT, YELLOW, region_colour
from marginscope.console.preview import Preview
from marginscope.console.pyramid import Block
from marginscope.reports.lengths import length_text, round_length_um
from marginscope.scan.pictures import UNSEEN_RGB, hatching

Format = QImage.Format
_CENTRED = Qt.AlignmentFlag.AlignCenter
_PLATE = QColor(13, 17, 23, 215)
_MARGIN = 10
_HATCH_PERIOD_PX = 9
_FADES_FROM_BIN_PX = 12


@dataclass(frozen=True)
class Lens:
    """From the viewer's plane to the screen."""

    view: Box
    screen: QRectF

    @property
    def pixel(self) -> float:
        """The length in the plane of one screen pixel."""
        return self.view.width / self.screen.width()

    def point(self, xy: XY) -> QPointF:
        return QPointF((xy[0] - self.view.x) / self.pixel, (xy[1] - self.view.y) / self.pixel)

    def rect(self, box: Box) -> QRectF:
        return QRectF(self.point(box[:2]), self.point((box.x + box.width, box.y + box.height)))

    def line(self, points_xy: NDArray[np.float64]) -> QPolygonF:
        polygon: QPolygonF = pg.functions.create_qpolygonf(len(points_xy))
        pg.functions.ndarray_from_qpolygonf(polygon)[:] = (points_xy - self.view[:2]) / self.pixel
        return polygon


def pen(colour: str | QColor, width: float = 1.0, *, dashed: bool = False) -> QPen:
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    return QPen(QColor(colour), width, style)


def _image(pixels: NDArray[np.uint8], kind: QImage.Format) -> QImage:
    """Shares the array's memory."""
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], kind)


def draw_blocks(painter: QPainter, lens: Lens, blocks: Sequence[Block]) -> None:
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    for block in blocks:
        _draw_visible(painter, lens, block.box, _image(block.pixels, Format.Format_RGB32))


def draw_grey(painter: QPainter, lens: Lens, picture: NDArray[np.uint8], box: Box) -> None:
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    _draw_visible(painter, lens, box, _image(picture, Format.Format_Grayscale8))


def draw_preview(painter: QPainter, lens: Lens, preview: Preview) -> None:
    field = preview.field
    sharp = [one for one in preview.pictures if one.shape[1] >= lens.rect(field).width()]
    draw_grey(painter, lens, sharp[-1] if sharp else preview.pictures[0], field)
    if preview.saturated is not None:
        marks = _image(preview.saturated, Format.Format_Indexed8)
        marks.setColorTable([0] * 255 + [QColor(YELLOW).rgba()])
        _draw_visible(painter, lens, field, marks)


def draw_overlay(painter: QPainter, lens: Lens, overlay: Overlay, opacity: float) -> None:
    """The hatching ignores ``opacity``: unseen tissue must never look like clear tissue."""
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
    if opacity:
        # Close up, the nuclei are what is being judged, and the colour must not hide them.
        bin_px = overlay.scores.bin_um / lens.pixel
        painter.setOpacity(opacity * min(max(_FADES_FROM_BIN_PX / bin_px, 0.3), 1))
        _draw_visible(painter, lens, overlay.box, _image(overlay.colours, Format.Format_RGBA8888))
        painter.setOpacity(1)
    if overlay.unseen_box is None:
        return
    part = lens.rect(overlay.unseen_box).intersected(lens.screen).toAlignedRect()
    if part.isEmpty():
        return
    layer = QImage(part.size(), Format.Format_ARGB32_Premultiplied)
    layer.fill(0)
    with QPainter(layer) as inner:
        inner.translate(-part.topLeft())
        _draw_visible(inner, lens, overlay.box, _image(overlay.unseen, Format.Format_Alpha8))
        inner.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceIn)
        inner.fillRect(part, _hatch())
    painter.drawImage(part.topLeft(), layer)


def draw_finding(painter: QPainter, lens: Lens, finding: Finding, text: str, bold: bool) -> None:
    """An outline, or from afar a ring that keeps a small focus from being overlooked."""
    rect = lens.rect(finding.box)
    if not rect.intersects(lens.screen):
        return
    colour, ringed = "white" if finding.is_focus or bold else QUIET, rect.width() < 26
    if ringed:
        radius = math.hypot(rect.width(), rect.height()) / 2 + 5
        rect = QRectF(
            rect.center() - QPointF(radius, radius), rect.center() + QPointF(radius, radius)
        )
    painter.setPen(pen(colour, 2.2 if bold else 1.0))
    if ringed:
        painter.drawEllipse(rect)
    else:
        for ring in finding.rings:
            painter.drawPolyline(lens.line(ring))
    if text:
        inks = (CANVAS, QColor("white")) if bold else (colour, _PLATE)
        draw_tag(painter, lens, rect.topRight() + QPointF(8, -8), text, *inks)


def draw_outline(painter: QPainter, lens: Lens, outline: Outline, bold: bool) -> None:
    if not (rect := lens.rect(outline.box)).intersects(lens.screen):
        return
    colour = region_colour(outline.label)
    painter.setPen(pen(colour, 3 if bold else 1.6 if rect.width() > 30 else 1))
    for ring in outline.rings:
        painter.drawPolyline(lens.line(ring))
    if rect.width() > 60:
        draw_tag(painter, lens, QPointF(rect.center().x(), rect.top() - 12), outline.label, colour)


def draw_frame(
    painter: QPainter, lens: Lens, box: Box, colour: str, text: str = "", *, dashed: bool = False
) -> None:
    # Dashing a line that runs far off the screen would take seconds.
    rect = lens.rect(box).intersected(lens.screen.adjusted(-4, -4, 4, 4))
    if not rect.isEmpty():
        painter.setPen(pen(colour, 1.4, dashed=dashed))
        painter.drawRect(rect)
        if text and rect.width() > 56 and rect.bottom() < lens.screen.bottom() - 40:
            draw_tag(painter, lens, QPointF(rect.center().x(), rect.bottom()), text, colour)


def draw_ruler(painter: QPainter, lens: Lens, start: XY, end: XY, text: str) -> None:
    line = QLineF(lens.point(start), lens.point(end))
    for colour, width in (("black", 4), (YELLOW, 1.8)):
        painter.setPen(pen(colour, width))
        painter.drawLine(line)
        painter.drawEllipse(line.p1(), 2, 2)
        painter.drawEllipse(line.p2(), 2, 2)
    draw_tag(painter, lens, line.center() - QPointF(0, 18), text, YELLOW)


def draw_tag(
    painter: QPainter, lens: Lens, at: QPointF, text: str, ink: str = TEXT, plate: QColor = _PLATE
) -> None:
    """Text on a plate centred ``at``, or as near as keeps it on the screen."""
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, 420)
    width, height = painter.fontMetrics().horizontalAdvance(text) + 14, 20
    x = min(max(at.x() - width / 2, 6), lens.screen.width() - width - 6)
    y = min(max(at.y() - height / 2, 6), lens.screen.height() - height - 6)
    _draw_plate(painter, rect := QRectF(round(x), round(y), width, height), plate)
    painter.setPen(QColor(ink))
    painter.drawText(rect, _CENTRED, text)


def draw_orientation(painter: QPainter, lens: Lens, labels: Mapping[str, str]) -> None:
    width, height = lens.screen.width(), lens.screen.height()
    places = {
        "top": (width / 2, 0),
        "bottom": (width / 2, height),
        "left": (0, height / 2),
        "right": (width, height / 2),
    }
    for edge, (x, y) in places.items():
        if edge in labels:
            draw_tag(painter, lens, QPointF(x, y), labels[edge].upper())


def draw_scale_bar(painter: QPainter, lens: Lens, in_um: bool) -> None:
    length = round_length_um(140 * lens.pixel)
    span = length / lens.pixel
    plate = QRectF(0, 0, span + 24, 36)
    plate.moveBottomRight(lens.screen.bottomRight() - QPointF(_MARGIN, _MARGIN))
    _draw_plate(painter, plate)
    painter.fillRect(QRectF(plate.left() + 12, plate.bottom() - 11, span, 3), QColor(TEXT))
    painter.setPen(QColor(TEXT))
    text = length_text(length) if in_um else f"{length:g} px"
    painter.drawText(plate.adjusted(0, 0, 0, -12), _CENTRED, text)


def draw_legend(painter: QPainter, lens: Lens, threshold: float) -> None:
    plate = QRectF(_MARGIN, lens.screen.height() - 84 - _MARGIN, 144, 84)
    _draw_plate(painter, plate)
    bar = QRectF(plate.left() + 10, plate.top() + 25, 124, 9)
    painter.fillRect(bar, QColor(LINE))
    colours = probability_colours(threshold)[None]
    painter.drawImage(bar, _image(np.ascontiguousarray(colours), Format.Format_RGBA8888))
    painter.fillRect(QRectF(bar.left(), plate.top() + 61, 26, 14), _hatch())
    painter.setPen(QColor(TEXT))
    painter.drawText(QPointF(bar.left(), plate.top() + 18), "Tumour probability")
    painter.drawText(QPointF(bar.left() + 33, plate.top() + 72), "Not assessed")
    painter.setPen(QColor(QUIET))
    for share, text in (
        (0.02, "0"),
        (min(max(threshold, 0.2), 0.8), f"{threshold:.2f}"),
        (0.98, "1"),
    ):
        x = bar.left() + share * bar.width()
        painter.drawText(QRectF(x - 20, bar.bottom() + 2, 40, 15), _CENTRED, text)


def _draw_plate(painter: QPainter, rect: QRectF, colour: QColor = _PLATE) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawRoundedRect(rect, 4, 4)
    painter.setBrush(Qt.BrushStyle.NoBrush)


def _draw_visible(painter: QPainter, lens: Lens, box: Box, image: QImage) -> None:
    """Only the pixels on screen are scaled: Qt's fixed-point sampling drifts over huge targets."""
    target = lens.rect(box)
    seen = target.intersected(lens.screen)
    if seen.isEmpty():
        return
    across, down = target.width() / image.width(), target.height() / image.height()
    x, y = (seen.x() - target.x()) / across, (seen.y() - target.y()) / down
    source = (
        QRectF(x, y, seen.width() / across, seen.height() / down).toAlignedRect() & image.rect()
    )
    left, top = target.x() + source.x() * across, target.y() + source.y() * down
    target = QRectF(left, top, source.width() * across, source.height() * down)
    painter.drawImage(target, image, QRectF(source))


@cache
def _hatch() -> QBrush:
    lines = hatching((_HATCH_PERIOD_PX, _HATCH_PERIOD_PX))[..., None]
    texture = np.where(lines, (*UNSEEN_RGB, 135), (*UNSEEN_RGB, 22)).astype(np.uint8)
    return QBrush(_image(texture, Format.Format_RGBA8888).copy())
