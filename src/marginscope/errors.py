"""Errors meant for the user. Each message names the cause and the remedy."""

from importlib.util import find_spec


class MarginscopeError(Exception):
    """Shown to the user as one message, without a traceback."""


class InputError(MarginscopeError, ValueError):
    """A file, option or array cannot be used as given."""


class DeviceError(MarginscopeError):
    """The microscope failed, or was asked for something it must not do."""


class StorageError(MarginscopeError):
    """Data could not be written safely, or stored data is damaged."""


def require_extra(extra: str, *modules: str) -> None:
    """Name the command that installs ``extra`` if any of its ``modules`` is absent."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise MarginscopeError(
            f"This needs {', '.join(missing)}. In the marginscope folder, run: "
            f'python -m pip install ".[{extra}]"'
        )
