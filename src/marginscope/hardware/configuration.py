"""Read a Micro-Manager .cfg without loading any hardware."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from marginscope.errors import InputError
from marginscope.files.text import read_text

CORE_ROLES = {"camera": "Camera", "slm": "SLM", "xy": "XYStage", "z": "Focus", "shutter": "Shutter"}
"""A rig's roles, and what Micro-Manager's core calls them."""

# Each command's possible numbers of fields after its name, and where those that are numbers start.
_COMMANDS: dict[str, tuple[tuple[int, ...], int | None]] = {
    "Device": ((3,), None),
    "pyDevice": ((3,), None),
    "Property": ((2, 3), None),
    "Parent": ((2,), None),
    "Label": ((3,), None),
    "Delay": ((2,), 1),
    "FocusDirection": ((2,), 1),
    "ConfigGroup": ((1, 4, 5), None),
    "ConfigPixelSize": ((4,), None),
    "PixelSize_um": ((2,), 1),
    "PixelSizeAffine": ((7,), 1),
}


@dataclass(frozen=True)
class Line:
    number: int
    command: str
    fields: tuple[str, ...]


@dataclass(frozen=True)
class Device:
    label: str
    library: str
    name: str
    python: bool


@dataclass(frozen=True)
class Configuration:
    path: Path
    lines: tuple[Line, ...]
    problems: tuple[str, ...]
    """Lines that Micro-Manager would refuse; they are left out of ``lines``."""

    def fields(self, command: str) -> list[tuple[str, ...]]:
        return [line.fields for line in self.lines if line.command == command]

    @property
    def devices(self) -> list[Device]:
        return [
            Device(
                line.fields[0],
                line.fields[1],
                line.fields[2],
                python=line.command == "pyDevice" or "." in line.fields[1],
            )
            for line in self.lines
            if line.command in ("Device", "pyDevice")
        ]

    def core_role(self, role: str) -> str:
        """The label that the file last gives to ``Camera``, ``Focus`` and so on, or nothing."""
        given = [f[2:] for f in self.fields("Property") if f[:2] == ("Core", role)]
        return "".join(given[-1]) if given else ""

    @property
    def pixel_sizes_um(self) -> dict[str, float]:
        sizes = {preset: float(size) for preset, size in self.fields("PixelSize_um")}
        return {preset: size for preset, size in sizes.items() if size > 0}

    def affine_disagreements(self) -> Iterator[str]:
        """Setting only a preset's size in Micro-Manager leaves its affine at one µm a pixel."""
        affines = {f[0]: [float(v) for v in f[1:]] for f in self.fields("PixelSizeAffine")}
        for preset, size_um in self.pixel_sizes_um.items():
            a, b, _, c, d, _ = affines.get(preset, [0.0] * 6)
            implied_um = math.sqrt(abs(a * d - b * c))
            if implied_um and abs(implied_um / size_um - 1) > 0.05:
                yield (
                    f"The pixel size preset {preset!r} says {size_um:.4g} µm but its affine "
                    f"implies {implied_um:.4g} µm. marginscope uses neither: `calibrate all` "
                    "measures the geometry."
                )

    def test_windows(self) -> Iterator[str]:
        """GenericSLM draws on the desktop, not on the SLM, until it is given a port."""
        ports = {f[0]: f[-1] for f in self.fields("Property") if f[1] == "GraphicsPort"}
        for device in self.devices:
            if device.library == "GenericSLM" and ports.get(device.label, "TestMode") == "TestMode":
                yield test_window_problem(device.label)

    def loadable_text(self) -> str:
        """The commands on their own line numbers, less those that Python devices would refuse."""
        python = {device.label for device in self.devices if device.python}
        kept = {
            line.number: ",".join((line.command, *line.fields))
            for line in self.lines
            if not (line.command in ("Delay", "FocusDirection") and line.fields[0] in python)
        }
        return "\n".join(kept.get(number, "") for number in range(1, max(kept) + 1))


def test_window_problem(label: str) -> str:
    return (
        f"The SLM {label!r} draws in GenericSLM's 128 x 128 test window. Set its GraphicsPort to "
        "the SLM's display in Micro-Manager's Hardware Configuration Wizard."
    )


def read_configuration(path: Path) -> Configuration:
    lines, problems = [], []
    for number, text in enumerate(read_text(path, limit_mb=5).split("\n"), start=1):
        text = text.strip().removeprefix("#py ").lstrip()
        if not text or text.startswith("#"):
            continue
        command, *fields = text.split(",")
        line = Line(number, command, tuple(fields))
        if _well_formed(line):
            lines.append(line)
        else:
            problems.append(
                f"{path.name}, line {number} ({text[:80]!r}) has the wrong fields. Labels may "
                "hold no comma, and decimals need a point."
            )
    configuration = Configuration(path, tuple(lines), tuple(problems))
    if not configuration.devices:
        raise InputError(
            f"{path} names no device, so it is not a Micro-Manager configuration. Save one with "
            "Micro-Manager's Hardware Configuration Wizard."
        )
    return configuration


def _well_formed(line: Line) -> bool:
    if line.command not in _COMMANDS:
        return True
    counts, first_number = _COMMANDS[line.command]
    try:
        numbers = [float(f) for f in line.fields[first_number:]] if first_number else []
    except ValueError:
        return False
    return len(line.fields) in counts and all(map(math.isfinite, numbers))
