"""Structured-illumination scanning and scoring of tumour margins, for research use."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"
__all__ = ["demodulate", "find_nuclei", "mser", "open_case"]

# Resolved on first use, so that importing the package loads nothing heavy.
_HOMES = {
    "demodulate": "sectioning.demodulation",
    "find_nuclei": "scoring.nuclei",
    "mser": "scoring.mser",
    "open_case": "cases.case",
}


def __getattr__(name: str) -> Any:
    if name == "histology":
        return import_module(f"{__name__}.histology")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
