"""The console's colours: dim enough for a dark room, and never told apart by red against green."""

CANVAS = "#0d1117"
PANEL = "#161b23"
RAISED = "#222a35"
LINE = "#303a48"
TEXT = "#d5dce5"
QUIET = "#8f9cad"
FAINT = "#566273"
BLUE = "#56b4e9"
ORANGE = "#ff9130"
YELLOW = "#f0e442"
GREEN = "#2fd6a4"
RED = "#c8352b"

REGION_COLOURS = {
    "Tumor": "#ff5c8a",
    "Normal": "#7fdfff",
    "Necrosis": "#b9a27a",
    "Stroma": "#8fa8ff",
    "Vessel": "#f0e442",
    "Ignore*": "#b4b4b4",
}
"""The classes on offer, spelled as in QuPath."""


def region_colour(label: str) -> str:
    return REGION_COLOURS.get(label, "#cc79a7")


def rgb(colour: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue
