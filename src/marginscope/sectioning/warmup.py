"""Compile or load the kernels before a scan, so that none does so while the stage waits."""

import numpy as np
from numpy.typing import DTypeLike

from marginscope.sectioning.cells import Grid, measure_detail, measure_directions
from marginscope.sectioning.demodulation import as_section, demodulate
from marginscope.sectioning.patterns import even_phases, sinusoid
from marginscope.sectioning.quality import inspect_tile, shows_bare_glass
from marginscope.sectioning.sensor import UNKNOWN_SENSOR


def warm_up(dtype: DTypeLike = np.uint16) -> None:
    """Prepare for frames of ``dtype``. Cameras give uint16, which also covers uint8."""
    frames = np.stack([sinusoid((48, 96), 12, phase) for phase in even_phases(3)]).astype(dtype)
    inspect_tile(frames, demodulate(frames), 1.5)
    inspect_tile(frames[:1], as_section(frames[0]), 1.5)
    grid = Grid(frames.shape[1:], 1.5)
    measure_directions(measure_detail(as_section(frames[0]).section, grid), grid)
    shows_bare_glass(frames[0], 1.5, UNKNOWN_SENSOR, 1.0)
