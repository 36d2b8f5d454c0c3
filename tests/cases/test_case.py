import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays
from hypothesis.strategies import sampled_from

from marginscope import open_case
from marginscope.cases.case import writing_case
from marginscope.cases.tiles import RawTile, Take, read_tile, write_tile
from marginscope.errors import InputError, StorageError

TAKE = Take(site=3, number=1, xy_um=(1.5, -2))


@given(
    arrays.arrays(
        sampled_from([np.uint8, np.uint16, np.int32, np.float32]),
        arrays.array_shapes(min_dims=3, max_dims=3, max_side=9),
    )
)
def test_hdf5_itself_accepts_our_checksums(tmp_path, frames):
    write_tile(tmp_path, RawTile(TAKE, frames))
    with h5py.File(tmp_path / "00003-1.h5") as file:
        assert file["frames"].fletcher32
        np.testing.assert_array_equal(file["frames"], frames)


@pytest.mark.parametrize("top", [1, 4096, 65536])
def test_a_full_size_tile_reads_back(tmp_path, top):
    frames = np.random.default_rng(0).integers(0, top, (3, 1040, 1376), np.uint16)
    frames[1] = top - 1
    write_tile(tmp_path, RawTile(TAKE, frames, frames[2]))
    tile = read_tile(tmp_path / TAKE.file_name)
    assert tile.take == TAKE
    np.testing.assert_array_equal(tile.frames, frames)
    np.testing.assert_array_equal(tile.red, frames[2])


def test_no_flipped_bit_changes_a_tile_unnoticed(tmp_path):
    random = np.random.default_rng(0)
    frames = random.integers(0, 4096, (3, 16, 16), np.uint16)
    write_tile(tmp_path, RawTile(TAKE, frames))
    path = tmp_path / TAKE.file_name
    sound, noticed = path.read_bytes(), 0
    for place in random.integers(0, len(sound), 150):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 4]) + sound[place + 1 :])
        try:
            tile = read_tile(path)
        except StorageError:
            noticed += 1
        else:
            assert (tile.take, tile.frames.tolist()) == (TAKE, frames.tolist())
    assert noticed > 30


def test_a_torn_line_in_the_log_spoils_no_other(tmp_path):
    with writing_case(tmp_path) as case:
        case.log("first")
        with (tmp_path / "events.jsonl").open("a") as file:
            file.write('{"kind": "to')
        case.log("second", comment="two\nlines")
    assert [event["kind"] for event in open_case(tmp_path).events()] == ["first", "second"]


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "case.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer marginscope"):
        open_case(tmp_path)


def test_an_opened_case_cannot_be_written(tmp_path):
    with writing_case(tmp_path, "A 1"):
        pass
    assert open_case(str(tmp_path)).case_id == "A 1"
    with pytest.raises(StorageError, match="reading only"):
        open_case(tmp_path).log("anything")
