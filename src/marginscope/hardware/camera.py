"""Take frames that are known to be new, whole and counted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from marginscope.errors import DeviceError
from marginscope.hardware.driver import Driver
from marginscope.hardware.micromanager import UniMMCore
from marginscope.hardware.rig import Rig

Frame = NDArray[np.uint16]


class Camera:
    def __init__(self, core: UniMMCore, driver: Driver, label: str, rig: Rig) -> None:
        self._core, self._driver, self._label = core, driver, label
        self._discard_frames = rig.camera.discard_frames
        if core.getNumberOfComponents() != 1 or core.getBytesPerPixel() > 2:
            raise DeviceError(
                f"The camera {label!r} must give grey frames of 8 to 16 bits. Set its PixelType "
                "under [properties] in the rig file."
            )
        if core.isSequenceRunning():
            core.stopSequenceAcquisition()
        self.shape = (int(core.getImageHeight()), int(core.getImageWidth()))
        # A Python camera reports its array's depth, not its sensor's.
        reported = None if core.isPyDevice(label) else 2 ** core.getImageBitDepth() - 1
        self.saturation_counts = rig.camera.saturation_counts or reported
        self.noiseless = self.may_lag = self._paired = False
        self._last_frame: Frame | None = None
        self._last_sample = np.zeros((1, 1), np.float32)
        self.set_exposure(rig.exposure_ms)

    def set_exposure(self, exposure_ms: float) -> None:
        with self._driver.commanding("camera"):
            self._core.setExposure(self._label, float(exposure_ms))
            self.exposure_ms = float(self._core.getExposure(self._label))

    def snap(self) -> Frame:
        for _ in range(self._discard_frames):
            self._expose()
        if not self.may_lag:
            frame = self._expose()
            if not self.is_leftover(frame):
                return frame
        return self._snap_twice()

    def is_leftover(self, frame: Frame) -> bool:
        """Noise never repeats, so a frame equal to the last one was not exposed anew."""
        sample = frame[:: len(frame) // 16 + 1, :: frame.shape[1] // 16 + 1].astype(np.float32)
        last, self._last_sample = self._last_sample, sample
        leftover, self._last_frame = frame is self._last_frame, frame
        if not (leftover or self.noiseless) and np.array_equal(sample, last):
            # Black and saturated pixels have no noise.
            leftover = bool(((sample > sample.min()) & (sample < sample.max())).sum() >= 32)
        self.may_lag |= leftover
        return leftover

    def _snap_twice(self) -> Frame:
        """After a leftover the camera may run one frame behind, showing the place before.

        So a spare frame is taken ahead of each, until one of them is seen to be up to date.
        That can be judged only after such a pair, when it is known what the camera still holds.
        """
        before = self._last_sample if self._paired else None
        self.is_leftover(self._expose())
        spare = self._last_sample
        frame = self._expose()
        if self.is_leftover(frame):
            raise DeviceError(
                "The camera keeps giving back its last frame. Check its cable and its trigger mode."
            )
        now = self._last_sample
        if before is not None:
            self.may_lag = bool(np.abs(spare - now).mean() >= np.abs(before - now).mean() / 3)
        self._paired = self.may_lag
        return frame

    @contextmanager
    def sequence(self, count: int) -> Iterator[None]:
        """A run of ``count`` exposures, each to be fetched with `next_frame`."""
        try:
            with self._driver.commanding("camera"):
                self._core.clearCircularBuffer()
                self._core.startSequenceAcquisition(self._label, count, 0, True)
            yield
        finally:
            with suppress(DeviceError):
                self._driver.run(self._stop_sequence, haltable=False)

    def next_frame(self) -> Frame:
        """A camera's failure only ends its sequence, so the frames are counted."""
        core = self._core
        limit_s = self.exposure_ms / 1000 + self._driver.timeout_s
        with self._driver.commanding("camera", limit_s):
            self._driver.poll(
                lambda: bool(core.getRemainingImageCount()) or not core.isSequenceRunning(),
                limit_s,
                ("frame", self.exposure_ms),
            )
            if not core.getRemainingImageCount():
                raise DeviceError(
                    "The camera dropped a frame of its sequence, or timed out. Check the trigger "
                    "cable, or set triggered = false under [pattern]."
                )
            return self._checked(core.popNextImage())

    def _stop_sequence(self) -> None:
        with self._driver.commanding("camera", self.exposure_ms / 1000):
            self._core.stopSequenceAcquisition(self._label)
            # Unwanted frames are noted too, in case the camera offers one again at the next tile.
            while self._core.getRemainingImageCount():
                self.is_leftover(self._core.popNextImage())

    def _expose(self) -> Frame:
        # Read once and only after a good snap: otherwise the core hands back the frame before.
        with self._driver.commanding("camera", self.exposure_ms / 1000):
            self._core.snapImage()
            return self._checked(self._core.getImage())

    def _checked(self, frame: NDArray[np.generic]) -> Frame:
        if frame.shape != self.shape or frame.dtype not in (np.uint8, np.uint16):
            raise DeviceError(
                f"The camera gave a {frame.dtype} frame of {frame.shape}, not {self.shape} of 8 "
                "or 16 bits. Start again, and leave its settings alone during a run."
            )
        return np.asarray(frame, dtype=np.uint16)
