"""The paper's measures of bone, vessels and metastases, from a volume of labels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginscope.microct.contour import total_volume
from marginscope.microct.distance import distance_planes
from marginscope.microct.reading import BONE, CLASS_NAMES, METASTASIS, VESSEL
from marginscope.microct.thickness import local_thickness
from marginscope.microct.volume import Volume, size_text
from marginscope.progress import Progress, no_progress

ZONES_UM = (300, 700, 1000)
_NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class Morphometry:
    figures: dict[str, Any]
    """What is not defined, such as a distance with no metastasis, is None."""
    notes: tuple[str, ...]
    inside: np.ndarray
    """The total volume, as a mask."""
    vessels: np.ndarray
    """The flat indices of the vessels' voxels in it, to which the next two belong."""
    thickness_um: np.ndarray
    distance_um: np.ndarray | None


def measure(
    labels: Volume, *, whole_image: bool = False, progress: Progress = no_progress
) -> Morphometry:
    """Measure inside the bone's outer contour, or with ``whole_image`` everywhere."""
    voxels = labels.voxels
    progress("Measuring", 0, 3)
    present = _counts(voxels)
    contoured = bool(present[BONE]) and not whole_image
    inside = total_volume(labels) if contoured else np.broadcast_to(True, voxels.shape)
    counts = _counts(voxels, inside) if contoured else present
    progress("Measuring", 1, 3)
    vessel_mask = voxels == VESSEL
    vessels = np.flatnonzero(vessel_mask & inside)
    # A vessel that the contour cuts keeps its full thickness.
    thickness = (
        local_thickness(vessel_mask, labels.voxel_um).ravel()[vessels]
        if len(vessels)
        else np.empty(0, np.float32)
    )
    del vessel_mask
    progress("Measuring", 2, 3)
    distance, zone_px = (
        _distances(labels, inside) if present[METASTASIS] else (None, [0] * len(ZONES_UM))
    )
    progress("Measuring", 3, 3)

    total_px = int(counts.sum()) if contoured or whole_image else None
    voxel_mm3 = math.prod(labels.voxel_um) / 1e9
    figures: dict[str, Any] = {
        "bv_tv": _ratio(counts[BONE], total_px),
        "vv_tv": _ratio(counts[VESSEL], total_px),
        "mev_tv": _ratio(counts[METASTASIS], total_px),
        "v_th_um": _mean(thickness),
        "vmi_um": None if distance is None else _mean(distance),
        "tv_mm3": total_px and total_px * voxel_mm3,
        "bv_mm3": counts[BONE] * voxel_mm3,
        "vv_mm3": counts[VESSEL] * voxel_mm3,
        "mev_mm3": counts[METASTASIS] * voxel_mm3,
    }
    for index, zone_um in enumerate(ZONES_UM):
        near = thickness[:0] if distance is None else thickness[distance < zone_um]
        figures[f"vv_tv_{zone_um}"] = _ratio(len(near), total_px and zone_px[index])
        figures[f"v_th_um_{zone_um}"] = _mean(near)
    notes = _notes(labels, present, counts, whole_image, figures["v_th_um"])
    return Morphometry(figures, notes, inside, vessels, thickness, distance)


def _counts(voxels: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
    counts = np.zeros(METASTASIS + 1, np.int64)
    for z, plane in enumerate(voxels):
        values = plane if inside is None else plane[inside[z]]
        counts += [np.count_nonzero(values == label) for label in range(len(counts))]
    return counts


def _distances(labels: Volume, inside: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each vessel voxel's distance to a metastasis, and the total volume in each zone."""
    planes = distance_planes(labels.voxels == METASTASIS, labels.voxel_um)
    at_vessels, zone_px = [], np.zeros(len(ZONES_UM), np.int64)
    for distance, plane, counted in zip(planes, labels.voxels, inside, strict=True):
        at_vessels.append(distance[(plane == VESSEL) & counted])
        zone_px += [np.count_nonzero((distance < zone_um) & counted) for zone_um in ZONES_UM]
    return np.concatenate(at_vessels), zone_px.tolist()


def _ratio(part: int, whole: int | None) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean(dtype=np.float64)) if len(values) else None


def _notes(
    labels: Volume,
    present: np.ndarray,
    counts: np.ndarray,
    whole_image: bool,
    v_th_um: float | None,
) -> tuple[str, ...]:
    notes = []
    if not (present[BONE] or whole_image):
        notes.append(
            "There is no bone to draw a contour around, so the fractions are empty. "
            "--whole-image takes the whole image as the total volume."
        )
    for label, name in enumerate(CLASS_NAMES, 1):
        outside = 1 - counts[label] / present[label] if present[label] else 0
        if outside > _NOTABLE_SHARE:
            notes.append(
                f"{outside:.0%} of the {name} label lies outside the contour: not counted."
            )
    if not (present[METASTASIS] or whole_image):
        notes.append("No metastasis is labelled. If this is a draft, none has been looked for.")
    if v_th_um and v_th_um < 4 * max(labels.voxel_um):
        notes.append("Vessels are under four voxels thick, so their thickness is only rough.")
    if min(labels.voxel_um) >= 500:
        notes.append(
            f"Voxels of {size_text(labels.voxel_um)} µm are very large for micro-CT. If the file "
            "is wrong about that, give --voxel-size-um."
        )
    return tuple(notes)
