"""Folders of example images, one folder a class, and the windows that they give."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from marginscope.errors import InputError
from marginscope.files.listing import files_in, natural_order
from marginscope.files.tables import column_key, read_table
from marginscope.histology.tissue import glass_colour, has_colour
from marginscope.histology.viability.model import CLASSES, view_at
from marginscope.histology.viability.stains import restained
from marginscope.histology.viability.texture import CELL_PX
from marginscope.histology.viability.windows import (
    LEAST_TISSUE,
    PIECE_PX,
    Describer,
    Windows,
    window_starts,
)
from marginscope.images.regions import name_key
from marginscope.images.slides import SLIDE_SUFFIXES, Slide, Window, open_slide

_FOLDER_NAMES = (
    {"viable", "viabletumour", "viabletumor"},
    {"necrotic", "necrosis", "nonviable", "nonviabletumour", "nonviabletumor"},
    {"nontumour", "nontumor", "host"},
)
_MOST_PIECES = 16
_VARIANT_PX = 320


@dataclass(frozen=True)
class Example:
    path: Path
    label: int
    pixel_size_um: float | None
    """What the user gave in place of the file's own value."""

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def open(self) -> Slide:
        return open_slide(self.path, self.pixel_size_um)

    def has_colour(self) -> bool:
        with self.open() as slide:
            return has_colour(slide.fitting(512).read())

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def find_examples(folder: Path, pixel_size_um: float | None = None) -> list[Example]:
    """The images in the folders named for the three classes, however those are spelt."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give one that holds {', '.join(CLASSES)}.")
    examples = [
        Example(path, label, pixel_size_um)
        for label, names in enumerate(_FOLDER_NAMES)
        for inner in natural_order(folder.iterdir())
        if column_key(inner.name) in names and inner.is_dir()
        for path in files_in(inner, SLIDE_SUFFIXES)
    ]
    if not examples:
        raise InputError(
            f"{folder} holds no examples. Put images in folders named {', '.join(CLASSES)}."
        )
    return examples


def groups_of(examples: Sequence[Example], sheet: Path, column: str) -> list[str]:
    """Each example's slide or patient, from a sheet with a ``file`` column."""
    table = read_table(sheet)
    files = map(name_key, table.texts("file", "name", "image"))
    by_file = dict(zip(files, table.texts(column), strict=True))
    groups = []
    for example in examples:
        group = by_file.get(name_key(example.name)) or by_file.get(name_key(example.path.name))
        if not group:
            raise InputError(f"{sheet} gives no {column} for {example.name}. Add it.")
        groups.append(group.casefold())
    return groups


def example_windows(
    example: Example, describer: Describer, variants: int = 0, strength: float = 1.0, seed: int = 0
) -> list[Windows]:
    """The image's own windows, then those of parts of it restained, blurred and rescaled."""
    rng = np.random.default_rng([seed, int(example.digest(), 16)])
    with example.open() as slide:
        view = view_at(slide, describer.pixel_size_um)
        glass_rgb = glass_colour(slide.fitting(512).read())
        pieces = window_starts(view).split(PIECE_PX)
        found = [
            describer.describe_all(
                view, glass_rgb, pieces[:: len(pieces) // (_MOST_PIECES + 1) + 1]
            )
        ]
        alter = partial(restained, glass_rgb=glass_rgb, rng=rng, strength=strength)
        for _ in range(variants):
            view = slide.at(describer.pixel_size_um * np.exp(strength * rng.uniform(-0.3, 0.3)))
            starts = window_starts(view)
            row, column = (
                CELL_PX * int(rng.integers(max(n - _VARIANT_PX, 0) // CELL_PX + 1))
                for n in starts[2:]
            )
            piece = Window(row, column, _VARIANT_PX, _VARIANT_PX).overlap(starts)
            found.append(describer.describe_all(view, glass_rgb, [piece], alter))
    return found


def usable(windows: Windows, describer: Describer) -> Windows:
    """The windows to learn from or to judge. The paper takes all that fit, glass included."""
    if describer.method == "paper":
        return windows[windows.inside >= windows.inside.max() - 1e-6]
    return windows[windows.tissue >= LEAST_TISSUE]
