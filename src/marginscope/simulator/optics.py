"""From a specimen and its illumination to the camera's counts."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from marginscope.kernels import kernel
from marginscope.simulator.anatomy import Patch
from marginscope.simulator.base import GLASS_HAZE, Specimen
from marginscope.simulator.illumination import (
    PAPER_PERIOD_SLM_PX,
    SLM_PIXEL_PX,
    Illumination,
    axial_response,
    illuminate,
    slm_shape,
)
from marginscope.simulator.imperfections import RigTruth
from marginscope.simulator.window import Fluorescence, Window, blur

PERFECT = RigTruth()
EXPOSURE_MS = 20.0
"""An exposure that fills about three quarters of the camera's range on tissue."""

_ELECTRONS_PER_MS = 1000.0
_NODE_PX = 16
_POOL = 1 << 18


@dataclass(frozen=True)
class View:
    """The light from a window at one focus, ready for any number of exposures."""

    light: Fluorescence
    defocus_um: np.ndarray
    """At nodes ``_NODE_PX`` apart, starting at the first pixel."""


def emission(
    specimen: Specimen, window: Window, red: bool = False, bubbles: tuple[Patch, ...] = ()
) -> Fluorescence:
    """What the window shows in focus, through the specimen's bubbles and any further ones."""
    light = specimen.fluorescence(window, red)
    for bubble in (*specimen.bubbles, *bubbles):
        if bubble.touches(window.bounds_um(), 30):
            _trap_air(light, window, bubble)
    return light


def _trap_air(light: Fluorescence, window: Window, bubble: Patch) -> None:
    """Without contact the pattern is lost and detail is blurred, and the meniscus is dark."""
    middle = window.rc_px(bubble.x_um, bubble.y_um)
    rows, columns = (
        (np.arange(side) - at).astype(np.float32)
        for side, at in zip(window.shape, middle, strict=True)
    )
    inside_um = (
        bubble.diameter_um / 2 - np.sqrt(rows[:, None] ** 2 + columns**2) * window.pixel_size_um
    )
    lost = light.focal * (0.97 * (inside_um / 20 + 0.5).clip(0, 1))
    meniscus = 1 - 0.6 * (1 - np.abs(inside_um) / 25).clip(0)
    light.focal[:] = (light.focal - lost) * meniscus
    light.haze[:] = (light.haze + blur(lost, 20 / window.pixel_size_um)) * meniscus


def focus(
    light: Fluorescence,
    window: Window,
    specimen: Specimen,
    z_um: float | None,
    rig: RigTruth = PERFECT,
    shake_um: float = 0.0,
) -> View:
    """With the objective at ``z_um``; None follows the surface. ``shake_um`` adds a blur."""
    x, y = window.xy_um(*np.meshgrid(*_nodes(window.shape), indexing="ij"))
    defocus_um = np.zeros_like(x) if z_um is None else z_um - specimen.surface_um(x, y)
    # A point spreads to a disc of radius z NA, whose standard deviation is half that.
    spread_um = float(np.abs(defocus_um).mean()) * rig.numerical_aperture / 2
    focal = blur(light.focal, math.hypot(spread_um, shake_um) / window.pixel_size_um)
    return View(Fluorescence(focal, light.haze), defocus_um)


def expose(
    view: View,
    illumination: Illumination,
    rig: RigTruth,
    rng: np.random.Generator | None,
    dose_ms: float,
    stain: float = 1.0,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """One uint16 frame, without noise if ``rng`` is None. ``dose_ms`` is at normal lamp power."""
    shape = height, width = view.light.focal.shape
    gain = _vignette(shape, rig.vignetting) * dose_ms * _ELECTRONS_PER_MS * rig.counts_per_electron
    fades = [
        axial_response(view.defocus_um, frequency, rig.numerical_aperture)
        for frequency in illumination.frequencies_per_um
    ]
    rows = _spread_nodes(np.vstack([gain, *fades]), width).reshape(3, -1, width)
    starts = rng.integers(_POOL - width, size=height) if rng else np.zeros(height, np.int64)
    variances = (rig.counts_per_electron, rig.read_noise_counts**2) if rng else (0, 0)
    levels = np.array([stain, *variances, rig.dark_counts, rig.saturation_counts], np.float32)
    out = np.empty(shape, np.uint16) if out is None else out
    _count(
        view.light.focal, view.light.haze, illumination.bands, rows, levels, _noise(), starts, out
    )
    return out


@kernel(fastmath=True)
def _count(
    focal: np.ndarray,
    haze: np.ndarray,
    bands: np.ndarray,
    rows: np.ndarray,
    levels: np.ndarray,
    pool: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    stain, shot, read, dark, full = levels[0], levels[1], levels[2], levels[3], levels[4]
    zero, half, glass = np.float32(0), np.float32(0.5), np.float32(GLASS_HAZE)
    smooth = np.empty((3, out.shape[1]), np.float32)
    for r in range(out.shape[0]):
        node, t = r // _NODE_PX, np.float32(r % _NODE_PX / _NODE_PX)
        for n in range(3):
            for c in range(out.shape[1]):
                smooth[n, c] = rows[n, node, c] + t * (rows[n, node + 1, c] - rows[n, node, c])
        noise = pool[starts[r] :]
        for c in range(out.shape[1]):
            lit = bands[0, r, c] + smooth[1, c] * bands[1, r, c] + smooth[2, c] * bands[2, r, c]
            light = stain * focal[r, c] * lit + (stain * haze[r, c] + glass) * bands[0, r, c]
            counts = max(smooth[0, c] * light, zero)
            counts += dark + half + noise[c] * np.sqrt(shot * counts + read)
            out[r, c] = np.int32(min(max(counts, zero), full))


@cache
def _noise() -> np.ndarray:
    """Each row of a frame reads this from a random start, which is far cheaper than new draws."""
    pool = np.random.default_rng(0).standard_normal(_POOL, np.float32)
    return (pool - pool.mean()) / pool.std()


def _nodes(shape: tuple[int, ...]) -> list[np.ndarray]:
    return [np.arange((side - 1) // _NODE_PX + 2) * float(_NODE_PX) for side in shape]


def _spread_nodes(nodes: np.ndarray, width: int) -> np.ndarray:
    matrix = np.array([[1 / _NODE_PX, 0, 0], [0, 1, 0]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    size, border = (width, len(nodes)), cv2.BORDER_REPLICATE
    return cv2.warpAffine(nodes.astype(np.float32), matrix, size, flags=flags, borderMode=border)


@lru_cache(8)
def _vignette(shape: tuple[int, int], corner_loss: float) -> np.ndarray:
    rows, columns = _nodes(shape)
    squares = (rows[:, None] - (shape[0] - 1) / 2) ** 2 + (columns - (shape[1] - 1) / 2) ** 2
    return (1 - corner_loss) ** (4 * squares / (shape[0] ** 2 + shape[1] ** 2))


@lru_cache(8)
def _sinusoid(
    shape: tuple[int, int], rig: RigTruth, phase_rad: float, period_px: float
) -> Illumination:
    rows, columns = slm_shape(shape)
    grey = 127.5 * (
        1 + np.cos(2 * np.pi * np.arange(columns) * SLM_PIXEL_PX / period_px + phase_rad)
    )
    return illuminate(np.tile(np.rint(grey).astype(np.uint8), (rows, 1)), rig, shape)


def render_frames(
    specimen: Specimen,
    window: Window,
    *,
    phases_rad: tuple[float, ...] = (0.0, 2 * np.pi / 3, 4 * np.pi / 3),
    gains: tuple[float, ...] | None = None,
    period_px: float = PAPER_PERIOD_SLM_PX * SLM_PIXEL_PX,
    z_um: float | None = None,
    exposure_ms: float = EXPOSURE_MS,
    rig: RigTruth = PERFECT,
    red: bool = False,
    seed: int | None = 0,
) -> np.ndarray:
    """Raw frames (N, H, W) under sinusoids along the columns. A seed of None leaves out noise."""
    view = focus(emission(specimen, window, red), window, specimen, z_um, rig)
    rng = None if seed is None else np.random.default_rng(seed)
    frames = np.empty((len(phases_rad), *window.shape), np.uint16)
    for frame, phase, gain in zip(frames, phases_rad, gains or [1] * len(frames), strict=True):
        light = _sinusoid(window.shape, rig, phase, period_px)
        expose(view, light, rig, rng, gain * exposure_ms, specimen.stain, frame)
    return frames


def render_section(
    specimen: Specimen,
    window: Window,
    *,
    exposure_ms: float = EXPOSURE_MS,
    red: bool = False,
    seed: int | None = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """A section and its widefield image as float32, without making the frames.

    They are what three frames in focus give after demodulation and flat-fielding: the modulation's
    amplitude with the noise's bias removed, and the frames' mean with the dark level in it.
    """
    light = emission(specimen, window, red)
    counts = 0.5 * exposure_ms * _ELECTRONS_PER_MS * PERFECT.counts_per_electron
    counts *= 2 / (1 + PERFECT.slm_contrast)
    height, width = window.shape
    starts = np.random.default_rng(seed).integers(_POOL - width, size=(3, height))
    variances = (
        (0, 0) if seed is None else (PERFECT.counts_per_electron, PERFECT.read_noise_counts**2)
    )
    levels = np.array([counts * specimen.stain, counts * GLASS_HAZE, *variances], np.float32)
    _section(light.focal, light.haze, levels, _noise(), starts)
    return light.focal, light.haze


_MODULATION = 0.895 * PERFECT.slm_contrast
_DARK_COUNTS = PERFECT.dark_counts


@kernel(fastmath=True)
def _section(
    focal: np.ndarray, haze: np.ndarray, levels: np.ndarray, pool: np.ndarray, starts: np.ndarray
) -> None:
    """Turn the focal light into the section and the haze into the widefield image, in place."""
    dye, glass, shot, read = levels[0], levels[1], levels[2], levels[3]
    two, third, zero = np.float32(2), np.float32(1 / 3), np.float32(0)
    for r in range(focal.shape[0]):
        first, second, last = pool[starts[0, r] :], pool[starts[1, r] :], pool[starts[2, r] :]
        for c in range(focal.shape[1]):
            mean = dye * (focal[r, c] + haze[r, c]) + glass
            variance = (shot * mean + read) * third
            along = dye * np.float32(_MODULATION) * focal[r, c] + first[c] * np.sqrt(two * variance)
            power = along * along + two * variance * (second[c] * second[c] - two)
            focal[r, c] = np.sqrt(max(power, zero))
            haze[r, c] = mean + np.float32(_DARK_COUNTS) + last[c] * np.sqrt(variance)
