"""A simulated long bone with contrast-filled vessels and lytic lesions, and its true labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from marginscope.microct.itk_files import write_nifti
from marginscope.microct.reading import BONE, METASTASIS, VESSEL
from marginscope.microct.volume import Volume
from marginscope.progress import Progress, no_progress

# As in a real scan, a metastasis has the grey of marrow and shows only as missing bone.
_GREY = np.array([30, 115, 190, 30], np.float32)
_SHAFT_WIDTH_UM = 2450.0


@dataclass(frozen=True)
class Phantom:
    image: Volume
    labels: Volume
    inside: np.ndarray
    """The true total volume: what the cortex enclosed before the lesions broke it."""


def simulate_bone(seed: int, size_px: int = 64, lesions: int = 2) -> Phantom:
    """A cube through a lobed, leaning shaft with a cortex and trabeculae."""
    rng = np.random.default_rng(seed)
    z, y, x = np.meshgrid(*[np.linspace(-1, 1, size_px, dtype=np.float32)] * 3, indexing="ij",
                          sparse=True)  # fmt: skip
    lean, flare = rng.uniform(-0.06, 0.06, 2), rng.uniform(-0.05, 0.05)
    across = (x - lean[0] * z) + 1j * (y - lean[1] * z)
    lobes = 0.07 * np.cos(3 * np.angle(across) + rng.uniform(0, 2 * np.pi))
    depth = (rng.uniform(0.72, 0.8) + flare * z) * (1 + lobes) - np.abs(across)
    inside = depth > 0
    texture = ndimage.gaussian_filter(rng.standard_normal(inside.shape, np.float32), size_px / 55)
    labels = np.zeros(inside.shape, np.uint8)
    labels[inside & ((depth < 0.13) | (texture > 0.5 * texture.std()))] = BONE
    for _ in range(lesions):
        place = rng.uniform(0.2, 0.65) * np.exp(1j * rng.uniform(0, 2 * np.pi))
        centre, radii = (rng.uniform(-0.6, 0.6), place.imag, place.real), rng.uniform(0.25, 0.42, 3)
        reach = sum(((a - c) / r) ** 2 for a, c, r in zip((z, y, x), centre, radii, strict=True))
        labels[inside & (reach < 1 + 0.05 * texture / texture.std())] = METASTASIS
    for _ in range(10):
        start, sway, phase = (
            rng.uniform(-0.65, 0.65, 2),
            rng.uniform(0.05, 0.3),
            rng.uniform(0, 7, 2),
        )
        course = start[:, None, None, None] + sway * np.sin(2.5 * z + phase[:, None, None, None])
        labels[np.hypot(y - course[0], x - course[1]) < rng.uniform(0.035, 0.09)] = VESSEL
    grey = ndimage.gaussian_filter(_GREY[labels], 0.6) * (1 + rng.uniform(-0.1, 0.1) * x)
    grey = grey * rng.uniform(0.9, 1.1) + rng.normal(0, 6, grey.shape)
    voxel_um = (_SHAFT_WIDTH_UM / size_px,) * 3
    image = Volume(grey.clip(1, 255).astype(np.uint8), voxel_um, simulated=True)
    return Phantom(image, Volume(labels, voxel_um, simulated=True), inside)


def write_phantoms(
    out: Path, seeds: range, size_px: int = 64, progress: Progress = no_progress
) -> None:
    """Fill ``out/images`` and ``out/labels``, as training takes them."""
    for done, seed in enumerate(seeds, 1):
        phantom = simulate_bone(seed, size_px)
        write_nifti(out / "images" / f"bone{seed}.nii.gz", phantom.image)
        write_nifti(out / "labels" / f"bone{seed}.nii.gz", phantom.labels)
        progress("Simulating", done, len(seeds))
