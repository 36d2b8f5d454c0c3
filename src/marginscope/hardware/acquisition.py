"""Take a tile's frames: the SLM, the camera and the shutter in step. Runs on the device thread."""

import mmap
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from marginscope.hardware.camera import Camera, Frame
from marginscope.hardware.driver import Driver, Halted
from marginscope.hardware.geometry import Geometry
from marginscope.hardware.modulator import Image, Modulator
from marginscope.hardware.rig import Rig
from marginscope.hardware.switches import Switches

Judge = Callable[[Frame], bool]


class Acquisition:
    def __init__(
        self, driver: Driver, camera: Camera, modulator: Modulator, switches: Switches, rig: Rig
    ) -> None:
        self._driver, self._camera, self._modulator = driver, camera, modulator
        self._switches, self._phases = switches, rig.phases
        self.readout_s = 0.0
        # A sequence leaves no room for a rolling shutter's readout, nor for discarded frames.
        self.triggered = (
            rig.pattern.triggered
            and modulator.sequence_length >= rig.phases
            and not (rig.camera.readout_ms or rig.camera.discard_frames)
        )
        self._declined = False
        self._blank: Frame | None = None

    def prepare(self, geometry: Geometry) -> None:
        """While the stage moves. Touching fresh memory takes longer than copying a frame."""
        self._modulator.prepare(self.triggered and not self._declined)
        self._blank = self._new_frames(geometry)
        self._blank.ravel()[:: mmap.PAGESIZE // self._blank.itemsize] = 0

    def snap(self, image: Image, geometry: Geometry) -> Frame:
        self._switches.restore_light()
        self._modulator.show(image)
        return geometry.upright(self._expose())

    def tile(self, geometry: Geometry, worth_finishing: Judge | None) -> Frame:
        self._switches.restore_light()
        frames = self._new_frames(geometry)

        def keep(index: int, frame: Frame) -> bool:
            geometry.upright(frame, frames[index])
            self._declined = bool(index == 0 and worth_finishing and not worth_finishing(frames[0]))
            return not self._declined

        # Glass comes in runs, and a sequence cannot be stopped without wasting an exposure.
        by_snaps = not self.triggered or (self._declined and worth_finishing)
        if by_snaps or self._camera.may_lag or not self._run_sequence(keep):
            self._run_snaps(keep)
        return frames[:1] if self._declined else frames

    def _new_frames(self, geometry: Geometry) -> Frame:
        blank, self._blank = self._blank, None
        shape = self._phases, *geometry.upright_shape(self._camera.shape)
        return blank if blank is not None and blank.shape == shape else np.empty(shape, np.uint16)

    def _expose(self) -> Frame:
        self._modulator.settle()
        frame = self._camera.snap()
        # A rolling shutter's last rows are still exposing, so the pattern must stay for them.
        self._driver.sleep_until(time.perf_counter() + self.readout_s)
        return frame

    def _run_snaps(self, keep: Callable[[int, Frame], bool]) -> None:
        first, *later = self._modulator.patterns
        self._modulator.show(first)
        for index, following in enumerate([*later, None]):
            frame = self._expose()
            # The copy and the caller's look at the frame then pass while the SLM settles.
            if following is not None:
                self._modulator.show(following)
            if not keep(index, frame):
                return

    def _run_sequence(self, keep: Callable[[int, Frame], bool]) -> bool:
        """False if the camera slipped in an old frame, so that the tile must be taken again."""
        self._modulator.start_sequence()
        try:
            self._modulator.settle()
            with self._camera.sequence(self._phases):
                for index in range(self._phases):
                    frame = self._next_frame()
                    if self._camera.is_leftover(frame):
                        return False
                    if not keep(index, frame):
                        break
            return True
        finally:
            with suppress(Halted):
                self._modulator.stop_sequence()

    def _next_frame(self) -> Frame:
        try:
            return self._camera.next_frame()
        except Halted:
            # Stopping a sequence waits for the exposure under way, and the light must not.
            self._driver.run(lambda: self._switches.set_shutter(False), haltable=False)
            raise
