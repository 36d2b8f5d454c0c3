"""Read the text files that people type or save."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from marginscope.errors import InputError


def read_bytes(path: Path, limit_mb: int) -> bytes:
    try:
        if path.stat().st_size > limit_mb * 1e6:
            raise InputError(f"{path} is over the limit of {limit_mb} MB. Is it the right file?")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: Path, limit_mb: int = 50) -> str:
    """The file's text with plain line ends, as an editor or a spreadsheet may have saved it."""
    data = read_bytes(path, limit_mb)
    # Excel's plain CSV is cp1252. Statistical guessers take some valid UTF-8 for that too.
    for encoding in json.detect_encoding(data), "cp1252":
        with suppress(UnicodeDecodeError):
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")


def read_json(path: Path, limit_mb: int = 50) -> Any:
    text = read_text(path, limit_mb)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Is it cut short?") from error


def validated[M: BaseModel](model: type[M], data: Any, path: Path, kind: str) -> M:
    """Build ``model`` from a file's ``data``, reporting all that is wrong in one message."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, item['loc'])) or 'the file'}: {item['msg']}"
            for item in error.errors()[:10]
        )
        raise InputError(f"{path} is not a usable {kind}. {problems}.") from error


def storable(name: str) -> str:
    """A file name or an argument, without the bytes that are not text and that JSON refuses."""
    return os.fsencode(name).decode(errors="replace")
