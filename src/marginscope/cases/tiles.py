"""One HDF5 file a tile, built in memory so that a kill or a full disk cannot tear it."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from marginscope.errors import StorageError
from marginscope.files.draft import Draft
from marginscope.files.writing import write_durably
from marginscope.kernels import kernel

FORMAT_VERSION = 1


class Take(BaseModel):
    """One visit to a site. A retake has the next ``number``; no take is ever replaced."""

    model_config = ConfigDict(frozen=True)

    site: int
    number: int
    xy_um: tuple[float, float]
    """The top left corner in the face's axes, as the stage reported it."""
    z_um: float | None = None
    exposure_ms: float | None = None
    lamp_checked: bool = False
    """The frames are black, but the lamp was seen to work straight afterwards."""
    simulated: bool = False

    @property
    def file_name(self) -> str:
        return f"{self.site:05d}-{self.number}.h5"


@dataclass(frozen=True, eq=False)
class RawTile:
    take: Take
    frames: NDArray
    """(N, H, W), as the camera gave them. Bare glass and finished sections have one frame."""
    red: NDArray | None = None


def write_tile(folder: Path, tile: RawTile) -> None:
    """When this returns, the tile is on the disk."""
    draft = Draft(tile.frames.nbytes + (0 if tile.red is None else tile.red.nbytes) + 2**17)
    # From format 1.10 on, HDF5 checksums its own headers too.
    with h5py.File(draft, "w", libver=("v110", "v110")) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["take"] = np.bytes_(tile.take.model_dump_json())
        _write_frames(file, "frames", tile.frames)
        if tile.red is not None:
            _write_frames(file, "red", tile.red[None])
    write_durably(folder / tile.take.file_name, draft.blocks(), uncached=True)


def read_tile(path: Path) -> RawTile:
    """The tile, with every checksum verified."""
    try:
        # Tiles never change, and network drives often refuse HDF5's locks.
        with h5py.File(path, "r", locking=False) as file:
            take = Take.model_validate_json(bytes(file.attrs["take"]))
            tile = RawTile(take, file["frames"][()], file["red"][0] if "red" in file else None)
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise StorageError(f"The tile {path} is damaged or missing.") from error
    if take.file_name != path.name:
        raise StorageError(f"The tile {path} was stored as {take.file_name}. Give it that name.")
    return tile


def warm_up() -> None:
    _fletcher32(np.zeros(1, np.uint16))


def _write_frames(file: h5py.File, name: str, frames: NDArray) -> None:
    """HDF5's own Fletcher32 filter takes longer than all the rest, so chunks come finished."""
    dataset = file.create_dataset(
        name, frames.shape, frames.dtype, chunks=(1, *frames.shape[1:]), fletcher32=True
    )
    size = frames[0].nbytes
    chunk = np.empty(size + 4, np.uint8)
    for index, frame in enumerate(frames):
        chunk[:size].view(frames.dtype).reshape(frame.shape)[:] = frame
        chunk[size] = 0
        checksum = _fletcher32(chunk[: size + size % 2].view(np.uint16))
        chunk[size:].view("<u4")[0] = checksum
        dataset.id.write_direct_chunk((index, 0, 0), chunk)


@kernel()
def _fletcher32(words: NDArray[np.uint16]) -> int:
    low = high = 0
    any_set = False
    for start in range(0, len(words), 4096):
        block = words[start : start + 4096]
        total = weighted = 0
        for index in range(len(block)):
            total += np.int64(block[index])  # type: ignore[assignment]
            weighted += np.uint32(len(block) - index) * np.uint32(block[index])  # type: ignore[assignment]
        high = (high + len(block) * low + np.int64(weighted)) % 65535  # type: ignore[assignment]
        low = (low + total) % 65535
        any_set |= total > 0
    # HDF5 sums big-endian words, which multiplies by 256, and writes 65535 for a zero remainder.
    return ((high * 256 - 1) % 65535 + 1) << 16 | ((low * 256 - 1) % 65535 + 1) if any_set else 0
