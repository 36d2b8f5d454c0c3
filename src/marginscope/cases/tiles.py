"""One HDF5 file a tile, built in memory so that a kill or a full disk cannot tear it."""

import mmap
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from marginscope.errors import StorageError
from marginscope.files.writing import write_durably
from marginscope.kernels import kernel

FORMAT_VERSION = 1
_TAKE_TYPE = "S1024"
_kept = threading.local()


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
    take = np.array([tile.take.model_dump_json()], _TAKE_TYPE)
    stacks = {"take": take, "frames": tile.frames}
    if tile.red is not None:
        stacks["red"] = tile.red[None]
    image, offsets = _blank_file(stacks)
    for name, stack in stacks.items():
        for index, offset in enumerate(offsets[name]):
            _fill_chunk(image[offset:], stack[index : index + 1])
    write_durably(folder / tile.take.file_name, image.data, uncached=True)


def read_tile(path: Path) -> RawTile:
    """The tile, with every checksum verified."""
    try:
        # Tiles never change, and network drives often refuse HDF5's locks.
        with h5py.File(path, "r", locking=False) as file, path.open("rb") as raw:
            take = Take.model_validate_json(bytes(file["take"][0]))
            red = _read_stack(file["red"], raw)[0] if "red" in file else None
            tile = RawTile(take, _read_stack(file["frames"], raw), red)
    except (OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise StorageError(f"The tile {path} is damaged or missing.") from error
    if take.file_name != path.name:
        raise StorageError(f"The tile {path} was stored as {take.file_name}. Give it that name.")
    return tile


def warm_up() -> None:
    _fletcher32(np.zeros(1, np.uint16))


def _blank_file(stacks: Mapping[str, NDArray]) -> tuple[NDArray[np.uint8], dict[str, list[int]]]:
    """A whole HDF5 file with room for these stacks, and where each of their chunks lies in it.

    A thread fills the same one again for each tile. Through HDF5, the copies and checksums would
    hold the GIL for milliseconds while the stage waits.
    """
    key = tuple((name, stack.shape, stack.dtype) for name, stack in stacks.items())
    kept = vars(_kept).setdefault("files", {})
    if key in kept:
        return kept[key]
    # From format 1.10 on, HDF5 checksums its own headers too.
    with h5py.File.in_memory(libver=("v110", "v110"), alignment_interval=64) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        offsets = {name: _add_blank(file, name, stack) for name, stack in stacks.items()}
        file.flush()
        content = np.frombuffer(file.id.get_file_image(), np.uint8)
    image = np.frombuffer(mmap.mmap(-1, len(content) + -len(content) % mmap.PAGESIZE), np.uint8)
    image[: len(content)] = content
    # A face has two kinds of tile: glass and tissue.
    if len(kept) == 2:
        kept.clear()
    kept[key] = image, offsets
    return image, offsets


def _add_blank(file: h5py.File, name: str, stack: NDArray) -> list[int]:
    one = stack[:1]
    dataset = file.create_dataset(name, stack.shape, stack.dtype, chunks=one.shape, fletcher32=True)
    corners = [(index, *[0] * (stack.ndim - 1)) for index in range(len(stack))]
    for corner in corners:
        dataset.id.write_direct_chunk(corner, bytes(one.nbytes + 4))
    return [dataset.id.get_chunk_info_by_coord(corner).byte_offset for corner in corners]


def _fill_chunk(chunk: NDArray[np.uint8], values: NDArray) -> None:
    """As HDF5's Fletcher32 filter stores it: the values, then their checksum."""
    size = values.nbytes
    chunk[:size].view(values.dtype).reshape(values.shape)[:] = values
    chunk[size : size + 4].view("<u4")[0] = _checksum(chunk, size)


def _read_stack(dataset: h5py.Dataset, raw: BufferedReader) -> NDArray:
    """HDF5 would take several times as long over the checksums, and hold the GIL."""
    stack = np.empty(dataset.shape, dataset.dtype)
    size = stack[0].nbytes
    chunk = np.empty(size + 4, np.uint8)
    for index, frame in enumerate(stack):
        raw.seek(dataset.id.get_chunk_info_by_coord((index, 0, 0)).byte_offset)
        whole, stored = raw.readinto(chunk.data) == len(chunk), int(chunk[size:].view("<u4")[0])
        if not whole or stored != _checksum(chunk, size):
            raise ValueError("wrong checksum")
        frame[:] = chunk[:size].view(stack.dtype).reshape(frame.shape)
    return stack


def _checksum(chunk: NDArray[np.uint8], size: int) -> int:
    """Of the first ``size`` bytes. The next is cleared, to make whole words."""
    chunk[size] = 0
    return _fletcher32(chunk[: size + size % 2].view(np.uint16))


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
