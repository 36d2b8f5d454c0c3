"""One microscope, simulated or real, driven through a Micro-Manager core."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Self

import numpy as np

from marginscope.errors import DeviceError, InputError
from marginscope.hardware import loading
from marginscope.hardware.acquisition import Acquisition
from marginscope.hardware.camera import Camera, Frame
from marginscope.hardware.configuration import read_configuration
from marginscope.hardware.driver import Driver, Halted, Unanswered
from marginscope.hardware.geometry import Geometry
from marginscope.hardware.micromanager import UniMMCore
from marginscope.hardware.modulator import Image, Modulator
from marginscope.hardware.rig import Rig, Setting
from marginscope.hardware.signals import unwinding_on_termination
from marginscope.hardware.stage import XY, Stage
from marginscope.hardware.switches import Switches
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sensor import Sensor

__all__ = ["Halted", "Microscope", "Prompt"]


Prompt = Callable[[str], None]
"""Shows an instruction and returns once the operator has confirmed it. Raises to give up."""

_LOADING_S = 300.0


class Microscope:
    """Entering loads the rig's devices; leaving closes the shutter and unloads them.

    Use it from one thread at a time. `halt` alone may come from any thread. Every failure of a
    device is a DeviceError, and no call waits for ever.
    """

    core: UniMMCore

    def __init__(self, rig: Rig, prompt: Prompt | None = None) -> None:
        self.rig = rig
        self.prompt = prompt
        self.manual_stage = rig.stage.manual
        self.manual_focus = rig.stage.manual_focus
        self.geometry = Geometry(rig.pixel_size_um)
        self.section_thickness_um = rig.section_thickness_um
        self.pattern: Pattern | None = None
        self.doubts: tuple[str, ...] = ()
        self._driver: Driver | None = None
        self._ready = False
        self.time_scale = 1.0
        self.settle_ms = rig.settle_ms
        self._asked_xy_um: XY | None = None
        self._confirmed_xy_um: XY = (0.0, 0.0)

    def __enter__(self) -> Self:
        with ExitStack() as opening:
            opening.enter_context(unwinding_on_termination())
            self._driver = driver = Driver(self.rig.timeout_s)
            opening.callback(self._close, driver)
            driver.run(partial(self._load, driver))
            self._closing = opening.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # The failure that is already on its way out says more than one that it caused.
        with self._closing, suppress(DeviceError) if error_type else nullcontext():
            self.run(self._make_safe, haltable=False)

    def run[T](self, work: Callable[[], T], *, haltable: bool = True) -> T:
        """Do ``work`` on the device thread, where its calls to this microscope cost no hand-over.

        If a device fails the stages are stopped. After a halt, Ctrl-C or a device that does not
        answer, the light is off as well, and ``work`` can command nothing more.
        """
        driver = self._driver
        if driver is None or not self._ready:
            raise DeviceError("The microscope is not loaded. Use it in a `with` block.")
        light_wanted = self._switches.light_wanted
        try:
            return driver.run(work, haltable=haltable)
        except Halted, Unanswered, KeyboardInterrupt, SystemExit:
            driver.run(partial(self._make_safe, light_wanted), haltable=False)
            raise
        except DeviceError:
            driver.run(self._stage.stop, haltable=False)
            raise

    def halt(self) -> None:
        """Stop motion and light at once. Every call raises Halted from now until `rearm`."""
        if driver := self._driver:
            driver.halted = True
            driver.post(self._make_safe)

    def rearm(self) -> None:
        if driver := self._driver:
            driver.halted = False

    def ask(self, instruction: str) -> None:
        """Have the operator do something by hand."""
        if self.prompt is None:
            raise InputError(
                f"This needs an operator, who would be told: {instruction!r} Run it in a "
                "terminal or in the console."
            )
        self.prompt(instruction)

    @property
    def cautions(self) -> tuple[str, ...]:
        """Sentences to show before a scan."""
        return (*self._disagreements, *self.doubts)

    @property
    def frame_shape(self) -> tuple[int, int]:
        """Of upright frames, so it can change when a calibration is applied."""
        return self.geometry.upright_shape(self._camera.shape)

    @property
    def slm_shape(self) -> tuple[int, int]:
        return self._modulator.shape

    @property
    def exposure_ms(self) -> float:
        return self._camera.exposure_ms

    @exposure_ms.setter
    def exposure_ms(self, exposure_ms: float) -> None:
        if not 0 < exposure_ms <= 60_000:
            raise InputError(f"An exposure of {exposure_ms} ms is not possible. Give 0 to 60,000.")
        self.run(partial(self._camera.set_exposure, exposure_ms))

    def set_settling(self, settle_ms: float) -> None:
        """How long the SLM is given after each new pattern."""
        self.settle_ms = settle_ms
        self._modulator.settle_s = settle_ms / 1000 * self.time_scale

    @property
    def waited_ms(self) -> float:
        """How long the last frame's pattern had really been up when its exposure began."""
        return self._modulator.waited_s * 1000

    @property
    def backlash_xy_um(self) -> XY:
        return self._stage.backlash_xy_um

    @property
    def lut(self) -> Sequence[int] | None:
        return self._modulator.lut

    def set_backlash(self, backlash_xy_um: XY) -> None:
        self._stage.backlash_xy_um = backlash_xy_um

    def set_lut(self, lut: Sequence[int] | None) -> None:
        """The grey level to send for each wanted light level, or None to send them as they are."""
        self.run(partial(self._modulator.use_lut, lut))

    def stripes(self, period_px: float, phases: int | None = None) -> list[Image]:
        """SLM images like the rig's own, at another period, for `snap_under`."""
        return self._modulator.stripes(period_px, phases)

    def identity(self) -> dict[str, str]:
        """What a calibration depends on, as the devices and the rig file state it now."""
        return self.run(self._switches.identity)

    def get_property(self, device: str, name: str) -> str:
        return self.run(partial(self._switches.get_property, device, name))

    def set_property(self, device: str, name: str, value: Setting) -> None:
        self.run(partial(self._switches.set_property, device, name, value))
        self.run(self._follow_scene)

    def position(self) -> tuple[float, float, float]:
        """x, y and z in µm, read back. A manual axis is where it was last asked to go."""
        return self.run(self._stage.position)

    def can_reach(self, xy_um: XY | None, z_um: float | None = None) -> bool:
        return self._stage.refusal(xy_um, z_um) is None

    def start_move(self, xy_um: XY | None = None, z_um: float | None = None) -> None:
        """Set the stages going and return; `finish_move` must come before the next frame."""

        def start() -> None:
            self._stage.start(xy_um, z_um)
            if xy_um is not None:
                self._acquisition.prepare(self.geometry)

        self.run(start)
        if self.manual_stage and xy_um is not None:
            self._asked_xy_um = xy_um

    def finish_move(self) -> tuple[float, float, float]:
        """Wait until the stages are there, and give the position that they report."""
        if (target := self._asked_xy_um) is not None:
            x_mm, y_mm = np.divide(target, 1000)
            by_x_mm, by_y_mm = np.subtract(target, self._confirmed_xy_um) / 1000
            if (by_x_mm or by_y_mm) and (self.prompt or not self.has_scene):
                self.ask(
                    f"Move the stage by {by_x_mm:+.3f} mm in x and {by_y_mm:+.3f} mm in y, to "
                    f"x = {x_mm:.3f} mm, y = {y_mm:.3f} mm from where it began"
                    + (", and focus." if self.manual_focus else ".")
                )
            if self.has_scene:
                self.set_property("Scene", "OperatorXYUm", f"{target[0]}:{target[1]}")
            self._asked_xy_um, self._confirmed_xy_um = None, target
        return self.run(self._stage.finish)

    def move_to(
        self, xy_um: XY | None = None, z_um: float | None = None
    ) -> tuple[float, float, float]:
        self.start_move(xy_um, z_um)
        return self.finish_move()

    @contextmanager
    def light(self) -> Iterator[None]:
        """The shutter is open inside, and closed on every way out. These may be nested."""
        if self._ready and self._switches.light_wanted:
            yield
            return
        try:
            self.run(partial(self._switches.want_light, True))
            yield
        finally:
            if self._ready:
                self.run(partial(self._switches.want_light, False), haltable=False)

    def shutter_is_open(self) -> bool:
        """As the shutter itself reports."""
        return self.run(self._switches.shutter_is_open)

    def snap(self, phase_index: int | None = 0) -> Frame:
        """One frame under that phase, or for None under even light of the stripes' mean."""
        modulator = self._modulator
        image = modulator.uniform if phase_index is None else modulator.patterns[phase_index]
        return self.snap_under(image)

    def snap_under(self, image: Image) -> Frame:
        """One frame with this image on the SLM. The shutter is left as it is."""
        if image.dtype != np.uint8 or image.shape != self.slm_shape:
            raise InputError(f"The SLM takes uint8 images of {self.slm_shape} pixels.")
        return self.run(partial(self._acquisition.snap, image, self.geometry))

    def acquire(self, worth_finishing: Callable[[Frame], bool] | None = None) -> Frame:
        """A frame for each phase, (N, H, W); only the first if ``worth_finishing`` declines it."""
        return self.run(partial(self._acquisition.tile, self.geometry, worth_finishing))

    def snap_second_channel(self) -> Frame | None:
        """A frame of the second channel under even light, if the rig has one."""
        channel = self.rig.second_channel
        if channel is None:
            return None
        exposure_ms = self.exposure_ms

        def switch(state: str, to_ms: float) -> None:
            self._switches.select(channel.device, state)
            self._camera.set_exposure(to_ms)

        try:
            self.run(partial(switch, channel.second, channel.exposure_ms or exposure_ms))
            return self.snap(None)
        finally:
            if self._ready:
                self.run(partial(switch, channel.main, exposure_ms), haltable=False)

    def seconds_a_tile(self) -> float:
        """An estimate from the rig file, for planning. An operator takes about ten seconds."""
        rig = self.rig
        step_um = self.frame_shape[1] * self.geometry.pixel_size_um * (1 - rig.overlap)
        move_s = 10 if self.manual_stage else step_um / rig.stage.speed_um_per_s
        frame_ms = (self.exposure_ms + rig.camera.readout_ms) * (1 + rig.camera.discard_frames)
        tile_ms = rig.phases * frame_ms + rig.stage.settle_ms
        if not self.triggered:
            tile_ms += (rig.phases - 1) * self.settle_ms
        if rig.second_channel:
            tile_ms += (rig.second_channel.exposure_ms or self.exposure_ms) + self.settle_ms
        return move_s + tile_ms / 1000

    def _load(self, driver: Driver) -> None:
        rig = self.rig
        configuration = read_configuration(rig.config)
        with driver.commanding("hardware", _LOADING_S):
            self.core = core = loading.new_core(rig, configuration)
            self.roles = roles = loading.load_devices(core, rig, configuration)
            self._switches = Switches(core, driver, roles, rig, configuration)
            self._stage = Stage(core, driver, roles, rig)
            self._switches.set_shutter(False)
            self._camera = Camera(core, driver, roles.camera, rig)
            self._modulator = Modulator(core, driver, roles.slm, rig)
            self._acquisition = Acquisition(
                driver, self._camera, self._modulator, self._switches, rig
            )
            self.simulated = loading.is_simulated(core, roles.camera)
            self.has_scene = self.simulated and "Scene" in core.getLoadedDevices()
            self._follow_scene()
            self._disagreements = tuple(configuration.affine_disagreements())
            if rig.second_channel:
                self._switches.select(rig.second_channel.device, rig.second_channel.main)
        self.sensor = Sensor(saturation_counts=self._camera.saturation_counts)
        self.triggered = self._acquisition.triggered
        self._ready = True

    def _follow_scene(self) -> None:
        """The simulator may run faster than life, and may give the same frame twice by rights."""
        if self.has_scene:
            read = partial(self._switches.get_property, "Scene")
            self.time_scale = float(read("TimeScale"))
            self._camera.noiseless = read("Replay") == "1" or read("Noise") == "0"
        self._stage.settle_s = self.rig.stage.settle_ms / 1000 * self.time_scale
        self._acquisition.readout_s = self.rig.camera.readout_ms / 1000 * self.time_scale
        self.set_settling(self.settle_ms)

    def _close(self, driver: Driver) -> None:
        self._driver, self._ready = None, False

        def unload() -> None:
            with driver.commanding("hardware", self.rig.timeout_s):
                loading.unload(self.core)

        try:
            if hasattr(self, "core"):
                driver.run(unload, haltable=False)
        except DeviceError:
            loading.abandon(self.core)
        finally:
            driver.close()

    def _make_safe(self, light_was_wanted: bool = True) -> None:
        if not self._ready:
            return
        # Work that was cut off inside a `light` block of its own will never leave that block.
        self._switches.light_wanted &= light_was_wanted
        try:
            self._switches.set_shutter(False)
        finally:
            self._stage.stop()
            with suppress(DeviceError):
                self._modulator.stop_sequence()
