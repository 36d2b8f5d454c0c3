"""Find the rig files and the reference calibration that come with marginscope."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """``hardware_configs`` or ``calibration``: inside a wheel, or at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parents[1] / folder
