"""Compile or load the simulator's kernels ahead of the first frame."""

from functools import cache

from marginscope.simulator.optics import render_frames
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window


@cache
def warm_up() -> None:
    render_frames(make_specimen("negative"), Window((0.0, 0.0), (32, 32)), phases_rad=(0.0,))
