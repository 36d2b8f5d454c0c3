"""Analytic shapes, and local thickness by its definition."""

import itertools

import numpy as np

from marginscope.microct.thickness import WALL_GAP_PX2

AXES = [(1, 0, 0), (0, 0, 1), (1, 1, 0), (1, 0.58, 0), (1, 1, 1), (1, 0.37, 0.21)]


def coordinates(shape, voxel=(1, 1, 1), shift=(0, 0, 0)):
    """Sparse (z, y, x), measured from the middle of the volume plus ``shift``."""
    axes = [
        (np.arange(n) - (n - 1) / 2) * d - s for n, d, s in zip(shape, voxel, shift, strict=True)
    ]
    return np.meshgrid(*axes, indexing="ij", sparse=True)


def about(axis, zyx):
    """The position along ``axis``, the distance from it, and the angle around it."""
    w = np.array(axis) / np.linalg.norm(axis)
    u = np.cross(w, (0.3, 0.5, 0.8))
    u /= np.linalg.norm(u)
    along, a, b = (sum(c * p for c, p in zip(v, zyx, strict=True)) for v in (w, u, np.cross(w, u)))
    return along, np.hypot(a, b), np.arctan2(b, a)


def radius(zyx, centre=(0, 0, 0)):
    return np.sqrt(sum((p - c) ** 2 for p, c in zip(zyx, centre, strict=True)))


def brute_thickness(mask, voxel=(1, 1, 1)):
    """Try a sphere at every point of the half-voxel grid, against every voxel."""
    background, inside = np.argwhere(~mask) * voxel, np.argwhere(mask) * voxel
    best = np.zeros(len(inside))
    for centre in itertools.product(*(np.arange(2 * n - 1) / 2 for n in mask.shape)):
        at = np.multiply(centre, voxel)
        squared = np.square(background - at).sum(axis=1).min()
        held = np.square(inside - at).sum(axis=1) < squared - 1e-9
        best[held] = np.maximum(best[held], squared)
    result = np.zeros(mask.shape)
    result[mask] = 2 * np.sqrt(best - WALL_GAP_PX2 * min(voxel) ** 2)
    return result


def broken_bones(size_px, axis, voxel=(1, 1, 1)):
    """Name, labels and true total volume of shells, whole and broken in every way."""
    zyx = coordinates([round(size_px / edge) for edge in voxel], np.divide(voxel, size_px))
    along, out, angle = about(axis, zyx)
    tube, ball = out <= 0.3, radius(zyx) <= 0.4
    peanut = np.hypot(abs(out * np.cos(angle)) - 0.14, out * np.sin(angle))
    flare = 0.22 + 0.35 * along**2
    at_wall = np.sqrt(along**2 + (out * np.cos(angle) - 0.27) ** 2 + (out * np.sin(angle)) ** 2)
    window, side = (abs(angle) < 0.7) & (abs(along) < 0.2), abs(angle) < 0.7
    wall, shell, none = tube & (out > 0.24), ball & (radius(zyx) > 0.33), np.zeros_like(tube)
    short = abs(along) <= 0.35
    for name, inside, bone, lesion in [
        ("tube", tube, wall, none),
        ("short tube with open ends", tube & short, wall & short, none),
        ("tube with an unlabelled window", tube, wall & ~window, none),
        ("tube with a lesion in a window", tube, wall, window & wall),
        ("tube with a lesion along one side", tube, wall, side & tube & (out > 0.15)),
        ("tube with a lesion that bulges out", tube, wall, at_wall < 0.17),
        ("short tube with a lesion that bulges out", tube & short, wall & short, at_wall < 0.17),
        ("ball", ball, shell, none),
        ("ball with an unlabelled hole", ball, shell & ~((out < 0.17) & (along > 0)), none),
        ("ball with a lesion that bulges out", ball, shell, np.hypot(out, along - 0.36) < 0.13),
        ("waisted section", peanut <= 0.2, (peanut <= 0.2) & (peanut > 0.15), none),
        (
            "flared, with a lesion",
            out <= flare,
            (out <= flare) & (out > flare - 0.05),
            at_wall < 0.13,
        ),
    ]:
        yield name, np.where(lesion, 3, bone).astype(np.uint8), inside


def analytic_tibia(axis, voxel_um):
    """Labels and true figures of a spherical shell around a ring of vessel and a lesion.

    The vessel is a torus about ``axis``, so all of it is about equally far from the lesion.
    """
    outer, inner, ring, vessel, lesion = 1100, 950, 650, 180, 300
    zyx = coordinates([round(2300 / edge) for edge in voxel_um], voxel_um, (3, 5, 7))
    along, out, _ = about(axis, zyx)
    middle = radius(zyx)
    labels = np.select(
        [middle <= lesion, np.hypot(along, out - ring) <= vessel, middle <= inner, middle <= outer],
        [3, 2, 0, 1],
    )
    # Integrals over the torus's cross-section, on a grid far finer than the voxels.
    a, b = np.meshgrid(*[np.linspace(-vessel, vessel, 1000)] * 2)
    swept = np.where(np.hypot(a, b) <= vessel, 2 * np.pi * (ring + a), 0) * (2 * vessel / 999) ** 2
    gap = np.hypot(ring + a, b) - lesion
    ball = 4 / 3 * np.pi
    truth = {
        "tv_mm3": ball * outer**3 / 1e9,
        "bv_tv": 1 - (inner / outer) ** 3,
        "vv_tv": swept.sum() / (ball * outer**3),
        "mev_tv": (lesion / outer) ** 3,
        "v_th_um": 2 * vessel,
        "vmi_um": np.average(gap, weights=swept),
    }
    for zone in 300, 700, 1000:
        truth[f"vv_tv_{zone}"] = swept[gap < zone].sum() / (ball * min(lesion + zone, outer) ** 3)
        truth[f"v_th_um_{zone}"] = 2 * vessel
    return labels.astype(np.uint8), truth
