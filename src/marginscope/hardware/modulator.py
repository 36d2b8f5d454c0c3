"""Put patterns on the SLM, one by one or as a sequence that the camera steps through."""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from marginscope.errors import DeviceError
from marginscope.hardware.configuration import test_window_problem
from marginscope.hardware.driver import Driver
from marginscope.hardware.micromanager import UniMMCore
from marginscope.hardware.rig import Rig
from marginscope.sectioning.patterns import even_phases, sinusoid

Image = NDArray[np.uint8]

_TEST_WINDOW = (128, 128)


class Modulator:
    def __init__(self, core: UniMMCore, driver: Driver, label: str, rig: Rig) -> None:
        self._core, self._driver, self._label, self._rig = core, driver, label, rig
        self.shape = (int(core.getSLMHeight(label)), int(core.getSLMWidth(label)))
        if self.shape == _TEST_WINDOW:
            raise DeviceError(test_window_problem(label))
        if rig.pattern.slm_exposure_ms is not None:
            core.setSLMExposure(label, rig.pattern.slm_exposure_ms)
        self.settle_s = 0.0
        self.sequence_length = 0
        # Compiled adapters without sequences raise here, where Python ones answer zero.
        with suppress(RuntimeError):
            self.sequence_length = int(core.getSLMSequenceMaxLength(label))
        self._colour = core.isPyDevice(label) and core.getSLMNumberOfComponents(label) == 3
        self._shown: Image | None = None
        self._shown_ahead = self._sequence_loaded = self._sequence_started = False
        self._changed_s = self.waited_s = 0.0
        self.use_lut(None)

    def use_lut(self, lut: Sequence[int] | None) -> None:
        """Make the rig's patterns now, so that no tile waits for them."""
        self.lut = lut
        self.patterns = self.stripes(self._rig.pattern.period_px)
        # The stripes' mean light, so that one exposure suits both. Mirrors can only chequer it.
        if self._rig.pattern.binary:
            self.uniform = (np.indices(self.shape).sum(axis=0) % 2 * 255).astype(np.uint8)
        else:
            self.uniform = np.full(self.shape, 128 if lut is None else lut[128], np.uint8)
        self._sequence_loaded = False

    def stripes(self, period_px: float, phases: int | None = None) -> list[Image]:
        settings = self._rig.pattern
        return [
            sinusoid(
                self.shape,
                period_px,
                phase,
                settings.angle_deg,
                lut=self.lut,
                binary=settings.binary,
            )
            for phase in even_phases(phases or self._rig.phases)
        ]

    def show(self, image: Image) -> None:
        """Some SLMs show an image as it is loaded and others only when told, so both are done."""
        ahead, self._shown_ahead = self._shown_ahead, False
        if ahead and image is self._shown:
            return
        self.stop_sequence()
        shown, self._shown, self._sequence_loaded = self._shown, None, False
        with self._driver.commanding("SLM"):
            self._core.setSLMImage(self._label, self._as_sent(image))
            self._core.displaySLMImage(self._label)
        if image is not shown:
            self._changed_s = time.perf_counter()
        self._shown = image

    def prepare(self, triggered: bool) -> None:
        """Get the next tile's first pattern up, so that it settles while the stage moves."""
        if self._rig.pattern.slm_exposure_ms is not None:
            return  # Such an SLM goes dark a set time after each display.
        if triggered and self._sequence_loaded:
            self.start_sequence()
        else:
            self.show(self.patterns[0])
            self._shown_ahead = True

    def settle(self) -> None:
        """SLMs report idle before their liquid crystal has turned, so a measured time is added."""
        with self._driver.commanding("SLM", self._driver.timeout_s):
            if self._core.deviceBusy(self._label):
                idle = self._driver.poll(
                    lambda: not self._core.deviceBusy(self._label), self._driver.timeout_s
                )
                if not idle:
                    raise TimeoutError("it stayed busy")
        self._driver.sleep_until(self._changed_s + self.settle_s)
        self.waited_s = time.perf_counter() - self._changed_s

    def start_sequence(self) -> None:
        if self._sequence_started and self._sequence_loaded:
            return
        self.stop_sequence()
        shown, self._shown, self._shown_ahead = self._shown, None, False
        with self._driver.commanding("SLM"):
            if not self._sequence_loaded:
                images = [self._as_sent(image).tobytes() for image in self.patterns]
                self._core.loadSLMSequence(self._label, images)
                self._sequence_loaded = True
            self._core.startSLMSequence(self._label)
        self._sequence_started = True
        if shown is not self.patterns[0]:
            self._changed_s = time.perf_counter()

    def stop_sequence(self) -> None:
        if self._sequence_started:
            self._sequence_started = False
            with self._driver.commanding("SLM"):
                self._core.stopSLMSequence(self._label)

    def _as_sent(self, image: Image) -> Image:
        return np.broadcast_to(image[..., None], (*self.shape, 3)) if self._colour else image
