"""Which tissue lies where: smooth fields of position, drawn from a seed and never stored."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from marginscope.simulator.window import Window

LATTICE_UM = 24.0

# The planes of a lattice. The first three are signed distances in µm, positive inside.
EDGE, FAT, PATCH, PATCH_TISSUE, FIBRE, CROSS_CUT, PACKING, GRADE, STROMA, STAIN, DEPTH = range(11)
FAR_UM = 1000.0


class Tissue(IntEnum):
    GLASS = 0
    MUSCLE = 1
    FAT = 2
    TUMOUR = 3
    NERVE = 4
    MARROW = 5
    INFLAMMATION = 6


MIMICS = (Tissue.NERVE, Tissue.MARROW, Tissue.INFLAMMATION)


@dataclass(frozen=True)
class Patch:
    """A roughly round area: a focus of tumour, a mimic, a detached fragment or a bubble."""

    x_um: float
    y_um: float
    diameter_um: float
    tissue: Tissue = Tissue.TUMOUR

    def touches(self, bounds_um: tuple[float, float, float, float], reach_um: float = 0.0) -> bool:
        x0, y0, x1, y1 = bounds_um
        reach_um += self.diameter_um / 2
        return x0 - reach_um < self.x_um < x1 + reach_um and (
            y0 - reach_um < self.y_um < y1 + reach_um
        )

    def inside_um(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        return self.diameter_um / 2 - np.hypot(x_um - self.x_um, y_um - self.y_um)


class Waves:
    """A random field of mean 0 and variance 1, as a sum of plane waves, so it never repeats."""

    def __init__(self, rng: np.random.Generator, shortest_um: float, longest_um: float) -> None:
        count = 16
        wave = 2 * np.pi / np.geomspace(shortest_um, longest_um, count)
        self._wave = wave * np.exp(2j * np.pi * rng.random(count))
        self._weight = math.sqrt(2 / count) * np.exp(2j * np.pi * rng.random(count))

    def __call__(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """The field on the grid of a row of x and a column of y."""
        down = np.exp(1j * y_um * self._wave.imag) * self._weight
        return (down @ np.exp(1j * self._wave.real[:, None] * x_um)).real


@dataclass(frozen=True)
class Lattice:
    """The fields at points ``LATTICE_UM`` apart. All windows share the same points."""

    planes: np.ndarray
    origin_xy_um: tuple[float, float]


class Anatomy:
    """One animal's tissue. ``size_um`` of None is tissue without an edge."""

    def __init__(
        self, rng: np.random.Generator, size_um: tuple[float, float] | None, bulk: Tissue | None
    ) -> None:
        self.size_um = size_um
        self.patches: tuple[Patch, ...] = ()
        self.fragments: tuple[Patch, ...] = ()
        self._bulk = bulk
        self._fat_level = rng.uniform(-0.9, -0.3)
        self._fibre_per_um = np.exp(1j * rng.uniform(0, np.pi)) / rng.uniform(52, 72)
        self._packing, self._grade, self._stroma = rng.normal(0, 0.25, 3).clip(-0.4, 0.4)
        span_um = min(size_um) if size_um else 1e4
        self._outline = Waves(rng, span_um / 4, span_um * 1.5)
        self._ragged = Waves(rng, 90, 500)
        self._lobes = Waves(rng, 1200, 7000)
        self._bend, self._ripple = Waves(rng, 2500, 9000), Waves(rng, 300, 900)
        self._cut = Waves(rng, 2000, 9000)
        self._mottle = Waves(rng, 70, 260)
        self._fields = [Waves(rng, *span) for span in ((200, 900), (180, 800), (250, 2500))]
        self._stain = Waves(rng, 600, 6000)

    def lattice(self, window: Window, margin_um: float) -> Lattice:
        x0, y0, x1, y1 = (bound / LATTICE_UM for bound in window.bounds_um(margin_um))
        x = np.arange(math.floor(x0), math.ceil(x1) + 1)[None] * LATTICE_UM
        y = np.arange(math.floor(y0), math.ceil(y1) + 1)[:, None] * LATTICE_UM
        planes = np.empty((DEPTH + 1, y.size, x.size), np.float32)
        ragged = self._ragged(x, y)
        planes[EDGE] = self._with_fragments(self.inside_um(x, y), x, y, ragged)
        planes[FAT] = 450 * (self._lobes(x, y) + self._fat_level) + 18 * ragged
        if self._bulk is not None:
            planes[FAT] = FAR_UM if self._bulk is Tissue.FAT else -FAR_UM
        self._lay_patches(planes, x, y, ragged)
        across = self._fibre_per_um.real * x + self._fibre_per_um.imag * y
        planes[FIBRE] = across + 2.6 * self._bend(x, y) + 0.11 * self._ripple(x, y)
        planes[CROSS_CUT] = 700 * (self._cut(x, y) - 0.7) + 10 * ragged
        offsets = (self._packing, self._grade, self._stroma)
        for plane, field, offset in zip(
            (PACKING, GRADE, STROMA), self._fields, offsets, strict=True
        ):
            planes[plane] = field(x, y) + offset
        # Tumour is cellular where it invades, and may turn loose and bizarre further in.
        front = ((200 - planes[PATCH]) / 100).clip(0, 1)
        planes[PACKING] += 1.3 * front
        planes[GRADE] -= 0.6 * front
        planes[STAIN] = 1 + 0.12 * np.tanh(0.7 * self._stain(x, y))
        planes[DEPTH] = 1 + 0.09 * self._mottle(x, y)
        return Lattice(planes, (float(x[0, 0]), float(y[0, 0])))

    def inside_um(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """About how far inside the main piece each point of a grid lies."""
        if self.size_um is None:
            return np.full((y_um.size, x_um.size), np.inf).clip(max=1e6)
        span_um = min(self.size_um)
        half_x, half_y = np.array(self.size_um) / 2 - min(0.04 * span_um, 400)
        corner = 0.3 * span_um
        dx, dy = np.abs(x_um) - half_x + corner, np.abs(y_um) - half_y + corner
        box = corner - np.hypot(dx.clip(0), dy.clip(0)) - np.maximum(dx, dy).clip(max=0)
        bays = min(0.04 * span_um, 700) * (1 + np.tanh(self._outline(x_um, y_um)))
        return box - bays - min(0.008 * span_um, 20) * (1 + np.tanh(self._ragged(x_um, y_um)))

    def _with_fragments(
        self, edge: np.ndarray, x: np.ndarray, y: np.ndarray, ragged: np.ndarray
    ) -> np.ndarray:
        moat_um = 120
        for fragment in self.fragments:
            inside = fragment.inside_um(x, y) + 0.04 * fragment.diameter_um * np.tanh(ragged)
            edge = np.maximum(np.minimum(edge, -inside - moat_um), inside)
        return edge

    def _lay_patches(
        self, planes: np.ndarray, x: np.ndarray, y: np.ndarray, ragged: np.ndarray
    ) -> None:
        planes[PATCH] = FAR_UM if self._bulk is Tissue.TUMOUR else -FAR_UM
        planes[PATCH_TISSUE] = Tissue.TUMOUR
        reach_um = 200
        for patch in self.patches:
            if patch.touches((x[0, 0], y[0, 0], x[0, -1], y[-1, 0]), reach_um):
                inside = patch.inside_um(x, y)
                near = inside > -reach_um
                inside += 0.05 * min(patch.diameter_um, 900) * np.tanh(ragged)
                near &= inside > planes[PATCH]
                planes[PATCH][near] = inside[near]
                planes[PATCH_TISSUE][near] = patch.tissue
