"""Pixel sizes and stage positions, as OME, ImageJ and Micro-Manager record them in TIFF."""

import json
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from tifffile import TiffFile, TiffPage

_UM_PER_UNIT = {
    "nm": 1e-3,
    "µm": 1.0,
    "μm": 1.0,
    "\\u00b5m": 1.0,
    "um": 1.0,
    "micron": 1.0,
    "microns": 1.0,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    # OME's default for stage positions; the programs that leave it there write micrometres.
    "reference frame": 1.0,
}
_UM_PER_RESOLUTION_UNIT = {2: 25_400.0, 3: 1e4, 4: 1e3, 5: 1.0}
# 1200 dpi is 21 µm. Anything that coarse is a screen's or a printer's, not a microscope's.
_COARSEST_BELIEVED_UM = 20.0


def believed_pixel_size_um(pixels_per_unit: float, unit_um: float) -> float | None:
    """The pixel size that a bare resolution field implies, unless it is a placeholder."""
    size_um = unit_um / pixels_per_unit if pixels_per_unit > 1 else None
    return size_um if size_um and size_um <= _COARSEST_BELIEVED_UM else None


def pixel_size_um(tiff: TiffFile) -> float | None:
    pixels = _ome(tiff).find(".//{*}Pixels")
    if pixels is not None and (size_um := _ome_length_um(pixels, "PhysicalSizeX")):
        return size_um
    page = tiff.pages.first
    if acquisition := micro_manager_fields(tiff, page):
        # Micro-Manager writes 0 for an uncalibrated objective.
        size_um = float(acquisition.get("PixelSizeUm") or acquisition.get("PixelSize_um") or 0)
        return size_um or None
    per_unit = page.resolution[0]
    imagej_unit = str((tiff.imagej_metadata or {}).get("unit", "")).lower()
    if imagej_unit in _UM_PER_UNIT and imagej_unit != "cm" and per_unit > 0:
        return _UM_PER_UNIT[imagej_unit] / per_unit
    return believed_pixel_size_um(per_unit, _UM_PER_RESOLUTION_UNIT.get(page.resolutionunit, 0))


def micro_manager_fields(tiff: TiffFile, page: TiffPage) -> Mapping[str, Any]:
    """A frame's acquisition record: its own tag in a stack, ImageJ's Info in a single image."""
    if fields := page.tags.valueof("MicroManagerMetadata"):
        return fields
    info = str((tiff.imagej_metadata or {}).get("Info", ""))
    if len(tiff.pages) == 1 and info.lstrip().startswith("{") and '"XPositionUm"' in info:
        return json.loads(info)
    return {}


def ome_positions_xy_um(tiff: TiffFile) -> dict[int, tuple[float, float]]:
    """The stage position of each page that the OME description gives one for."""
    root = _ome(tiff)
    positions = {}
    for pixels in root.iterfind(".//{*}Pixels"):
        planes = pixels.findall("{*}Plane")
        for index, page in enumerate(_pages_here(pixels, root.get("UUID"), len(tiff.pages))):
            if planes:
                plane = planes[min(index, len(planes) - 1)]
                x_um, y_um = (_ome_length_um(plane, f"Position{axis}") for axis in "XY")
                if x_um is not None and y_um is not None:
                    positions[page] = (x_um, y_um)
    return positions


def _pages_here(pixels: ElementTree.Element, file_uuid: str | None, page_count: int) -> list[int]:
    pages: list[int] = []
    for data in pixels.iterfind("{*}TiffData"):
        if file_uuid is None or data.findtext("{*}UUID", file_uuid) == file_uuid:
            first = int(data.get("IFD", 0))
            count = int(data.get("PlaneCount", 1 if "IFD" in data.attrib else page_count))
            pages += range(first, min(first + count, page_count))
    return pages


def _ome(tiff: TiffFile) -> ElementTree.Element:
    return ElementTree.fromstring(tiff.ome_metadata or "<none/>")


def _ome_length_um(element: ElementTree.Element, name: str) -> float | None:
    unit_um = _UM_PER_UNIT.get(element.get(f"{name}Unit", "µm").lower())
    value = element.get(name)
    return float(value) * unit_um if value and unit_um else None
