"""Recognise an image by its pixels, whatever its name, format, brightness or orientation."""

import hashlib
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

_SIDE = 128
_BITS = 128
# Unrelated images differ in 64 ± 6 bits; 12 is a correlation of 0.96 in fine detail.
_MOST_DIFFERING_BITS = 12


def fingerprints(image: NDArray[np.generic]) -> tuple[str, ...]:
    """The image's own fingerprint, then those of its flips and turns. A blank image has none.

    A fingerprint holds the signs of fixed random projections of the image's fine detail.
    """
    small = cv2.resize(np.asarray(image, np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = small - cv2.blur(small, (3, 3))
    if np.abs(detail).max() <= 1e-5 * np.abs(small).max():
        return ()
    views = [np.rot90(side, turns).ravel() for side in (detail, detail.T) for turns in range(4)]
    return tuple(np.packbits(signs).tobytes().hex() for signs in np.stack(views) @ _axes() > 0)


def find_copy(views: Sequence[str], known: Sequence[str]) -> int | None:
    """Which of the ``known`` fingerprints one of an image's ``views`` matches, if any."""
    own, others = (
        np.frombuffer(bytes.fromhex("".join(texts)), np.uint64).reshape(-1, _BITS // 64)
        for texts in (views, known)
    )
    differing = np.bitwise_count(own[:, None] ^ others).sum(axis=-1)
    matches = np.flatnonzero((differing <= _MOST_DIFFERING_BITS).any(axis=0))
    return int(matches[0]) if matches.size else None


@cache
def _axes() -> NDArray[np.float32]:
    # From a hash, because NumPy does not promise the same random numbers in every version.
    data = hashlib.shake_256(b"marginscope fingerprint 1").digest(_SIDE**2 * _BITS // 8)
    bits = np.unpackbits(np.frombuffer(data, np.uint8)).reshape(_SIDE**2, _BITS)
    return bits.astype(np.float32) * 2 - 1
