"""Draft a rig file from a .cfg alone. A .cfg gives no device's type, so roles come from names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tomlkit

from marginscope.files.shipped import shipped
from marginscope.files.text import read_text
from marginscope.hardware.configuration import CORE_ROLES, Configuration, Device
from marginscope.hardware.rig import UNFILLED, unfilled_keys

SlmKind = Literal["generic", "dmd", "screen"]

_TEMPLATES = {"generic": "generic_slm.toml", "dmd": "dmd.toml", "screen": "monitor_slm.toml"}
_MIRRORS = r"dmd|mosaic|polygon|mightex|\bdlp|lightcrafter|vialux"
# Matched against a device's name in its adapter, as lower-case words. The first match wins.
_NAMES = {
    "": r"\bhub\b|controller|^com\d|multi camera|pfs|autofocus|\bcrisp\b|trigger scope cam",
    "slm": rf"\bd?slm\b|{_MIRRORS}",
    "xy": r"\bd?xy|x y\b",
    "z": r"\bd?z ?(stage|drive|axis)|\bfocus ?(drive|axis)|piezo|^d? ?stage$|\bpi ?z",
    "shutter": r"shutter|aotf|obis|spectra|laser|\bled\b|lumencor|cobolt|coolled|cool led",
    "objective": r"nose ?piece|objective|turret",
    "camera": r"cam(era)?\b|\bccd\b|cmos",
}
# For adapters that name a device after its model, or after themselves.
_LIBRARIES = {
    "slm": rf"slm|{_MIRRORS}",
    "camera": r"^andor(sdk3)?$|hamamatsu|pvcam|picam|(?<!demo)cam(era)?$|spinnaker|basler|"
    r"pointgrey|tucsen|tucam|ximea|^ids|^tsi$|^zwo|raptor|opencv|alliedvision|aravis|gige",
}


@dataclass(frozen=True)
class Draft:
    text: str
    roles: dict[str, str | None]
    """Each role's device, or None where the .cfg has none or does not say which."""
    candidates: dict[str, list[str]]
    to_fill: list[str]
    notes: list[str]


def draft_rig(configuration: Configuration, out: Path, slm: SlmKind | None = None) -> Draft:
    """The template for that kind of SLM, filled in as far as the configuration allows."""
    candidates = find_candidates(configuration)
    roles = {role: _choice(role, found, configuration) for role, found in candidates.items()}
    slm = slm or _slm_kind(configuration, candidates["slm"])
    document: Any = tomlkit.parse(read_text(shipped("hardware_configs") / _TEMPLATES[slm]))
    document["name"] = configuration.path.stem
    document["config"] = _path_from(out.resolve().parent, configuration.path.resolve())
    notes = [*configuration.problems, *configuration.affine_disagreements()]
    notes += configuration.test_windows()
    for role, label in roles.items():
        if role == "slm" and slm == "screen":
            continue
        if label:
            document["devices"][role] = label
        elif role != "objective":
            document["devices"][role] = UNFILLED
            notes.append(_unfilled_note(role, candidates[role], configuration))
        if others := [other for other in candidates[role] if label and other != label]:
            notes.append(f"{role} is taken to be {label!r}; it could also be {', '.join(others)}.")
    sizes_um = configuration.pixel_sizes_um
    if len(set(sizes_um.values())) == 1:
        document["pixel_size_um"] = next(iter(sizes_um.values()))
    elif sizes_um:
        listed = ", ".join(f"{size_um:g} ({preset})" for preset, size_um in sizes_um.items())
        notes.append(f"pixel_size_um: the presets give {listed}.")
    if slm == "screen" and not candidates["slm"]:
        notes.append("No SLM is among the devices, so the draft drives one as a second monitor.")
    heading = "".join(f"# {_printable(note)}\n" for note in notes)
    text = heading + "\n" * bool(notes) + tomlkit.dumps(document)
    return Draft(text, roles, candidates, unfilled_keys(document.unwrap()), notes)


def find_candidates(configuration: Configuration) -> dict[str, list[str]]:
    """The devices that could play each role."""
    candidates: dict[str, list[str]] = {role: [] for role in (*CORE_ROLES, "objective")}
    for device in configuration.devices:
        if role := _role_of(device, configuration):
            candidates[role].append(device.label)
    return candidates


def _role_of(device: Device, configuration: Configuration) -> str:
    # Split DXYStage and TIZDrive into words, without their maker's initials.
    words = re.sub(r"^TI(?=[A-Z])", "", device.name)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_:\-]", " ", words).lower()
    named = next((role for role, names in _NAMES.items() if re.search(names, words)), None)
    for role, core_role in CORE_ROLES.items():
        # A focus lock's offset is often the core's focus device, but it does not move in µm.
        if configuration.core_role(core_role) == device.label and (role, named) != ("z", ""):
            return role
    if named is not None:
        return named
    if any(fields[0] == device.label for fields in configuration.fields("FocusDirection")):
        return "z"
    library = "" if device.python else device.library.lower()
    return next((role for role, names in _LIBRARIES.items() if re.search(names, library)), "")


def _choice(role: str, found: list[str], configuration: Configuration) -> str | None:
    given = configuration.core_role(CORE_ROLES.get(role, ""))
    if given in found:
        return given
    if role == "objective":
        labelled = {fields[0] for fields in configuration.fields("Label")}
        found = [label for label in found if label in labelled]
    return found[0] if len(found) == 1 else None


def _slm_kind(configuration: Configuration, labels: list[str]) -> SlmKind:
    devices = [device for device in configuration.devices if device.label in labels]
    if any(re.search(_MIRRORS, f"{d.library} {d.name} {d.label}".lower()) for d in devices):
        return "dmd"
    return "generic" if devices else "screen"


def _unfilled_note(role: str, found: list[str], configuration: Configuration) -> str:
    if found:
        return f"{role}: choose one of {', '.join(found)}."
    by_hand = {"xy": "manual", "z": "manual_focus"}.get(role)
    return f"{role}: none was recognised in {configuration.path.name}. Name it, or add one" + (
        f", or set {by_hand} = true under [stage]." if by_hand else "."
    )


def _path_from(folder: Path, path: Path) -> str:
    """Relative where the two can be moved together."""
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _printable(note: str) -> str:
    return "".join(character if character.isprintable() else " " for character in note)
