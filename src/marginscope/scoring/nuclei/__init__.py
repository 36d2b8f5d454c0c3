"""One label a nucleus, touching ones included."""

from marginscope.scoring.nuclei.detection import find_nuclei, warm_up

__all__ = ["find_nuclei", "warm_up"]
