"""What is known about a patch of a face. Cases store these numbers, so they never change."""

from enum import IntEnum


class Status(IntEnum):
    """Only ``ASSESSED`` carries a probability; everything above ``GLASS`` is unseen tissue."""

    ASSESSED = 0
    OUTSIDE = 1
    GLASS = 2
    MISSING = 3
    DAMAGED = 4
    DARK = 5
    UNPATTERNED = 6
    PHASE_ERROR = 7
    SATURATED = 8
    BLURRED = 9
    NO_CONTACT = 10
    WEAK_STAIN = 11
    MISPLACED = 12
    CLIPPED = 13
    UNSEGMENTABLE = 14

    @property
    def label(self) -> str:
        """The spelling used in tables and JSON."""
        return self.name.lower().replace("_", "-")

    @property
    def unseen(self) -> bool:
        return self > Status.GLASS

    @property
    def reason(self) -> str:
        """A phrase for the operator."""
        return _REASONS[self]


_REASONS = {
    Status.ASSESSED: "assessed",
    Status.OUTSIDE: "outside the scanned area",
    Status.GLASS: "bare glass",
    Status.MISSING: "not imaged",
    Status.DAMAGED: "the stored tile is damaged",
    Status.DARK: "no light reached the camera",
    Status.UNPATTERNED: "no pattern was seen",
    Status.PHASE_ERROR: "the pattern's phases were repeated or out of step",
    Status.SATURATED: "the camera was saturated",
    Status.BLURRED: "out of focus or blurred",
    Status.NO_CONTACT: "a bubble, or lost contact with the glass",
    Status.WEAK_STAIN: "the stain is too weak",
    Status.MISPLACED: "the stage was not where it should be",
    Status.CLIPPED: "brighter than the face's intensity scale",
    Status.UNSEGMENTABLE: "bright, but no nuclei could be told apart",
}
