"""Open scanners' formats through OpenSlide, and ordinary pictures through Pillow."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile

from marginscope.errors import require_extra
from marginscope.images.slides_levels import (
    MOST_PIXELS_IN_ONE_PIECE,
    Level,
    Source,
    are_square,
    level_downsample,
    to_rgb8,
    too_large_a_piece,
    white_level,
)
from marginscope.images.tiff_metadata import believed_pixel_size_um

_BLOCK_PX = 512
# Pillow refuses a picture of twice its limit, and warns of one above it.
Image.MAX_IMAGE_PIXELS = int(MOST_PIXELS_IN_ONE_PIECE / 2)
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def open_scanner_file(path: Path) -> Source:
    """Cropped to the scanned bounds, as QuPath shows it, so that their coordinates agree."""
    require_extra("histology", "openslide")
    import openslide

    slide = openslide.OpenSlide(path)
    recorded = slide.properties
    left, top = (int(recorded.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    width = int(recorded.get("openslide.bounds-width", slide.dimensions[0]))
    height = int(recorded.get("openslide.bounds-height", slide.dimensions[1]))

    def level(index: int) -> Level:
        step = _BLOCK_PX * slide.level_downsamples[index]

        def decode(row: int, column: int) -> np.ndarray:
            corner_xy = (left + round(column * step), top + round(row * step))
            block = slide.read_region(corner_xy, index, (_BLOCK_PX, _BLOCK_PX))
            return to_rgb8(np.asarray(block), alpha=True)

        downsample = level_downsample(slide.dimensions, slide.level_dimensions[index])
        shape = (max(int(height / downsample), 1), max(int(width / downsample), 1))
        return Level(shape, downsample, (_BLOCK_PX, _BLOCK_PX), decode)

    x_um, y_um = (float(recorded.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    size_um = x_um if 0 < x_um < 50 and are_square(x_um, y_um) else None
    return Source([level(index) for index in range(slide.level_count)], size_um, slide.close)


def open_pillow(path: Path) -> ImageFile:
    """A picture that is not yet decoded, if its header is within the size limit."""
    try:
        return Image.open(path)
    except Image.DecompressionBombError as error:
        raise too_large_a_piece(path) from error


def open_picture(path: Path) -> Source:
    """PNG, JPEG and the like, turned upright. They can only be decoded whole."""
    with open_pillow(path) as picture:
        x_dpi, y_dpi = map(float, picture.info.get("dpi", (0, 0)))
        size_um = believed_pixel_size_um(x_dpi, 25_400) if are_square(x_dpi, y_dpi) else None
        deep_png = picture.format == "PNG" and ";16" in str(picture.tile[0].args)
        ImageOps.exif_transpose(picture, in_place=True)
    if deep_png:
        # Pillow would keep only the upper byte of colour, which is nearly black in 12-bit data.
        import imagecodecs

        samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        alpha = samples.shape[2] in (2, 4)
        white = white_level(samples[..., : -1 if alpha else None].max(), samples.dtype)
        if alpha:
            samples[..., -1] = samples[..., -1] * (white / 65535)

    def decode(row: int, column: int) -> np.ndarray:
        top, left = row * _BLOCK_PX, column * _BLOCK_PX
        if deep_png:
            return to_rgb8(samples[top : top + _BLOCK_PX, left : left + _BLOCK_PX], white, alpha)
        block = picture.crop((left, top, left + _BLOCK_PX, top + _BLOCK_PX))
        clear = picture.has_transparency_data
        return to_rgb8(np.asarray(block.convert("RGBA" if clear else "RGB")), alpha=clear)

    shape = samples.shape[:2] if deep_png else (picture.height, picture.width)
    return Source([Level(shape, 1, (_BLOCK_PX, _BLOCK_PX), decode)], size_um, picture.close)
