"""How long jobs tell a terminal or a window how far they have come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of the step, the units done and the units in all."""


def no_progress(step: str, done: int, total: int) -> None:
    """The default for callers that do not watch."""
