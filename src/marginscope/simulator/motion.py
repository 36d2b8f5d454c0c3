"""Stages that take time, have play, and know less about their position than they report."""

import math
import time

import numpy as np


class Drive:
    """One or two axes that move together."""

    def __init__(self, axes: int) -> None:
        self.target_um = np.zeros(axes)
        self.offset_um = np.zeros(axes)
        """How far the carriage really is from what is reported."""
        self._from_um = np.zeros(axes)
        self._play_um = np.zeros(axes)
        self._slip_um = np.zeros(axes)
        self._leaves = self._arrives = self._idle = 0.0

    @property
    def reported_um(self) -> np.ndarray:
        now = time.perf_counter()
        if now >= self._arrives:
            return self.target_um
        done = max(now - self._leaves, 0) / (self._arrives - self._leaves)
        return self._from_um + done * (self.target_um - self._from_um)

    @property
    def busy(self) -> bool:
        return time.perf_counter() < self._idle

    @property
    def moving(self) -> bool:
        return self._leaves <= time.perf_counter() < self._arrives

    def move(self, target_um: np.ndarray, seconds: float, late_s: float = 0.0) -> None:
        """``late_s`` makes a drive that sets off late and never admits to being busy."""
        self._from_um, self.target_um = self.reported_um, target_um
        self._leaves = time.perf_counter() + late_s
        self._arrives = self._leaves + seconds + (1e-6 if late_s else 0)
        self._idle = 0.0 if late_s else self._arrives

    def take_up_play(self, backlash_um: float, error_um: np.ndarray, slip_um: float) -> None:
        """Work out where the move that has just started will really end."""
        way_um = self.target_um - self._from_um
        self._play_um = (self._play_um - way_um).clip(-backlash_um / 2, backlash_um / 2)
        self._slip_um = self._slip_um - slip_um * way_um / (np.linalg.norm(way_um) or 1)
        self.offset_um = self._play_um + self._slip_um + error_um

    def stall(self) -> None:
        """Stick half-way through the move that has just started, and stay busy."""
        self.target_um = (self._from_um + self.target_um) / 2
        self._idle = math.inf

    def stop(self) -> None:
        self.move(self.reported_um, 0.0)
