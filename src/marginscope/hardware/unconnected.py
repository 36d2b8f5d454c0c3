"""SLMs written in Python: their common part, and one that shows nothing."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from marginscope.hardware.micromanager import SLMDevice


class GreySLM(SLMDevice):
    """An 8-bit SLM that holds the loaded image until it is told to display it."""

    _loaded: NDArray[np.uint8] | None = None
    _exposure_ms = 0.0

    def dtype(self) -> DTypeLike:
        return np.uint8

    def set_image(self, pixels: NDArray[np.uint8]) -> None:
        self._loaded = pixels

    def set_exposure(self, interval_ms: float) -> None:
        self._exposure_ms = interval_ms

    def get_exposure(self) -> float:
        return self._exposure_ms


class UnconnectedSLM(GreySLM):
    """Completes a configuration that has no SLM, so that its other devices can be tried."""

    def shape(self) -> tuple[int, ...]:
        return (768, 1024)

    def display_image(self) -> None:
        """There is nothing to show it on."""
