"""Where `calibrate beads` gets its picture: a file, or the rig's own camera."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.calibration.beads import BeadField, measure_beads
from marginscope.calibration.record import commission
from marginscope.errors import InputError
from marginscope.images.planes import list_planes
from marginscope.progress import no_progress

if TYPE_CHECKING:
    from marginscope.hardware.microscope import Microscope


def beads_in_file(
    path: Path, pixel_size_um: float | None = None, psf_fwhm_um: float | None = None
) -> BeadField:
    """Of a focus stack, the sharpest plane is measured."""
    planes = list_planes(path)
    pixel_size_um = pixel_size_um or planes[0].pixel_size_um
    if pixel_size_um is None:
        raise InputError(f"{path} does not state its pixel size. Give --pixel-size-um.")
    pictures = (plane.read().astype(np.float32) for plane in planes)
    picture = max(pictures, key=_sharpness) if len(planes) > 1 else next(pictures)
    study = measure_beads(picture, pixel_size_um, psf_fwhm_um=psf_fwhm_um)
    return BeadField(picture, pixel_size_um, study, planes[0].simulated)


def beads_on_rig(
    scope: Microscope,
    size_um: float,
    pixel_size_um: float | None = None,
    psf_fwhm_um: float | None = None,
) -> BeadField:
    """What is not given comes from the calibration in force, if there is one."""
    # Imported here, so that measuring a file does not load Micro-Manager.
    from marginscope.calibration.bench import on_bench

    record = commission(scope)
    with on_bench(scope, no_progress) as bench:
        picture = bench.picture_beads(size_um)
    pixel_size_um = pixel_size_um or scope.geometry.pixel_size_um
    resolution_um = record.resolution_um if record and psf_fwhm_um is None else None
    study = measure_beads(
        picture, pixel_size_um, psf_fwhm_um=psf_fwhm_um, resolution_um=resolution_um
    )
    return BeadField(picture, pixel_size_um, study, scope.simulated)


def _sharpness(picture: NDArray[np.float32]) -> float:
    """Defocus keeps a bead's light and spreads it, which lowers any sum of its higher powers."""
    calm = cv2.medianBlur(picture, 3).astype(np.float64)
    return float(np.sum(np.maximum(calm - np.median(calm), 0) ** 3))
