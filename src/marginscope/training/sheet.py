"""The sheet that says which specimen each image came from."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from marginscope.errors import InputError
from marginscope.files.tables import read_table

_IMAGE_COLUMNS = ("image", "file", "filename", "path", "name")
_SPECIMEN_COLUMNS = ("specimen", "specimen_id", "patient", "patient_id", "mouse", "animal", "slide")
_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".ome")


def specimens_of(paths: Sequence[Path], sheet: Path, column: str | None = None) -> list[str]:
    """Each path's specimen. The sheet may name a file with or without its folders and suffix."""
    table = read_table(sheet)
    specimens = table.texts(*([column] if column else _SPECIMEN_COLUMNS))
    rows = defaultdict(list)
    spelling: dict[str, str] = {}
    for image, specimen in zip(table.texts(*_IMAGE_COLUMNS), specimens, strict=True):
        if image and specimen:
            parts = _parts(image)
            # "M1" and "m1" are one mouse; kept apart, they would be split across folds.
            rows[parts[0]].append((parts, spelling.setdefault(_plain(specimen), specimen)))
    return [_match(path, rows[_parts(path.name)[0]], sheet) for path in paths]


def _match(path: Path, rows: Sequence[tuple[list[str], str]], sheet: Path) -> str:
    """Of the rows with the file's name, those that share the most folders with it decide."""
    own = _parts(str(path.absolute()))
    depths = [_shared(own, parts) for parts, _ in rows]
    best = {specimen for (_, specimen), n in zip(rows, depths, strict=True) if n == max(depths)}
    if not best:
        raise InputError(f"{sheet} gives no specimen for {path.name}. Add a row for it.")
    if len(best) > 1:
        raise InputError(
            f"{sheet} gives {path.name} several specimens: {', '.join(sorted(best))}. "
            f"Write it with its folder, as {path.parent.name}/{path.name}, once."
        )
    return best.pop()


def _shared(own: list[str], other: list[str]) -> int:
    same = [a == b for a, b in zip(own, other, strict=False)]
    return [*same, False].index(False)


def _parts(text: str) -> list[str]:
    """The name without its suffix, then its folders from the innermost out."""
    name, *folders = _plain(text).replace("\\", "/").rstrip("/").split("/")[::-1]
    for suffix in _SUFFIXES:
        name = name.removesuffix(suffix)
    return [name, *folders]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
