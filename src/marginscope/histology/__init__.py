"""Follow-up analyses of stained slides: viability, immunohistochemistry and vessels."""

from typing import Any

__all__ = ["texture_features"]


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that the other analyses do not load the compiler.
    if name == "texture_features":
        from marginscope.histology.viability.texture import texture_features

        return texture_features
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
