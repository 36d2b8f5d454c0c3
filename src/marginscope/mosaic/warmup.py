"""Compiling ahead, so that no scan waits for it."""

import numpy as np

from marginscope.mosaic.blending import blend
from marginscope.mosaic.registration import Registrar


def warm_up() -> None:
    """Compile or load every kernel that registration, placement and blending use."""
    scene = np.random.default_rng(0).random((64, 96), np.float32)
    tiles = [scene[:, :64], scene[:, 32:]]
    registrar = Registrar(4, tiles.__getitem__)
    for key, tile in enumerate(tiles):
        registrar.add(key, tile, (0, 32 * key))
    blend((0, 0, 8, 8), zip(registrar.solve().origins_rc_px.values(), tiles, strict=True))
