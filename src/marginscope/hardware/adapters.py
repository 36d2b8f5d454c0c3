"""Find the Micro-Manager installation that a configuration needs, or say why there is none."""

from collections.abc import Collection
from pathlib import Path

from marginscope.hardware.micromanager import (
    DEVICE_INTERFACE,
    discover_mm,
    get_device_interface_version,
)

_REMEDY = (
    f"Install a Micro-Manager with device interface {DEVICE_INTERFACE} (`mmcore install` does) "
    "and give its folder as mm_path in the rig file."
)


def adapter_folder(
    libraries: Collection[str], mm_path: Path | None
) -> tuple[Path | None, list[str]]:
    """The folder that serves these adapters best, and what is still wrong with it.

    pymmcore-plus takes the first folder that it finds, so test adapters would hide a real
    installation, and its load errors do not name a mismatch of versions.
    """
    if mm_path is not None and not mm_path.is_dir():
        return None, [f"mm_path, {mm_path}, is not a folder. {_REMEDY}"]
    folders = [mm_path] if mm_path else [found.path for found in discover_mm()]
    if not folders:
        names = ", ".join(sorted(libraries))
        return None, [f"No Micro-Manager was found to supply the adapter {names}. {_REMEDY}"]
    folder = max(
        folders,
        key=lambda f: (len(_files(f).keys() & set(libraries)), -len(_problems(f, libraries))),
    )
    return folder, _problems(folder, libraries)


def _files(folder: Path) -> dict[str, Path]:
    files = folder.glob("*mmgr_dal_*")
    return {
        file.name.partition("mmgr_dal_")[2].partition(".")[0]: file
        for file in files
        if file.suffix in ("", ".dll", ".0", ".so", ".dylib")
    }


def _problems(folder: Path, libraries: Collection[str]) -> list[str]:
    files = _files(folder)
    problems = []
    if missing := sorted(set(libraries) - files.keys()):
        problems.append(f"{folder} has no adapter named {', '.join(missing)}. {_REMEDY}")
    others: dict[int, list[str]] = {}
    for library in sorted(files.keys() & set(libraries)):
        try:
            version = get_device_interface_version(files[library])
        except (OSError, RuntimeError) as error:
            problems.append(
                f"The adapter {library} cannot be opened ({error}). Install its maker's driver."
            )
        else:
            if version != DEVICE_INTERFACE:
                others.setdefault(version, []).append(library)
    return problems + [
        f"The adapter {', '.join(names)} in {folder} has device interface version {version}, "
        f"but this pymmcore needs version {DEVICE_INTERFACE}. {_REMEDY}"
        for version, names in others.items()
    ]
