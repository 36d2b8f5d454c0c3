"""Turn the files and folders that a user names into an ordered list of files."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from natsort import natsorted, ns

from marginscope.errors import InputError


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files with one of the lower-case ``suffixes``, in natural order, less hidden ones."""
    found = (
        path
        for path in folder.iterdir()
        if path.name.lower().endswith(tuple(suffixes))
        and not path.name.startswith(".")
        and path.is_file()
    )
    return natural_order(found)


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sort so that ``tile2`` comes before ``tile10``."""
    return natsorted(paths, alg=ns.PATH | ns.IGNORECASE)


def expand(inputs: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Replace each folder by its matching files. Files named outright are always kept."""
    files: list[Path] = []
    for path in inputs:
        if path.is_dir():
            found = files_in(path, suffixes)
            if not found:
                kinds = ", ".join(sorted(suffixes))
                raise InputError(f"{path} holds no {kinds} file. Name the folder that does.")
            files += found
        elif path.exists():
            files.append(path)
        else:
            raise InputError(f"{path} does not exist. Check the path.")
    return files


def safe_name(text: str) -> str:
    """A file name, legal on every system, that resembles what the user typed."""
    name = re.sub(r"[^\w\-. ]", "_", text)[:60].strip(". ") or "_"
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    return f"_{name}" if reserved else name


def numbered(folder: Path) -> list[Path]:
    """The entries named by a number alone, in order. A file manager's "01 - Copy" is not one."""
    return natural_order(path for path in folder.glob("*") if path.name.isdecimal())


def next_numbered(folder: Path, digits: int) -> Path:
    last = max((int(path.name) for path in numbered(folder)), default=0)
    return folder / f"{last + 1:0{digits}d}"
