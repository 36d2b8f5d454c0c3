"""Pictures of a face's result. Drawn with Pillow, since matplotlib takes a second to load."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.files.writing import write_durably
from marginscope.reports.lengths import length_text, round_length_um, share_text
from marginscope.status import Status

PICTURE_NAME = "picture.png"
UNSEEN_RGB = (86, 180, 233)
FOCUS_RGB = (255, 255, 255)
# Inferno rises steadily in lightness, so it reads the same to colour-blind eyes and in print.
PROBABILITY_RGB = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_INFERNO)[
    0, :, ::-1
]

_PANEL_PX, _MARGIN_PX, _HEADER_PX, _FOOTER_PX = 900, 24, 84, 64
_BACKGROUND_RGB, _TEXT_RGB = (18, 21, 26), (232, 235, 240)
_MOST_NUMBERED_FOCI = 9


@cache
def font_path(bold: bool = False) -> Path:
    """DejaVu, as matplotlib ships it, so that every system shows the same letters."""
    folder = str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf"))
    return Path(folder) / f"DejaVuSans{'-Bold' * bold}.ttf"


def font(size_px: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_path(bold), size_px)


def as_grey(section: NDArray, scale: float | None) -> NDArray[np.uint8]:
    """For the eye: the face's own scale, with a gamma that lets dim fat show."""
    top = scale or float(section.max(initial=0)) or 1.0
    linear = cv2.convertScaleAbs(np.maximum(section, 0), alpha=255 / top)
    return np.asarray(cv2.LUT(linear, (255 * np.linspace(0, 1, 256) ** 0.7).astype(np.uint8)))


def section_picture(outcome: Outcome, longest_px: int = _PANEL_PX) -> Image.Image:
    zoom = longest_px / max(outcome.shape_px)
    size = tuple(max(round(side * zoom), 1) for side in outcome.shape_px[::-1])
    small = cv2.resize(outcome.overview, size, interpolation=cv2.INTER_AREA)
    return Image.fromarray(as_grey(small, outcome.scale)).convert("RGB")


def heat_picture(outcome: Outcome, pixel_size_um: float, section: Image.Image) -> Image.Image:
    """Probability over ``section``, with unseen areas hatched and foci outlined by rank."""
    bins, px_per_um = outcome.map, max(section.size) / max(outcome.shape_px) / pixel_size_um
    rows, columns = (
        np.minimum((np.arange(length) + 0.5) / (px_per_um * bins.bin_um), count - 1).astype(int)
        for length, count in zip(section.size[::-1], bins.status.shape, strict=True)
    )

    def spread(grid: NDArray) -> NDArray:
        return grid.take(rows, axis=0).take(columns, axis=1)

    probability = np.nan_to_num(bins.probability)
    opacity = np.where(bins.status == Status.ASSESSED, 0.45 + 0.45 * probability, 0)
    colours = PROBABILITY_RGB[(probability * 255).astype(np.uint8)]
    layer = np.dstack([colours, (opacity * 255).astype(np.uint8)])
    layer[bins.status > Status.GLASS] = (10, 30, 50, 170)
    layer = spread(layer)
    if (unseen := bins.status > Status.GLASS).any():
        layer[spread(unseen) & hatching(layer.shape[:2])] = (*UNSEEN_RGB, 255)
    in_focus = np.zeros(bins.status.shape, np.uint8)
    for focus in outcome.result.foci:
        in_focus[tuple(np.transpose(focus.bins_rc))] = 1
    inside = spread(in_focus)
    layer[cv2.dilate(inside, np.ones((5, 5), np.uint8)) > inside] = (*FOCUS_RGB, 255)
    picture = Image.alpha_composite(section.convert("RGBA"), Image.fromarray(layer)).convert("RGB")
    draw, numerals = ImageDraw.Draw(picture), font(20, bold=True)
    for rank, focus in enumerate(outcome.result.foci[:_MOST_NUMBERED_FOCI], start=1):
        offset_px = focus.diameter_um * px_per_um * 0.4 + 12
        centre = focus.x_um * px_per_um + offset_px, focus.y_um * px_per_um - offset_px
        x, y = np.clip(centre, 12, np.subtract(picture.size, 12))
        draw.text((x, y), str(rank), FOCUS_RGB, numerals, "mm", stroke_width=3, stroke_fill="black")
    return picture


def hatching(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return np.add.outer(np.arange(shape[0]), np.arange(shape[1])) % 9 < 2


def add_scale_bar(picture: Image.Image, um_per_px: float) -> None:
    length_um = round_length_um(max(picture.width / 4, 1) * um_per_px)
    right, bottom = picture.width - 14, picture.height - 12
    draw = ImageDraw.Draw(picture)
    draw.rectangle((right - length_um / um_per_px, bottom - 5, right, bottom), "white", "black")
    label = length_text(length_um)
    draw.text(
        (right, bottom - 9), label, "white", font(15), "rb", stroke_width=2, stroke_fill="black"
    )


def save_picture(face: Face, outcome: Outcome) -> None:
    """The mosaic beside its heat map, in the folder of the newest result."""
    record, result = face.record, outcome.result
    section = section_picture(outcome)
    panels = section, heat_picture(outcome, record.pixel_size_um, section)
    side_by_side = section.width <= 1.5 * section.height
    step = (section.width + _MARGIN_PX, 0) if side_by_side else (0, section.height + _MARGIN_PX)
    width = max(section.width + step[0], _PANEL_PX) + 2 * _MARGIN_PX
    sheet = Image.new(
        "RGB", (width, section.height + step[1] + _HEADER_PX + _FOOTER_PX), _BACKGROUND_RGB
    )
    for index, panel in enumerate(panels):
        add_scale_bar(panel, max(outcome.shape_px) * record.pixel_size_um / _PANEL_PX)
        sheet.paste(panel, (_MARGIN_PX + index * step[0], _HEADER_PX + index * step[1]))
    draw = ImageDraw.Draw(sheet)
    title = " ".join(f"{face.name[:40]}: {result.verdict}".split())
    draw.text((_MARGIN_PX, 14), title, _TEXT_RGB, font(26, bold=True))
    notes = [
        *(["SIMULATED DATA"] if record.simulated else []),
        "For research use only",
        f"{share_text(result.assessed_fraction)} of tissue assessed",
        f"least focus {length_text(result.least_focus_um)}",
        *([] if record.stitched else ["tiles not stitched"]),
    ]
    draw.text((_MARGIN_PX, 52), "  ·  ".join(notes), _TEXT_RGB, font(15))
    _add_legend(sheet, sheet.height - _FOOTER_PX + 22)
    # OpenCV's default PNG settings are several times as quick as Pillow's quickest.
    _, encoded = cv2.imencode(".png", cv2.cvtColor(np.asarray(sheet), cv2.COLOR_RGB2BGR))
    write_durably(picture_path(face), encoded.data)


def picture_path(face: Face) -> Path:
    return face.result_folders()[-1] / PICTURE_NAME


def _add_legend(sheet: Image.Image, top: int) -> None:
    draw, text = ImageDraw.Draw(sheet), font(15)
    draw.text((_MARGIN_PX, top), "Tumour probability  0", _TEXT_RGB, text)
    sheet.paste(Image.fromarray(np.tile(PROBABILITY_RGB, (18, 1, 1))), (196, top))
    draw.text((458, top), "1", _TEXT_RGB, text)
    sheet.paste(UNSEEN_RGB, (510, top), Image.fromarray(hatching((18, 36))))
    draw.text((554, top), "Not assessed", _TEXT_RGB, text)
    draw.rectangle((690, top, 724, top + 17), outline=FOCUS_RGB, width=2)
    draw.text((734, top), "Focus", _TEXT_RGB, text)
