"""From the image on the SLM to the light on the specimen."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from marginscope.kernels import kernel
from marginscope.simulator.imperfections import RigTruth

WAVELENGTH_UM = 0.52
SLM_PIXEL_PX = 1.75
"""One SLM pixel in unbinned camera pixels."""
PAPER_PERIOD_SLM_PX = 12
"""21 camera pixels, or 31.7 lines a millimetre."""


def slm_shape(sensor_shape: tuple[int, int]) -> tuple[int, int]:
    """An SLM that overfills the sensor, also when it is turned by a few degrees."""
    spare = 0.08 * max(sensor_shape) + 100
    rows, columns = (32 * math.ceil((side + spare) / SLM_PIXEL_PX / 32) for side in sensor_shape)
    return rows, columns


def axial_response(
    defocus_um: np.ndarray | float, frequency_per_um: float, numerical_aperture: float = 0.1
) -> np.ndarray:
    """The share of a pattern's modulation that is left out of focus (Stokseth's approximation)."""
    nu = min(frequency_per_um * WAVELENGTH_UM / numerical_aperture, 2.0)
    u_per_um = 8 * np.pi * math.sin(math.asin(numerical_aperture) / 2) ** 2 / WAVELENGTH_UM
    return np.interp(np.abs(defocus_um) * u_per_um * nu * (2 - nu), *_JINC, right=0)


def _jinc() -> tuple[np.ndarray, np.ndarray]:
    """|2 J1(x) / x| as the transform of a disc, which spares every scan the import of scipy."""
    x = np.arange(0, 60, 0.04)
    angles = (np.arange(48) + 0.5) * np.pi / 48
    return x, np.abs(2 * (np.cos(np.outer(x, np.cos(angles))) * np.sin(angles) ** 2).mean(1))


_JINC = _jinc()


@dataclass(frozen=True)
class Illumination:
    """The light at each camera pixel, in three bands because fine detail fades first."""

    bands: np.ndarray
    """What does not fade, the strongest frequency, and all that is finer. White adds up to 1."""
    frequencies_per_um: tuple[float, float] = (0.0, 0.0)
    """Those of the two bands that fade."""

    def mixed(self, other: Illumination, shares: np.ndarray) -> Illumination:
        """An exposure of which each row spent its share under ``other``."""
        bands = other.bands - self.bands
        bands *= shares.astype(np.float32)[:, None]
        bands += self.bands
        return Illumination(bands, max(self.frequencies_per_um, other.frequencies_per_um))


def illuminate(
    slm_image: np.ndarray, rig: RigTruth, shape: tuple[int, int], binning: int = 1
) -> Illumination:
    """Project any uint8 image on to a frame of ``shape`` binned pixels."""
    floor = (1 - rig.slm_contrast) / (1 + rig.slm_contrast)
    response = (floor + (1 - floor) * np.linspace(0, 1, 256) ** rig.slm_gamma).astype(np.float32)
    bands = np.zeros((3, *shape), np.float32)
    if slm_image.min() == slm_image.max():
        bands[0] = response[slm_image[0, 0]]
        return Illumination(bands)
    light = cv2.LUT(slm_image, response)
    spectrum = np.fft.rfft2(light - light.mean())
    down = np.fft.fftfreq(light.shape[0]).astype(np.float32)[:, None]
    across = np.fft.rfftfreq(light.shape[1]).astype(np.float32)[None]
    radius = np.hypot(down, across)
    wave, phase = _strongest_wave(light, np.abs(spectrum), down, across)
    strongest = math.hypot(*wave)
    error_deg = rig.phase_error_deg * math.sin(phase + math.radians(rig.phase_error_offset_deg))
    slm_pixel_um = SLM_PIXEL_PX * rig.pixel_size_um
    spectrum *= _transfer(radius / slm_pixel_um, rig.numerical_aperture)
    coarse, fine = ((radius / strongest - start).clip(0, 0.5) * 2 for start in (0.2, 1.25))
    matrix = _camera_to_slm(light.shape, shape, binning, rig.pattern_angle_deg)
    matrix[:, 2] += error_deg / 360 * wave / strongest**2
    # Dividing by the spline's own spectrum makes it pass through the samples.
    splines = spectrum * (
        9 / ((2 + np.cos(2 * math.pi * down)) * (2 + np.cos(2 * math.pi * across)))
    )
    shares = (1 - coarse, coarse - fine, fine)
    _resample(np.stack([np.fft.irfft2(splines * s, light.shape) for s in shares]), matrix, bands)
    bands[0] += light.mean()
    power = np.abs(spectrum * fine) ** 2 + 1e-20
    overtone = float((power * radius).sum() / power.sum())
    return Illumination(bands, (strongest / slm_pixel_um, overtone / slm_pixel_um))


@kernel(fastmath=True)
def _resample(splines: np.ndarray, matrix: np.ndarray, bands: np.ndarray) -> None:
    """Cubic B-splines, because OpenCV's interpolation adds harmonics that show up as stripes."""
    for r in range(bands.shape[1]):
        for c in range(bands.shape[2]):
            i, across = _taps(matrix[0, 0] * c + matrix[0, 1] * r + matrix[0, 2], splines.shape[2])
            j, down = _taps(matrix[1, 0] * c + matrix[1, 1] * r + matrix[1, 2], splines.shape[1])
            for band in range(3):
                total = np.float32(0)
                for n in range(4):
                    for m in range(4):
                        total += (
                            down[n] * across[m] * splines[band, np.uint32(j + n), np.uint32(i + m)]
                        )
                bands[band, r, c] = total


@kernel(fastmath=True, inline="always")
def _taps(position: float, length: int) -> tuple[int, tuple[np.float32, ...]]:
    """The first of four samples, and their weights."""
    position = min(max(position, 1.0), length - 3.0)
    t, sixth = np.float32(position - int(position)), np.float32(1 / 6)
    u = np.float32(1) - t
    first, last = sixth * u * u * u, sixth * t * t * t
    return int(position) - 1, (first, _inner(t), _inner(u), last)


@kernel(fastmath=True, inline="always")
def _inner(t: np.float32) -> np.float32:
    return np.float32(2 / 3) - t * t * (np.float32(1) - np.float32(0.5) * t)


def _strongest_wave(
    light: np.ndarray, magnitude: np.ndarray, down: np.ndarray, across: np.ndarray
) -> tuple[np.ndarray, float]:
    """Its cycles a pixel along the columns and rows, and its phase at the first pixel."""
    magnitude[0, 0] = 0
    row, column = np.unravel_index(magnitude.argmax(), magnitude.shape)
    # The peak lies between the transform's samples, so look again on a finer grid.
    steps = np.linspace(-0.6, 0.6, 61)
    waves, probes = [], []
    for peak, length in ((across[0, column], light.shape[1]), (down[row, 0], light.shape[0])):
        waves.append(peak + steps / length)
        turns = np.outer(np.arange(length), waves[-1])
        probes.append((np.hanning(length)[:, None] * np.exp(-2j * np.pi * turns)).astype("c8"))
    fits = probes[1].T @ (light - light.mean()) @ probes[0]
    j, i = np.unravel_index(np.abs(fits).argmax(), fits.shape)
    wave = np.array([waves[0][i], waves[1][j]])
    return wave if wave.any() else np.array([across[0, 1], 0.0]), float(np.angle(fits[j, i]))


def _transfer(frequency_per_um: np.ndarray, numerical_aperture: float) -> np.ndarray:
    """The contrast that a perfect lens passes in focus."""
    s = (frequency_per_um * (WAVELENGTH_UM / (2 * numerical_aperture))).clip(0, 1)
    return (np.arccos(s) - s * np.sqrt(1 - s * s)) * (2 / math.pi)


def _camera_to_slm(
    slm: tuple[int, ...], frame: tuple[int, int], binning: int, angle_deg: float
) -> np.ndarray:
    middle = (np.array(frame[::-1]) - 1) / 2
    matrix = cv2.getRotationMatrix2D(tuple(middle), angle_deg, binning / SLM_PIXEL_PX)
    matrix[:, 2] += (np.array(slm[::-1]) - 1) / 2 - middle
    return matrix
