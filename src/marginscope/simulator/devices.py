"""Micro-Manager Python devices, to be loaded by ``#py pyDevice`` lines in a .cfg."""

import itertools
import json
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from pymmcore_plus.experimental import unicore

from marginscope.simulator import scene as scenes
from marginscope.simulator.faults import Fault
from marginscope.simulator.illumination import slm_shape
from marginscope.simulator.modulator import SlmImage
from marginscope.simulator.settings import parse_xy, property_name
from marginscope.simulator.warmup import warm_up

_loading = threading.local()


class _Simulated(unicore.Device):
    """A device is told nothing about its core, so those that one thread loads in a row share a
    scene. A second device of one kind, or one loaded after initialisation, starts a new scene."""

    UNPLUGGED: ClassVar[Fault]

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        peers = getattr(_loading, "peers", ())
        if not peers or any(type(peer) is type(self) or peer.started for peer in peers):
            peers = _loading.peers = weakref.WeakSet()
        self._scene: scenes.Scene = next(iter(peers))._scene if peers else scenes.Scene()
        self.started = False
        peers.add(self)
        self.register_property("Simulated", default_value="yes", is_read_only=True)

    def initialize(self) -> None:
        self.started = True

    @property
    def _live(self) -> scenes.Scene:
        """The scene, for a call that would go down the device's cable."""
        self._scene.take_call(self.UNPLUGGED)
        return self._scene

    @property
    def _polled(self) -> scenes.Scene:
        """The core polls from threads of its own while it loads a .cfg, which does not count."""
        return self._live if self._scene.threads else self._scene


class Scene(_Simulated, unicore.GenericDevice):
    """Chooses the specimen, the rig's imperfections and its faults, and tells the truth."""

    def __init__(self) -> None:
        super().__init__()
        scene = self._scene
        scenes.remember(scene)
        for group, field in scenes.settable_fields():
            self._offer_field(group, field)
        self._offer("Fault", lambda: scene.faults.text, lambda text: scene.plan_faults(str(text)))
        self._offer(
            "OperatorXYUm",
            lambda: "{:g}:{:g}".format(*scene.xy.target_um),
            lambda text: scene.move_by_hand(np.array(parse_xy(text))),
        )
        self._offer("BusyS", lambda: scene.busy_s, lambda s: setattr(scene, "busy_s", float(s)))
        self._offer(
            "Threads", lambda: ";".join(scene.threads.values()), lambda _: scene.threads.clear()
        )
        self._offer("ShutterOpen", lambda: int(scene.shutter_open))
        self._offer("Frames", lambda: scene.frames)
        self._offer("FramesRendered", lambda: scene.renderer.frames_rendered)
        self._offer("Moves", lambda: scene.moves)
        self._offer("FaultsStruck", lambda: json.dumps(scene.faults.struck))
        self._offer("TruePositionUm", lambda: json.dumps(scene.true_position_um.tolist()))
        self.register_property("TrueFoci", getter=Scene._foci, property_type=str, is_read_only=True)

    def _foci(self) -> str:
        return json.dumps([asdict(focus) for focus in self._scene.specimen.foci])

    def _offer_field(self, group: str, field: str) -> None:
        def read() -> Any:
            value = getattr(getattr(self._scene, group), field)
            return int(value) if isinstance(value, bool) else value

        self._offer(property_name(field), read, lambda v: self._scene.configure(group, field, v))

    def _offer(
        self, name: str, read: Callable[[], Any], write: Callable[[Any], None] | None = None
    ) -> None:
        self.register_property(
            name,
            default_value=read(),
            getter=lambda _: read(),
            setter=(lambda _, value: write(value)) if write else None,
            is_read_only=write is None,
        )


class Camera(_Simulated, unicore.CameraDevice):
    """A 12-bit CCD. While the SLM runs a sequence, each frame triggers its next image."""

    UNPLUGGED = Fault.UNPLUGGED_CAMERA

    def initialize(self) -> None:
        super().initialize()
        warm_up()

    def get_exposure(self) -> float:
        return self._scene.exposure_ms

    def set_exposure(self, exposure: float) -> None:
        if not 0 <= float(exposure) <= 60_000:
            raise ValueError(f"The exposure must be 0 to 60000 ms, not {exposure}.")
        self._live.exposure_ms = float(exposure)

    def get_binning(self) -> int:
        return self._scene.binning

    def set_binning(self, binning: int) -> None:
        if int(binning) not in (1, 2, 4):
            raise ValueError(f"Binning must be 1, 2 or 4, not {binning}.")
        self._live.binning = int(binning)

    def get_camera_name(self) -> str:
        return "Simulated CCD"

    def shape(self) -> tuple[int, int]:
        return self._scene.frame_shape

    def dtype(self) -> DTypeLike:
        return np.uint16

    def start_sequence(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]
    ) -> Iterator[Mapping]:
        if self._live.faults.strikes(Fault.CAMERA_START):
            raise RuntimeError("The camera failed to start.")
        return self._frames(n, get_buffer)

    def _frames(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]
    ) -> Iterator[Mapping]:
        def hand_over(frame: np.ndarray) -> None:
            get_buffer(frame.shape, frame.dtype)[:] = frame

        dropped = 0
        for index in itertools.count() if n is None else range(n):
            if self._scene.take_frame(hand_over, follows=index > 0):
                dropped = 0
                yield {}
            elif (dropped := dropped + 1) > 20:
                return  # The core can only stop a sequence at a frame.
            if n is None:
                time.sleep(0.002)  # Without waiting times, a live view would take a whole core.


class SLM(_Simulated, unicore.SLMDevice):
    """An 8-bit liquid-crystal modulator, or with SlmBinary a mirror array."""

    UNPLUGGED = Fault.UNPLUGGED_SLM
    _exposure_ms = 0.0

    def shape(self) -> tuple[int, int]:
        return slm_shape((self._scene.bench.sensor_height, self._scene.bench.sensor_width))

    def dtype(self) -> DTypeLike:
        return np.uint8

    def set_image(self, pixels: np.ndarray) -> None:
        self._live.slm.loaded = SlmImage.of(pixels)
        if self._scene.bench.slm_shows_on_upload:
            self._scene.display(self._scene.slm.loaded)

    def get_image(self) -> np.ndarray:
        return np.broadcast_to(self._live.slm.loaded.pixels, self.shape())

    def display_image(self) -> None:
        if not self._live.bench.slm_shows_on_upload:
            self._scene.display(self._scene.slm.loaded)

    def set_exposure(self, interval_ms: float) -> None:
        self._exposure_ms = interval_ms

    def get_exposure(self) -> float:
        return self._exposure_ms

    def get_sequence_max_length(self) -> int:
        return 24 if self._scene.bench.triggered else 0

    def send_sequence(self, sequence: Sequence[np.ndarray]) -> None:
        self._live.slm.sequence = [SlmImage.of(pixels) for pixels in sequence]

    def start_sequence(self) -> None:
        if not (self._live.slm.sequence and self._scene.bench.triggered):
            raise RuntimeError("The SLM has no sequence to run.")
        self._scene.slm.step = 0

    def stop_sequence(self) -> None:
        self._live.slm.step = None


class XYStage(_Simulated, unicore.XYStageDevice):
    """Its position is the point of the specimen at the centre of the frame."""

    UNPLUGGED = Fault.UNPLUGGED_XY

    def set_position_um(self, x: float, y: float) -> None:
        self._live.move_xy(np.array([x, y], float))

    def get_position_um(self) -> tuple[float, float]:
        x, y = self._live.xy.reported_um
        return float(x), float(y)

    def busy(self) -> bool:
        return self._polled.xy.busy

    def stop(self) -> None:
        self._live.xy.stop()

    def home(self) -> None:
        self.set_position_um(0, 0)

    def set_origin_x(self) -> None:
        raise NotImplementedError("The simulated stage's origin is fixed.")

    set_origin_y = set_origin_x


class ZStage(_Simulated, unicore.StageDevice):
    UNPLUGGED = Fault.UNPLUGGED_Z

    def set_position_um(self, val: float) -> None:
        self._live.move_z(float(val))

    def get_position_um(self) -> float:
        return float(self._live.z.reported_um[0])

    def busy(self) -> bool:
        return self._polled.z.busy

    def stop(self) -> None:
        self._live.z.stop()

    def home(self) -> None:
        self.set_position_um(0)

    def set_origin(self) -> None:
        raise NotImplementedError("The simulated focus drive's origin is fixed.")

    def set_focus_direction(self, sign: int) -> None:
        """Accepted, because Micro-Manager writes it into every .cfg that it saves."""


class Shutter(_Simulated, unicore.ShutterDevice):
    """It stays as it is when unloaded, so that a test can see whether it was left open."""

    UNPLUGGED = Fault.UNPLUGGED_SHUTTER

    def get_open(self) -> bool:
        return self._live.shutter_open

    def set_open(self, open: bool) -> None:
        self._live.shutter_open = bool(open)


class Channel(_Simulated, unicore.StateDevice):
    """The emission filter: acridine orange is green on DNA, and red in muscle."""

    UNPLUGGED = Fault.UNPLUGGED_CHANNEL

    def __init__(self) -> None:
        super().__init__({0: "Green", 1: "Red"})

    def get_state(self) -> int:
        return int(self._scene.red)

    def set_state(self, position: int) -> None:
        self._live.red = bool(int(position))
