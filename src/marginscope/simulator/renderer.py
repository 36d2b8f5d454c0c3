"""Frames for the simulated camera, redoing only the steps whose inputs have changed."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from marginscope.simulator import optics
from marginscope.simulator.anatomy import Patch
from marginscope.simulator.base import Specimen
from marginscope.simulator.illumination import Illumination, illuminate
from marginscope.simulator.imperfections import RigTruth
from marginscope.simulator.modulator import SlmImage
from marginscope.simulator.window import Fluorescence, Window


@dataclass(frozen=True)
class Shot:
    """All that decides a frame, apart from its noise."""

    specimen: Specimen
    rig: RigTruth
    window: Window
    binning: int
    z_um: float
    red: bool
    image: SlmImage
    binary: bool
    dose_ms: float
    stain: float
    shake_um: float = 0.0
    bubbles: tuple[Patch, ...] = ()
    ghost: SlmImage | None = None
    """An earlier image that lit a part of the exposure."""
    ghost_share_top_bottom: tuple[float, float] = (0.0, 0.0)


class _Recent[T]:
    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], T], most: int = 1) -> T:
        if key not in self._values:
            while len(self._values) >= most:
                self._values.popitem(last=False)
            self._values[key] = make()
        self._values.move_to_end(key)
        return self._values[key]


class Renderer:
    def __init__(self) -> None:
        self.frames_rendered = 0
        self._light = _Recent[Fluorescence]()
        self._view = _Recent[optics.View]()
        self._prepared = _Recent[np.ndarray]()

    def render(self, shot: Shot, rng: np.random.Generator | None) -> np.ndarray:
        self.frames_rendered += 1
        place = (shot.specimen, shot.window, shot.red, shot.bubbles)
        light = self._light.get(place, lambda: optics.emission(*place))
        view = self._view.get(
            (place, shot.z_um, shot.rig, shot.shake_um),
            lambda: optics.focus(
                light, shot.window, shot.specimen, shot.z_um, shot.rig, shot.shake_um
            ),
        )
        lit = _lit_by(shot.image, shot)
        if shot.ghost is not None:
            shares = np.linspace(*shot.ghost_share_top_bottom, shot.window.shape[0])
            lit = lit.mixed(_lit_by(shot.ghost, shot), shares)
        return optics.expose(view, lit, shot.rig, rng, shot.dose_ms, shot.stain)

    def replay(self, shot: Shot, rng: np.random.Generator | None) -> np.ndarray:
        """The frame that this shot gave before, if it is among the last few."""
        return self._prepared.get(shot, lambda: self.render(shot, rng), most=28)


def _lit_by(image: SlmImage, shot: Shot) -> Illumination:
    return _illumination(image, shot.binary, shot.rig, shot.window.shape, shot.binning)


@lru_cache(10)
def _illumination(
    image: SlmImage, binary: bool, rig: RigTruth, shape: tuple[int, int], binning: int
) -> Illumination:
    pixels = (image.pixels >> 7) * np.uint8(255) if binary else image.pixels
    return illuminate(pixels, rig, shape, binning)
