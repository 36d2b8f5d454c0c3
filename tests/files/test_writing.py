from pathlib import Path

import pytest
from hypothesis import given
from hypothesis.strategies import text

from marginscope.files.listing import expand, safe_name
from marginscope.files.writing import replacing, write_durably


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    write_durably(tmp_path / "a", b"old")

    def fail():
        with replacing(tmp_path / "a") as partial:
            partial.write_bytes(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


def test_a_file_that_windows_briefly_holds_is_still_written(tmp_path, monkeypatch):
    real_replace, refusals = Path.replace, [PermissionError(), PermissionError()]

    def replace(self, target):
        if refusals:
            raise refusals.pop()
        return real_replace(self, target)

    monkeypatch.setattr(Path, "replace", replace)
    write_durably(tmp_path / "a", b"tile")
    assert (tmp_path / "a").read_bytes() == b"tile"


def test_folders_list_in_natural_order_without_strays(tmp_path):
    for name in ("T10.TIF", "t2.tif", "._t2.tif", "Thumbs.db"):
        (tmp_path / name).touch()
    assert [path.name for path in expand([tmp_path], [".tif"])] == ["t2.tif", "T10.TIF"]


@given(text())
def test_any_text_gives_a_name_inside_its_folder(tmp_path, typed):
    path = tmp_path / safe_name(typed)
    path.touch()
    assert path.resolve().parent == tmp_path.resolve()
