"""A job that other processes can import, steered by the text of its input."""

import os

import numpy as np

from marginscope.errors import InputError


def count_letters(source, folder, progress, factor=1):
    text = source.read_text()
    if folder:
        assert not any(folder.iterdir())
        (folder / "copy.txt").write_text(text)
    if text == "crash":
        os._exit(3)
    if text == "bad":
        raise InputError("It is bad. Mend it.")
    if text == "bug":
        raise KeyError("oops")
    progress("Counting", 1, 1)
    return {"letters": np.int64(len(text) * factor), "run": {"id": os.urandom(8).hex()}}
