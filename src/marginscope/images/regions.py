"""Regions drawn on a slide: reading them, and the area that they select."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from marginscope.errors import InputError
from marginscope.files.listing import files_in
from marginscope.images.regions_formats import Region, geojson_regions, imagej_regions, mask_regions
from marginscope.images.regions_raster import outline, polygons_of, rasterise
from marginscope.images.slides import blaming

__all__ = [
    "REGION_SUFFIXES",
    "Region",
    "is_exclusion",
    "is_tumour",
    "name_key",
    "outline",
    "rasterise",
    "read_area",
    "read_regions",
    "regions_file",
    "selected_area",
]

_MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg")
REGION_SUFFIXES = (".geojson", ".json", ".roi", ".zip", *_MASK_SUFFIXES)


def read_regions(path: Path, slide_shape: tuple[int, int] | None = None) -> list[Region]:
    """Every shape in a file, points and lines included. A mask is scaled to ``slide_shape``."""
    suffix = path.suffix.lower()
    if suffix not in REGION_SUFFIXES:
        raise InputError(
            f"{path} is not a kind of regions file that can be read. Export GeoJSON from QuPath, "
            "or save ImageJ's .roi or .zip, or a PNG or TIFF mask."
        )
    with blaming(path):
        if suffix in _MASK_SUFFIXES:
            regions = mask_regions(path, slide_shape)
        else:
            regions = imagej_regions(path) if suffix in (".roi", ".zip") else geojson_regions(path)
    if not regions:
        raise InputError(f"{path} holds no region. Draw one and save it again.")
    return regions


def is_exclusion(region: Region) -> bool:
    """Whether its class or name says to leave it out, as QuPath's ``Ignore*`` does."""
    words = r"(?<![a-z])(ignor|exclu|art[ei]fact|folds?(?![a-z]))"
    return bool(re.search(words, f"{region.classification} {region.name}", re.IGNORECASE))


def is_tumour(region: Region) -> bool:
    return bool(re.match(r"\s*tumou?r", region.label, re.IGNORECASE))


def selected_area(
    regions: Sequence[Region],
    slide_shape: tuple[int, int],
    path: Path,
    *,
    tumour_only: bool = False,
) -> BaseGeometry:
    """The union of the regions, less the exclusions, within the slide. ``path`` is for messages.

    Exclusions alone select the rest of the slide. With ``tumour_only``, if any region is labelled
    tumour then only those count, and other classes drawn in them (necrosis, stroma) are cut out.
    """
    shapes = [region for region in regions if region.geometry.area > 0]
    if not shapes:
        raise InputError(f"{path} holds only points or lines. Draw a closed outline.")
    shapes = [region for region in shapes if not region.is_detection] or shapes
    wanted = [region for region in shapes if not is_exclusion(region)]
    cut = [region.geometry for region in shapes if is_exclusion(region)]
    if tumour_only and any(map(is_tumour, wanted)):
        tumour = [region for region in wanted if is_tumour(region)]
        others = (r.geometry for r in wanted if r.classification and not is_tumour(r))
        cut += [other for other in others if not _surrounds(other, tumour)]
        wanted = tumour
    area = shapely.box(0, 0, slide_shape[1], slide_shape[0])
    if wanted:
        area = area.intersection(shapely.union_all([region.geometry for region in wanted]))
    if area.area == 0:
        raise InputError(
            f"The regions in {path} lie outside the image, which is {slide_shape[1]} x "
            f"{slide_shape[0]} pixels. Give regions drawn on this image, in its own pixels."
        )
    area = shapely.MultiPolygon(
        list(polygons_of(area.difference(shapely.union_all(cut)) if cut else area))
    )
    if area.is_empty:
        raise InputError(f"The exclusions in {path} cover everything. Leave something to analyse.")
    return area


def _surrounds(shape: BaseGeometry, regions: Sequence[Region]) -> bool:
    """An outline of the whole section is not a hole in the tumour that it holds."""
    return any(
        shape.area > most and shape.intersection(region.geometry).area > most
        for region in regions
        for most in [0.9 * region.geometry.area]
    )


def name_key(name: str) -> str:
    """The form in which file names are compared. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).casefold()


def regions_file(path: Path, slide_path: Path) -> Path:
    """``path`` itself or, if it is a folder, the file in it that is named after the slide."""
    if not path.is_dir():
        return path
    name = name_key(slide_path.name)
    stems = {name, Path(name).stem, Path(name).stem.removesuffix(".ome")}
    for candidate in files_in(path, REGION_SUFFIXES):
        if name_key(candidate.stem) in stems and not candidate.samefile(slide_path):
            return candidate
    raise InputError(
        f"{path} holds no regions for {slide_path.name}. Add {slide_path.stem}.geojson to it."
    )


def read_area(
    path: Path | None, slide_path: Path, slide_shape: tuple[int, int], *, tumour_only: bool = False
) -> BaseGeometry | None:
    """What a ``--regions`` option selects on one slide; ``None`` stands for all of it."""
    if path is None:
        return None
    path = regions_file(path, slide_path)
    return selected_area(
        read_regions(path, slide_shape), slide_shape, path, tumour_only=tumour_only
    )
