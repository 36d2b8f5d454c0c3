"""Read the text files that people type or save."""

import json
from pathlib import Path
from typing import Any, TypeVar

from charset_normalizer import from_bytes
from pydantic import BaseModel, ValidationError

from marginscope.errors import InputError

M = TypeVar("M", bound=BaseModel)


def read_text(path: Path, limit_mb: int = 50) -> str:
    """The file's text with plain line ends, as an editor or a spreadsheet may have saved it."""
    try:
        if path.stat().st_size > limit_mb * 1e6:
            raise InputError(f"{path} is over the limit of {limit_mb} MB. Is it the right file?")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    text = from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0, language_threshold=1.0
    ).best()
    if text is None:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, limit_mb: int = 50) -> Any:
    text = read_text(path, limit_mb)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Is it cut short?") from error


def validated(model: type[M], data: Any, path: Path, kind: str) -> M:
    """Build ``model`` from a file's ``data``, reporting all that is wrong in one message."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, item['loc'])) or 'the file'}: {item['msg']}"
            for item in error.errors()[:10]
        )
        raise InputError(f"{path} is not a usable {kind}. {problems}.") from error
