"""Maximally stable extremal regions, as VLFeat defines them."""

from marginscope.scoring.mser.regions import mser, warm_up

__all__ = ["mser", "warm_up"]
