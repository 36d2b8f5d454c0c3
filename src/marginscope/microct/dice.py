"""Agreement between two volumes of labels."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

Dice = dict[str, float | None]


def dice_by_class(found: np.ndarray, reference: np.ndarray, names: Sequence[str]) -> Dice:
    """2|A∩B| / (|A| + |B|) for labels 1, 2, ...; None for a class that neither volume has."""
    counts = np.zeros((len(names), 2), np.int64)
    for ours, theirs in zip(found, reference, strict=True):
        for label, count in enumerate(counts, 1):
            a, b = ours == label, theirs == label
            count += np.count_nonzero(a & b), np.count_nonzero(a) + np.count_nonzero(b)
    return {
        name: 2 * shared / total if total else None
        for name, (shared, total) in zip(names, counts.tolist(), strict=True)
    }


def mean_dice(volumes: Iterable[Mapping[str, float | None]]) -> Dice:
    """Each class's mean over the volumes in which it is defined."""
    defined: dict[str, list[float]] = {}
    for dice in volumes:
        for name, value in dice.items():
            defined.setdefault(name, []).extend([] if value is None else [value])
    return {name: math.fsum(all_) / len(all_) if all_ else None for name, all_ in defined.items()}
