from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from marginscope.errors import InputError
from marginscope.files.text import read_json, read_text, validated

TEXTS = ["µm", "é", "a,b\n1,2\n", "Größe;Dicke (µm)\nMüller;3,5\n", "x = 5 °C ± 1\n", "A", ""]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_comes_back_however_it_was_saved(tmp_path, text, encoding, line_end):
    path = tmp_path / "a.txt"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_text(path) == text


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), max_size=30))
def test_utf8_is_never_mistaken(tmp_path, text):
    path = tmp_path / "a.txt"
    path.write_bytes(f"name,group\n{text},a\n".encode())
    assert read_text(path) == f"name,group\n{text},a\n"


def test_unusable_files_are_named(tmp_path):
    path = tmp_path / "a.json"
    with pytest.raises(InputError, match="Check the path"):
        read_text(path)
    path.write_bytes(b" " * 1_000_001)
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_text(path, limit_mb=1)
    path.write_bytes(bytes(range(256)) + b"\x81")
    with pytest.raises(InputError, match="not a text file"):
        read_text(path)
    for text in '{"a": [1,', "[" * 100_000:
        path.write_text(text)
        with pytest.raises(InputError, match="not valid JSON"):
            read_json(path)


def test_every_problem_is_in_one_message():
    class Rig(BaseModel):
        name: str
        exposure_ms: float

    with pytest.raises(InputError, match=r"not a usable rig. name: .*; exposure_ms: "):
        validated(Rig, {"exposure_ms": "long"}, Path("r.toml"), "rig")
