"""Seeded specimens of any size, with their truth."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from marginscope.errors import InputError
from marginscope.simulator.anatomy import MIMICS, Anatomy, Patch, Tissue
from marginscope.simulator.base import Specimen
from marginscope.simulator.phantoms import Beads, Slide, Target, photograph
from marginscope.simulator.tissue import TissueSpecimen

_BULK = {
    "positive": None,
    "negative": None,
    "tumour": Tissue.TUMOUR,
    "muscle": Tissue.MUSCLE,
    "fat": Tissue.FAT,
}
_BEADS_UM = {"beads-1": 1.0, "beads-6": 6.0, "beads-10": 10.0}
KINDS = (*_BULK, "glass", "uniform", *_BEADS_UM, "target")
SIZE_LIMITS_MM = (0.2, 500.0)


def make_specimen(
    kind: str | Path = "positive",
    seed: int = 0,
    size_mm: tuple[float, float] = (3.0, 5.0),
    *,
    foci: Sequence[Patch | float] = (),
    mimics: int = 0,
    fragments: int = 0,
    bubbles: int = 0,
    stain: float = 1.0,
    relief_um: float = 0.0,
    edge: bool = True,
    image_pixel_size_um: float | None = None,
) -> Specimen:
    """One of ``KINDS``, or an image file, within ``size_mm`` (width, height).

    A focus is a ``Patch``, or a diameter in µm for which a place is found. A positive specimen
    given no foci has one of about a millimetre. Without ``edge``, tissue goes on for ever.
    """
    least, most = SIZE_LIMITS_MM
    if not all(least <= side <= most for side in size_mm):
        raise InputError(f"A specimen's sides must be {least} to {most:g} mm, not {size_mm}.")
    if seed < 0:
        raise InputError(f"A specimen's seed must be 0 or more, not {seed}.")
    size_um = (1000.0 * size_mm[0], 1000.0 * size_mm[1])
    # Separate streams keep the rest of a specimen the same when one option changes.
    body, places, air, surface = np.random.default_rng(seed).spawn(4)
    specimen: Specimen
    if kind in _BULK:
        anatomy = Anatomy(body, size_um if edge else None, _BULK[str(kind)])
        specimen = TissueSpecimen(body, size_um, anatomy)
        if kind == "positive" and not foci:
            foci = [min(places.uniform(900, 1400), 0.55 * min(size_um))]
        _plant(specimen, anatomy, places, foci, mimics, fragments)
    else:
        specimen = _phantom(kind, seed, size_um, image_pixel_size_um)
    specimen.stain = stain
    specimen.bubbles = [
        Patch(x * size_um[0], y * size_um[1], diameter_um, Tissue.GLASS)
        for x, y, diameter_um in air.uniform(
            (-0.3, -0.3, 450), (0.3, 0.3, 900), (bubbles, 3)
        ).tolist()
    ]
    specimen.shape_surface(surface, relief_um)
    return specimen


def check_kind(kind: str | Path) -> None:
    if kind not in KINDS and not Path(kind).is_file():
        raise InputError(f"No specimen '{kind}'. Give an image file or one of: {', '.join(KINDS)}.")


def _phantom(
    kind: str | Path, seed: int, size_um: tuple[float, float], pixel_size_um: float | None
) -> Specimen:
    if kind in ("glass", "uniform"):
        return Slide(size_um, 1.0 if kind == "uniform" else 0.0)
    if kind in _BEADS_UM:
        return Beads(size_um, seed, _BEADS_UM[str(kind)])
    if kind == "target":
        return Target(size_um, np.random.default_rng(seed))
    check_kind(kind)
    from marginscope.images.planes import read_image

    image, stored_um = read_image(Path(kind))
    if not (pixel_size_um := pixel_size_um or stored_um):
        raise InputError(
            f"{kind} does not record its pixel size. Give --pixel-size-um, or in a rig file the "
            "Scene property ImagePixelSizeUm."
        )
    return photograph(image, pixel_size_um)


def _plant(
    specimen: Specimen,
    anatomy: Anatomy,
    rng: np.random.Generator,
    foci: Sequence[Patch | float],
    mimics: int,
    fragments: int,
) -> None:
    patches = [focus for focus in foci if isinstance(focus, Patch)]
    wanted = [(float(focus), Tissue.TUMOUR) for focus in foci if not isinstance(focus, Patch)]
    if not all(0 < d < math.inf for d in [p.diameter_um for p in patches] + [d for d, _ in wanted]):
        raise InputError("A focus needs a diameter above 0 µm.")
    first, sizes = rng.integers(len(MIMICS)), rng.spawn(1)[0].uniform(250, 600, mimics)
    wanted += [(size, MIMICS[(first + n) % len(MIMICS)]) for n, size in enumerate(sizes)]
    for diameter_um, tissue in wanted:
        place = _free_place(anatomy, specimen.size_um, rng, diameter_um, patches)
        patches.append(Patch(*place, diameter_um, tissue))
    anatomy.patches = tuple(patches)
    specimen.foci = [patch for patch in patches if patch.tissue is Tissue.TUMOUR]
    specimen.mimics = [patch for patch in patches if patch.tissue is not Tissue.TUMOUR]
    anatomy.fragments = specimen.fragments = _fragments(specimen.size_um, rng, fragments)


def _free_place(
    anatomy: Anatomy,
    size_um: tuple[float, float],
    rng: np.random.Generator,
    diameter_um: float,
    taken: Sequence[Patch],
) -> tuple[float, float]:
    """Wholly in the tissue, and so far from the other patches that each counts by itself."""
    others = np.array([(p.x_um, p.y_um, p.diameter_um) for p in taken]).reshape(-1, 3)
    half_um = (np.array(size_um) / 2 - 0.55 * diameter_um).clip(0)
    for _ in range(3000):
        x, y = rng.uniform(-half_um, half_um)
        gaps = np.hypot(others[:, 0] - x, others[:, 1] - y) - (others[:, 2] + diameter_um) / 2
        if np.all(gaps > 300) and anatomy.inside_um(*np.array([[[x]], [[y]]])) > 0.56 * diameter_um:
            return float(x), float(y)
    raise InputError(
        f"No room for a {diameter_um:.0f} µm patch. Ask for a larger specimen or fewer patches."
    )


def _fragments(
    size_um: tuple[float, float], rng: np.random.Generator, count: int
) -> tuple[Patch, ...]:
    """In the corners, which the main piece leaves free."""
    if not 0 <= count <= 4:
        raise InputError(f"A specimen can have up to 4 fragments, not {count}.")
    corners = rng.permutation([(-1, -1), (-1, 1), (1, -1), (1, 1)])[:count]
    diameters_um = rng.uniform(0.7, 1, count) * min(0.11 * min(size_um), 600)
    places_um = corners * (np.array(size_um) / 2 - 0.8 * diameters_um[:, None])
    return tuple(
        Patch(x, y, diameter_um, Tissue.MUSCLE)
        for x, y, diameter_um in np.column_stack([places_um, diameters_um]).tolist()
    )
