"""The surroundings that nnU-Net expects, so that the user sets up none of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import torch

from marginscope.errors import InputError


def choose_device(name: str | None) -> torch.device:
    """The GPU where there is one, unless ``name`` says otherwise."""
    available = {"cuda": torch.cuda.is_available(), "cpu": True, "mps": torch.mps.is_available()}
    name = name or next(kind for kind, present in available.items() if present)
    if not available.get(name):
        usable = " or ".join(kind for kind, present in available.items() if present)
        raise InputError(f"torch finds no device {name!r} here. Use --device {usable}.")
    return torch.device(name)


@contextmanager
def default_environment(**variables: str) -> Iterator[None]:
    """Set those of nnU-Net's variables that the user has not."""
    with patch.dict(os.environ, variables | dict(os.environ)):
        yield


@contextmanager
def workspace(model: Path) -> Iterator[None]:
    """Point nnU-Net's folders into ``model``, and send what it prints to a log there."""
    folders = {f"nnUNet_{name}": str(model / name) for name in ("raw", "preprocessed", "results")}
    with (
        patch.dict(os.environ, folders),
        # Compiling the network needs a C compiler, which few users have.
        default_environment(nnUNet_compile="false"),
        (model / "nnunet.log").open("a", buffering=1, encoding="utf-8") as log,
        redirect_stdout(log),
    ):
        yield
