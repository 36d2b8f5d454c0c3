"""The case report as PDF, with no browser needed."""

import io
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image
from reportlab import platypus
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from marginscope import __version__
from marginscope.review.content import VERDICT_COLOURS, VERDICTS, Content, FaceContent, Table
from marginscope.scan.pictures import PROBABILITY_RGB, font_path

_WIDTH = A4[0] - 28 * mm - 12
_TOP = ("VALIGN", (0, 0), (-1, -1), "TOP")
_FLUSH = ("LEFTPADDING", (0, 0), (-1, -1), 0)


def as_pdf(content: Content) -> bytes:
    for name, bold in (("Plain", False), ("Bold", True)):
        pdfmetrics.registerFont(TTFont(name, font_path(bold)))
    stamp = "SIMULATED DATA  ·  " * content.simulated + "FOR RESEARCH USE ONLY"
    ramp = _picture(Image.fromarray(np.tile(PROBABILITY_RGB, (20, 1, 1))), 30 * mm, 3 * mm)
    legend = "Tumour probability, 0 to 1. Blue hatching: not assessed. White outline: a focus."
    story = [
        _text(content.title, 16, "Bold"),
        _text(content.subtitle),
        platypus.Table([[ramp, _text(legend, 7.5)]], (33 * mm, _WIDTH - 33 * mm), style=[_FLUSH]),
        *(platypus.KeepTogether(_face(face)) for face in content.faces),
        *(part for table in content.tables for part in _table(table)),
    ]

    def margins(canvas: Any, document: Any) -> None:
        canvas.setFont("Bold", 8)
        canvas.drawRightString(A4[0] - 16 * mm, A4[1] - 10 * mm, stamp)
        canvas.setFont("Plain", 7)
        footer = f"marginscope {__version__}. Not for diagnosis. Page {document.page}"
        canvas.drawString(16 * mm, 8 * mm, footer)

    buffer = io.BytesIO()
    edges = {f"{side}Margin": 14 * mm for side in ("left", "right", "top", "bottom")}
    document = platypus.SimpleDocTemplate(buffer, pagesize=A4, title="Margin report", **edges)
    document.build(story, onFirstPage=margins, onLaterPages=margins)
    return buffer.getvalue()


def _text(text: str, size: float = 8.5, face: str = "Plain", **style: Any) -> Any:
    look = ParagraphStyle("", fontName=face, fontSize=size, leading=1.35 * size, **style)
    return platypus.Paragraph(escape(text), look)


def _picture(picture: Image.Image, most_width: float, most_height: float) -> Any:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90, subsampling=0)
    zoom = min(most_width / picture.width, most_height / picture.height)
    return platypus.Image(buffer, picture.width * zoom, picture.height * zoom, hAlign="LEFT")


def _face(face: FaceContent) -> list[Any]:
    banner = _text(
        f"{face.name}: {VERDICTS[face.verdict]}",
        12,
        "Bold",
        textColor="white",
        backColor=VERDICT_COLOURS[face.verdict],
        borderPadding=3,
        spaceBefore=12,
        spaceAfter=6,
    )
    left = [_picture(face.map, 72 * mm, 80 * mm)]
    if face.orientation:
        edges = "; ".join(f"{edge}: {label}" for edge, label in face.orientation.items())
        left.append(_text(edges, 7))
    right = [_text(line, spaceAfter=3) for line in (*face.lines, face.coverage)]
    if face.close_ups:
        cells = [
            [_picture(c.picture, 32 * mm, 32 * mm), _text(c.title, 7, "Bold"), _text(c.caption, 7)]
            for c in face.close_ups
        ]
        right.append(platypus.Table([cells], 34.5 * mm, style=[_TOP, _FLUSH], hAlign="LEFT"))
    return [
        banner,
        platypus.Table([[left, right]], (75 * mm, _WIDTH - 75 * mm), style=[_TOP, _FLUSH]),
    ]


def _table(table: Table) -> list[Any]:
    parts = [_text(table.title, 11, "Bold", spaceBefore=12, spaceAfter=3, keepWithNext=True)]
    if table.rows:
        cells = [[_text(value, 8) for value in row] for row in table.rows]
        if table.header:
            cells.insert(0, [_text(name, 8, "Bold") for name in table.header])
        lengths = np.array([[len(value) for value in row] for row in table.rows]).max(axis=0)
        shares = np.clip(lengths, 10, 70) + 3
        rule = ("LINEBELOW", (0, 0), (-1, -1), 0.3, "#c5ccd6")
        parts.append(
            platypus.Table(
                cells,
                list(_WIDTH * shares / shares.sum()),
                style=[_TOP, _FLUSH, rule],
                repeatRows=int(bool(table.header)),
                splitInRow=1,
            )
        )
    return [*parts, _text(table.note, 7.5, spaceBefore=3)]
