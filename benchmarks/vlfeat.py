"""VLFeat's MSER through ctypes: the reference for tests and benchmarks (Debian: libvlfeat1)."""

import ctypes
from contextlib import contextmanager
from ctypes import POINTER, c_double, c_int, c_uint, c_void_p
from ctypes.util import find_library
from functools import cache

import cv2
import numpy as np


class _Filter(ctypes.Structure):
    """The start of VlMserFilt. Its setters are inline, so the library does not export them."""

    _fields_ = (
        ("ndims", c_int),
        ("dims", c_void_p),
        ("nel", c_int),
        *((name, c_void_p) for name in ("subs", "dsubs", "strides", "perm", "joins")),
        ("njoins", c_int),
        ("r", c_void_p),
        ("er", c_void_p),
        ("mer", POINTER(c_uint)),
        *((name, c_int) for name in ("ner", "nmer", "rer", "rmer")),
        ("acc", c_void_p),
        ("ell", c_void_p),
        *((name, c_int) for name in ("rell", "nell", "dof", "verbose", "delta")),
        *((name, c_double) for name in ("max_area", "min_area", "max_variation", "min_diversity")),
    )


@cache
def library():
    """The loaded library, or None where it is not installed."""
    if (name := find_library("vl")) is None:
        return None
    vl = ctypes.CDLL(name)
    vl.vl_mser_new.argtypes = (c_int, POINTER(c_int))
    vl.vl_mser_new.restype = POINTER(_Filter)
    vl.vl_mser_process.argtypes = (POINTER(_Filter), c_void_p)
    vl.vl_mser_delete.argtypes = (POINTER(_Filter),)
    return vl


@contextmanager
def detector(shape, delta=10, min_area_px=7, max_area_px=176, max_variation=2.5, min_diversity=0.5):
    """A function from an image to one seed (a flat index) for each bright region."""
    vl = library()
    handle = vl.vl_mser_new(2, (c_int * 2)(shape[1], shape[0]))
    state = handle.contents
    state.delta, state.max_variation, state.min_diversity = delta, max_variation, min_diversity
    # VLFeat takes areas as single-precision fractions; half a pixel keeps the limits inclusive.
    state.min_area = (min_area_px - 0.5) / state.nel
    state.max_area = (max_area_px + 0.5) / state.nel

    def seeds(image):
        inverted = np.ascontiguousarray(255 - image)
        vl.vl_mser_process(handle, inverted.ctypes.data)
        return np.ctypeslib.as_array(state.mer, (state.nmer,)).copy() if state.nmer else []

    try:
        yield seeds
    finally:
        vl.vl_mser_delete(handle)


def vlfeat_mask(image, **settings):
    """The union of VLFeat's bright regions: all that is connected to a seed at the seed's level."""
    with detector(image.shape, **settings) as find:
        seeds = np.asarray(find(image), np.int64)
    levels = image.ravel()[seeds]
    mask = np.zeros(image.shape, bool)
    for level in np.unique(levels):
        count, parts = cv2.connectedComponents((image >= level).astype(np.uint8), connectivity=8)
        chosen = np.zeros(count, bool)
        chosen[parts.ravel()[seeds[levels == level]]] = True
        mask |= chosen[parts]
    return mask
