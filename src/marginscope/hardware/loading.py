"""Load a rig's devices into a core and find which plays each role."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from marginscope.errors import DeviceError
from marginscope.hardware.adapters import adapter_folder
from marginscope.hardware.configuration import CORE_ROLES, Configuration
from marginscope.hardware.micromanager import CMMCore, DeviceType, UniMMCore, load_from_string
from marginscope.hardware.rig import Rig

_SCREEN_LABEL = "ScreenSLM"
_TEST_LIBRARIES = ("DemoCamera", "SequenceTester", "FakeCamera")
_KINDS = {
    "camera": (DeviceType.Camera, "camera"),
    "slm": (DeviceType.SLM, "SLM"),
    "xy": (DeviceType.XYStage, "XY stage"),
    "z": (DeviceType.Stage, "focus drive"),
    "shutter": (DeviceType.Shutter, "shutter"),
}
_WITHOUT = {
    "slm": "Add one, or set slm_screen under [devices] for an SLM that acts as a monitor.",
    "xy": "Add one, or set manual = true under [stage].",
    "z": "Add one, or set manual_focus = true under [stage].",
    "shutter": "Add one; Micro-Manager's Utilities can make one of a switch or an output.",
}


class CannotStart(DeviceError):
    """Everything that keeps a rig from loading, in one message."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("The microscope cannot start. " + " ".join(problems))
        self.problems = problems


@dataclass(frozen=True)
class Roles:
    """Device labels. An axis that the operator moves has an empty one."""

    camera: str
    slm: str
    xy: str
    z: str
    shutter: str


def problems_before_loading(
    configuration: Configuration, mm_path: Path | None
) -> tuple[Path | None, list[str]]:
    """The folder of adapters, if any are needed, and all that can be seen to be wrong already."""
    problems = [*configuration.problems, *configuration.test_windows()]
    libraries = {device.library for device in configuration.devices if not device.python}
    folder, lacking = adapter_folder(libraries, mm_path) if libraries else (None, [])
    return folder, problems + lacking


def new_core(rig: Rig, configuration: Configuration) -> UniMMCore:
    """An empty core that can find every adapter that the configuration names."""
    folder, problems = problems_before_loading(configuration, rig.mm_path)
    if problems:
        raise CannotStart(problems)
    core = UniMMCore(mm_path=folder and str(folder))
    # The core calls back from a thread of its own, which aborts Python if it does so during exit.
    CMMCore.registerCallback(core, None)
    return core


def load_devices(core: UniMMCore, rig: Rig, configuration: Configuration) -> Roles:
    """Run the configuration and the rig's properties, and leave the light to our own control."""
    try:
        load_from_string(core, configuration.loadable_text(), str(configuration.path))
        if rig.devices.slm_screen is not None:
            core.loadDevice(_SCREEN_LABEL, "marginscope.hardware.screen", "ScreenSLM")
            core.setProperty(_SCREEN_LABEL, "Screen", rig.devices.slm_screen)
            core.initializeDevice(_SCREEN_LABEL)
    except Exception as error:
        raise CannotStart([*_failed_devices(core), sentence(error)]) from error
    # Autoshutter never opens a Python shutter, and can leave a compiled one open after a fault.
    core.setAutoShutter(False)
    problems = list(_failed_devices(core))
    problems = problems or list(_set_properties(core, rig))
    labels = {}
    for role in _KINDS:
        try:
            labels[role] = _label_of(role, core, rig, configuration)
        except DeviceError as error:
            problems.append(str(error))
    if problems:
        raise CannotStart(problems)
    roles = Roles(**labels)
    core.setCameraDevice(roles.camera)
    core.setShutterDevice(roles.shutter)
    return roles


def unload(core: UniMMCore) -> None:
    """Apply the configuration's own Shutdown preset, as Micro-Manager does, and free the ports."""
    # Every shutter, since a configuration that failed half way may have opened any.
    for label in core.getLoadedDevicesOfType(DeviceType.Shutter):
        with suppress(Exception):
            core.setShutterOpen(label, False)
    with suppress(Exception):
        if core.isConfigDefined("System", "Shutdown"):
            core.setConfig("System", "Shutdown")
    with suppress(Exception):
        core.unloadAllDevices()
        return
    # One device that fails to shut down must not keep the others loaded.
    for label in list(core._pydevices):
        with suppress(Exception):
            core.unloadDevice(label)
    abandon(core)
    with suppress(Exception):
        core.unloadAllDevices()


def abandon(core: UniMMCore) -> None:
    """Forget Python devices: the core's finaliser would wait for a hung one when Python exits."""
    core._pydevices._devices.clear()


def is_simulated(core: UniMMCore, camera: str) -> bool:
    """Whether the pictures are made up. A camera that wraps others may be showing any of them."""
    cameras = [camera]
    if core.getDeviceLibrary(camera) == "Utilities":
        cameras = list(core.getLoadedDevicesOfType(DeviceType.Camera))
    return any(
        core.getDeviceLibrary(label) in _TEST_LIBRARIES or core.hasProperty(label, "Simulated")
        for label in cameras
    )


def sentence(error: BaseException) -> str:
    """A device's own words about its failure, on one line and with a full stop."""
    words = error.args[0] if isinstance(error, KeyError) and error.args else error
    return (" ".join(str(words).split()) or type(error).__name__).rstrip(".") + "."


def _failed_devices(core: UniMMCore) -> Iterator[str]:
    # The core only logs a Python device's failure, and keeps the reason to itself.
    for label in core._pydevices:
        state = core._pydevices[label]._initialized_
        if isinstance(state, BaseException):
            yield f"{label} did not start: {sentence(state)}"


def _set_properties(core: UniMMCore, rig: Rig) -> Iterator[str]:
    for label, settings in rig.properties.items():
        if label not in core.getLoadedDevices():
            yield f"[properties.{label}] names no device of {rig.config.name}. Check its spelling."
            continue
        for name, value in settings.items():
            try:
                core.setProperty(label, name, value)
            except Exception as error:
                yield f"{label} refused {name} = {value!r}: {sentence(error)}"


def _label_of(role: str, core: UniMMCore, rig: Rig, configuration: Configuration) -> str:
    if (role == "xy" and rig.stage.manual) or (role == "z" and rig.stage.manual_focus):
        return ""
    if role == "slm" and rig.devices.slm_screen is not None:
        return _SCREEN_LABEL
    kind, noun = _KINDS[role]
    found = list(core.getLoadedDevicesOfType(kind))
    label = getattr(rig.devices, role) or configuration.core_role(CORE_ROLES[role])
    if label in found or (not label and len(found) == 1):
        if role == "z" and rig.limits.z_um is None:
            raise DeviceError("Give z_um under [limits], so that the objective cannot be crashed.")
        return str(label or found[0])
    if not found:
        raise DeviceError(f"{rig.config.name} has no {noun}. {_WITHOUT.get(role, 'Add one.')}")
    wrong = f"{label!r} is not a {noun} of {rig.config.name}. " if label else ""
    raise DeviceError(f"{wrong}Set {role} under [devices] to one of: {', '.join(found)}.")
