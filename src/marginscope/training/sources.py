"""Find the labelled data that a user names: folders of classes, and cases with regions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from marginscope.cases.case import is_case
from marginscope.errors import InputError
from marginscope.files.listing import files_in, natural_order
from marginscope.images.planes import SUFFIXES
from marginscope.training.labelling import Classes
from marginscope.training.sheet import specimens_of

_RED_ENDING = "_red"


@dataclass(frozen=True)
class Source:
    """An image of a section, or a case."""

    path: Path
    name: str
    specimen: str
    tissue: str | None
    """The class of all of it, or None for a case that its regions label."""
    red: Path | None = None


def find_sources(
    inputs: Sequence[Path],
    classes: Classes,
    sheet: Path | None = None,
    specimen_column: str | None = None,
) -> list[Source]:
    """Each input is a case, a folder of cases, or a folder with one folder a class.

    A folder within a class's folder is one specimen, unless the ``sheet`` says otherwise.
    """
    if specimen_column and not sheet:
        raise InputError("--specimen-column names a column of a sheet. Give --sheet as well.")
    found = {s.path.resolve(): s for path in inputs for s in _labelled(path, classes)}
    # Without a sheet, a source of its own goes by its name, if no other has that name.
    names = Counter(source.name for source in found.values())
    sources = [
        replace(s, specimen=s.name) if s.specimen == str(s.path) and names[s.name] == 1 else s
        for s in found.values()
    ]
    if sheet is None:
        return sources
    specimens = specimens_of([source.path for source in sources], sheet, specimen_column)
    return [replace(s, specimen=name) for s, name in zip(sources, specimens, strict=True)]


def negative_sources(inputs: Sequence[Path], labelled: Sequence[Source]) -> list[Source]:
    """Cases and images without tumour, or folders of them, less any that are ``labelled`` too."""
    sources = []
    for path in inputs:
        whole = path.is_file() or is_case(path)
        found = [Source(path, path.name, str(path), "")] if whole else list(_class(path, ""))
        if not found:
            raise InputError(f"{path} holds no case, TIFF or PNG. Check the path.")
        sources += found
    unique = {source.path.resolve(): source for source in sources}
    known = {source.path.resolve() for source in labelled}
    return [source for path, source in unique.items() if path not in known]


def require_both_classes(sources: Sequence[Source], classes: Classes) -> None:
    """Refuse early what is plainly one class. Regions are only known once cases are read."""
    tissues = sorted({source.tissue for source in sources if source.tissue is not None})
    if any(source.tissue is None for source in sources):
        return
    if not any(map(classes.is_positive, tissues)):
        raise InputError(
            f"There is only one class, since no folder named {classes.positive or 'tumour'!r} "
            f"holds images. Found: {', '.join(tissues)}. Add it, or name it with --positive."
        )
    if all(map(classes.is_positive, tissues)):
        raise InputError(
            f"There is only one class, {tissues[0]!r}. Add a folder of normal sections beside it."
        )


def _labelled(path: Path, classes: Classes) -> list[Source]:
    if is_case(path):
        return [Source(path, path.absolute().name, str(path), None)]
    sources: list[Source] = []
    for folder in _folders_in(path):
        if is_case(folder):
            sources.append(Source(folder, folder.name, str(folder), None))
        elif not classes.is_skipped(folder.name):
            sources += _class(folder, folder.name)
    if not sources:
        raise InputError(
            f"{path} holds no class folders with TIFF or PNG sections, and no case. Put sections "
            "in one folder a class, such as tumour and muscle, and name the folder above those."
        )
    return sources


def _class(folder: Path, tissue: str) -> Iterator[Source]:
    for inner in _folders_in(folder):
        name = f"{folder.name}/{inner.name}"
        if is_case(inner):
            yield Source(inner, name, str(inner), tissue)
        else:
            yield from (replace(s, specimen=inner.name) for s in _images(inner, name, tissue))
    yield from _images(folder, folder.name, tissue)


def _images(folder: Path, prefix: str, tissue: str) -> Iterator[Source]:
    """``a_red.tif`` beside ``a.tif`` is its second channel, not another section."""
    files = files_in(folder, SUFFIXES)
    by_stem = {_stem(path): path for path in files}
    for path in files:
        stem = _stem(path)
        if not (stem.endswith(_RED_ENDING) and stem.removesuffix(_RED_ENDING) in by_stem):
            red = by_stem.get(stem + _RED_ENDING)
            yield Source(path, f"{prefix}/{path.name}", str(path), tissue, red)


def _stem(path: Path) -> str:
    return path.stem.casefold().removesuffix(".ome")


def _folders_in(path: Path) -> list[Path]:
    if not path.is_dir():
        raise InputError(
            f"{path} is not a folder. Name a case, or a folder with one folder a class."
        )
    hidden = (".", "__MACOSX")
    return natural_order(p for p in path.iterdir() if p.is_dir() and not p.name.startswith(hidden))
