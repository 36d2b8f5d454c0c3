"""Lengths and shares as scale bars, rulers and captions show them."""

import math


def round_length_um(most_um: float) -> float:
    """The longest 1, 2 or 5 times a power of ten that is no more than ``most_um``."""
    decade = 10.0 ** math.floor(math.log10(most_um))
    return decade * (5 if most_um >= 5 * decade else 2 if most_um >= 2 * decade else 1)


def length_text(length_um: float) -> str:
    return f"{length_um / 1000:.3g} mm" if length_um >= 999.5 else f"{length_um:.3g} µm"


def share_text(fraction: float) -> str:
    """Rounded down, so that nearly all never reads as all."""
    return f"{math.floor(fraction * 1000 + 1e-6) / 10:g}%"
