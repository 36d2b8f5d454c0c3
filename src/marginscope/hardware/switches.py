"""The shutter, filter wheels and other settings: devices that are told a state and waited for."""

import time

from marginscope.errors import DeviceError
from marginscope.hardware.configuration import Configuration
from marginscope.hardware.driver import Driver
from marginscope.hardware.loading import Roles
from marginscope.hardware.micromanager import UniMMCore
from marginscope.hardware.rig import Rig, Setting

_CLOSING_TRIES = 3


class Switches:
    def __init__(
        self, core: UniMMCore, driver: Driver, roles: Roles, rig: Rig, configuration: Configuration
    ) -> None:
        self.light_wanted = self._lit = False
        self._core, self._driver, self._roles, self._rig = core, driver, roles, rig
        # Compiled devices stay busy for their Delay line; Python ones know nothing of it.
        self._delays_s = {
            label: float(delay_ms) / 1000
            for label, delay_ms in configuration.fields("Delay")
            if core.isPyDevice(label)
        }

    def want_light(self, wanted: bool) -> None:
        self.light_wanted = wanted
        self.set_shutter(wanted)

    def restore_light(self) -> None:
        """Undo a closing for safety's sake. A retake in the dark would look like bare glass."""
        if self.light_wanted and not self._lit:
            self.set_shutter(True)

    def set_shutter(self, lit: bool) -> None:
        label = self._roles.shutter
        self._lit = False
        with self._driver.commanding("shutter", self._driver.timeout_s):
            if lit:
                self._core.setShutterOpen(label, True)
                self._wait_for(label)
            else:
                self._close(label)
        self._lit = lit

    def shutter_is_open(self) -> bool:
        with self._driver.commanding("shutter"):
            return bool(self._core.getShutterOpen(self._roles.shutter))

    def select(self, device: str, state: str) -> None:
        """Choose a preset of a configuration group, or a position of a state device."""
        core = self._core
        with self._driver.commanding(f"channel switch {device!r}", self._driver.timeout_s):
            if core.isGroupDefined(device):
                core.setConfig(device, state)
                labels = {setting[0] for setting in core.getConfigData(device, state)} - {"Core"}
            else:
                core.setStateLabel(device, state)
                labels = {device}
            for label in labels:
                self._wait_for(label)

    def get_property(self, device: str, name: str) -> str:
        with self._driver.commanding(f"device {device!r}"):
            return str(self._core.getProperty(device, name))

    def set_property(self, device: str, name: str, value: Setting) -> None:
        with self._driver.commanding(f"device {device!r}", self._driver.timeout_s):
            self._core.setProperty(device, name, value)
            self._wait_for(device)

    def identity(self) -> dict[str, str]:
        core, rig, camera, slm = self._core, self._rig, self._roles.camera, self._roles.slm
        with self._driver.commanding("hardware"):
            serials = [
                str(core.getProperty(camera, name))
                for name in ("CameraID", "SerialNumber", "Serial Number")
                if core.hasProperty(camera, name)
            ]
            if "Scene" in core.getLoadedDevices() and core.hasProperty("Scene", "RigSeed"):
                serials.append(f"of simulated rig {core.getProperty('Scene', 'RigSeed')}")
            binned = core.hasProperty(camera, "Binning")
            turret = core.getStateLabel(rig.devices.objective) if rig.devices.objective else ""
            x, y, width, height = core.getROI()
            kind = "binary" if rig.pattern.binary else "grey"
            return {
                "camera": " ".join([core.getDeviceName(camera), *serials]),
                "binning": str(core.getProperty(camera, "Binning")) if binned else "1",
                "sensor area": f"{width} x {height} px from ({x}, {y})",
                "objective": f"{rig.objective} {turret}".strip(),
                "SLM": f"{core.getSLMWidth(slm)} x {core.getSLMHeight(slm)} px",
                "pattern": f"{rig.phases} {kind} phases, period {rig.pattern.period_px:g} px "
                f"at {rig.pattern.angle_deg:g}°",
                "stage axes": ("-x" if rig.stage.reverse_x else "+x")
                + (" -y" if rig.stage.reverse_y else " +y"),
            }

    def _close(self, label: str) -> None:
        # A garbled reply on a serial line must not be why the light stays on.
        for tries_left in reversed(range(_CLOSING_TRIES)):
            try:
                self._core.setShutterOpen(label, False)
            except Exception as error:
                if not tries_left:
                    raise DeviceError(
                        f"The shutter could not be closed ({error}), so the light may still be "
                        "on. Switch the lamp off by hand, then check the shutter's cable."
                    ) from error
            else:
                return

    def _wait_for(self, label: str) -> None:
        ready_s = time.perf_counter() + self._delays_s.get(label, 0.0)
        if not self._driver.poll(lambda: not self._core.deviceBusy(label), self._driver.timeout_s):
            raise TimeoutError("it stayed busy")
        self._driver.sleep_until(ready_s)
