"""The bead study: how wide MSER makes a bead of known size, and how wide it really is."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit

from marginscope.calibration.bead_finding import Picture, Spots, find_spots, no_beads
from marginscope.calibration.bead_fitting import Patches, Spheres, fit_spheres, sphere_profile
from marginscope.calibration.figures import BeadFigures
from marginscope.errors import InputError
from marginscope.scoring.mser import mser

_FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
_PIXEL_VARIANCE_PX2 = 1 / 12
_WIDEST_FITTED_PX = 20
_BEADS_FOR_BLUR = 150
_MSER_DIAMETERS_UM = (4.5, 22.5)


@dataclass(frozen=True, eq=False)
class BeadStudy:
    figures: BeadFigures
    centres_rc_px: NDArray[np.float64]
    diameters_um: NDArray[np.float64]
    left_out_rc_px: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class BeadField:
    picture: Picture
    pixel_size_um: float
    study: BeadStudy
    simulated: bool


def measure_beads(
    image: NDArray[np.generic],
    pixel_size_um: float,
    *,
    psf_fwhm_um: float | None = None,
    nominal_um: float | None = None,
    resolution_um: float | None = None,
) -> BeadStudy:
    """Size the lone beads in a grey picture.

    The blur is the optics' ``psf_fwhm_um``, or a ``resolution_um`` measured on these same pixels,
    or whatever gives beads their ``nominal_um``. With none of those it is fitted too, from
    how sharp the rims are, which needs beads that are wider than it.
    """
    picture = np.asarray(image, np.float32)
    if picture.ndim != 2 or min(picture.shape) < 8 or not np.isfinite(picture).all():
        raise InputError("Beads are measured in one grey picture of finite values, 8 px or more.")
    spots = find_spots(picture)
    study = _Study(picture, spots)
    study.weed()
    if resolution_um is not None:
        sigma_px = resolution_um / pixel_size_um / _FWHM_PER_SIGMA
    elif psf_fwhm_um is not None:
        sigma_px = study.with_pixel_px(psf_fwhm_um / pixel_size_um / _FWHM_PER_SIGMA)
    elif nominal_um is not None:
        sigma_px = study.sigma_for_size_px(nominal_um / pixel_size_um)
    else:
        sigma_px = study.best_sigma_px()
    diameters_px = study.fit(sigma_px).diameters_px * study.binning
    usual_px = float(np.median(diameters_px))
    optics_px = math.sqrt(max(sigma_px**2 - _PIXEL_VARIANCE_PX2, 0))
    figures = BeadFigures(
        nominal_um=nominal_um,
        count=len(study.kept),
        left_out=len(spots.peaks) - len(study.kept),
        diameter_um=usual_px * pixel_size_um,
        diameter_sd_um=float(np.std(diameters_px)) * pixel_size_um,
        mser_diameter_um=_mser_diameter_um(spots, study.kept, pixel_size_um),
        fwhm_um=_apparent_width_px(usual_px, sigma_px) * pixel_size_um,
        psf_fwhm_um=psf_fwhm_um or optics_px * _FWHM_PER_SIGMA * pixel_size_um,
        resolution_um=sigma_px * _FWHM_PER_SIGMA * pixel_size_um,
    )
    centres = spots.centres_rc_px
    left_out = np.delete(centres, study.kept, axis=0)
    return BeadStudy(figures, centres[study.kept], diameters_px * pixel_size_um, left_out)


class _Study:
    """The lone beads' patches. Blurs are standard deviations in the picture's own pixels, pixel
    area included; large beads are binned before fitting, which adds a known amount to them."""

    _patches: Patches

    def __init__(self, picture: Picture, spots: Spots) -> None:
        self.binning = math.ceil(spots.width_px / _WIDEST_FITTED_PX)
        self._spots = spots
        self._width_px = spots.width_px / self.binning
        # Noise spreads the top of a sound picture over many values; a clipped one piles up.
        clipped = picture == picture.max()
        self._clipped = clipped & (np.count_nonzero(clipped) > 3 + len(spots.peaks) / 10)
        self._sigma_px = spots.width_px / 4
        self.kept = np.flatnonzero(spots.is_round)
        self._cut(touching_px=0.6 * spots.width_px)

    def weed(self) -> None:
        """Leave out the beads that touch or misfit, judged by a rough blur and size."""
        self._sigma_px = self.best_sigma_px(rough=True)
        diameter_px = np.median(self.fit(self._sigma_px).diameters_px) * self.binning
        # From a bead's centre to the half-maximum outline of one that all but touches it.
        self._cut(1.08 * diameter_px + 1 - self._spots.width_px / 2)
        spheres = self.fit(self._sigma_px)
        misfits = spheres.misfits / spheres.peaks**2
        sound = (spheres.peaks > 0) & (spheres.squared_radii_px2 < (1.09 * self._width_px) ** 2)
        sound &= (misfits < 6 * np.median(misfits) + 1e-4) | (
            spheres.misfits < 2 * np.median(spheres.misfits)
        )
        # Beads that overlap, or lie too close to resolve, look like one of twice the brightness.
        widths = np.sqrt(
            np.maximum(spheres.squared_radii_px2 / 5, 0) + self._binned(self._sigma_px) ** 2
        )
        brightness = spheres.peaks / np.maximum(widths / np.median(widths), 1)
        sound &= brightness < 1.55 * np.median(brightness)
        self._keep(sound)

    def fit(self, sigma_px: float, patches: Patches | None = None) -> Spheres:
        return fit_spheres(patches or self._patches, self._binned(sigma_px), self._width_px)

    def best_sigma_px(self, rough: bool = False) -> float:
        few = self._few(_BEADS_FOR_BLUR // 5 if rough else _BEADS_FOR_BLUR)
        width_px = self._spots.width_px
        found = minimize_scalar(
            lambda sigma_px: np.log(self.fit(sigma_px, few).misfits + 1e-30).sum(),
            bounds=(math.sqrt(_PIXEL_VARIANCE_PX2), width_px / 2.2),
            method="bounded",
            options={"xatol": width_px / (100 if rough else 2000)},
        )
        return float(found.x)

    def sigma_for_size_px(self, diameter_px: float) -> float:
        wanted = (diameter_px / 2 / self.binning) ** 2
        sigma_px = self._sigma_px
        for _ in range(5):
            excess = np.median(self.fit(sigma_px).squared_radii_px2) - wanted
            variance = sigma_px**2 + excess / 5 * self.binning**2
            sigma_px = math.sqrt(max(variance, _PIXEL_VARIANCE_PX2))
        return sigma_px

    def with_pixel_px(self, sigma_px: float) -> float:
        """Add the pixel's own blur, as far as the rims show that the given width lacks it.

        A width worked out from the optics lacks it, and one measured on the camera has it.
        """
        if sigma_px > self._spots.width_px / 2:
            raise InputError(
                "The PSF is wider than the beads' pictures, which cannot be. Check --psf-fwhm-um "
                "and the pixel size."
            )
        wider_px = math.sqrt(sigma_px**2 + _PIXEL_VARIANCE_PX2)
        if sigma_px**2 <= _PIXEL_VARIANCE_PX2:
            return wider_px
        has_it, lacks_it = (self.fit(width).residuals for width in (sigma_px, wider_px))
        apart = lacks_it - has_it
        # The evidence is normal about plus or minus the fits' squared distance; its variance is
        # taken from the residuals, because the noise is greater on the beads than beside them.
        evidence = apart * (has_it + lacks_it)
        log_odds = 2 * np.sum(apart**2) * evidence.sum() / (np.sum(evidence**2) + 1e-30)
        return wider_px + float(expit(log_odds)) * (sigma_px - wider_px)

    def _binned(self, sigma_px: float) -> float:
        return math.sqrt(
            max(sigma_px**2 - _PIXEL_VARIANCE_PX2, 0) / self.binning**2 + _PIXEL_VARIANCE_PX2
        )

    def _few(self, count: int) -> Patches:
        return self._patches.take(slice(None, None, math.ceil(len(self.kept) / count)))

    def _keep(self, sound: NDArray[np.bool_]) -> None:
        if not sound.any():
            raise no_beads()
        self.kept, self._patches = self.kept[sound], self._patches.take(sound)

    def _cut(self, touching_px: float) -> None:
        """Cut a patch around each kept bead, with other spots and clipped pixels masked."""
        spots, binning = self._spots, self.binning
        half = math.ceil((0.6 * spots.width_px + 2.2 * self._sigma_px + 1) / binning) + 1
        shade_px = 0.08 * spots.width_px + 1.8 * self._sigma_px + 0.5
        rim = math.ceil(shade_px)
        side, border = (2 * half + 1) * binning, (half + 1) * binning + rim
        signal, labels = np.pad(spots.signal, border), np.pad(spots.labels, border)
        usable = np.pad(~self._clipped, border)
        offsets = (np.arange(2 * half + 1) - half) * float(binning)
        rows, lone = [], []
        for index in self.kept:
            centre = spots.centres_rc_px[index]
            top, left = np.rint(centre + border - (side - 1) / 2).astype(int)
            around = labels[top - rim : top + side + rim, left - rim : left + side + rim]
            free = ((around == 0) | (around == index + 1)).astype(np.uint8)
            clear_px = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            window = np.s_[top : top + side, left : left + side]
            good = usable[window] & (clear_px[rim:-rim, rim:-rim] > shade_px)
            origin = np.array([top, left]) - border + (side - 1) / 2 - centre
            down, across = np.meshgrid(*(origin[:, None] + offsets) / binning, indexing="ij")
            weights = _bin(good, binning) == 1
            to_edge_px = min(*centre, *(np.array(spots.signal.shape) - 1 - centre))
            middle = len(clear_px) // 2
            lone.append(
                clear_px[middle, middle] > touching_px
                and to_edge_px > 0.6 * spots.width_px + self._sigma_px
                and weights.mean() > 0.35
            )
            rows.append(
                [part.ravel() for part in (_bin(signal[window], binning), down, across, weights)]
            )
        if not rows:
            raise no_beads()
        self._patches = Patches(*np.array(rows, float).swapaxes(0, 1))
        self._keep(np.array(lone))


def _bin(square: NDArray, factor: int) -> NDArray[np.float64]:
    side = len(square) // factor
    return np.asarray(
        square.reshape(side, factor, side, factor).mean(axis=(1, 3), dtype=np.float64)
    )


def _apparent_width_px(diameter_px: float, sigma_px: float) -> float:
    def above_half(distance_px: float) -> float:
        return float(sphere_profile(np.array([distance_px]), diameter_px / 2, sigma_px)[0]) - 0.5

    return 2 * float(brentq(above_half, 0, diameter_px / 2 + 3 * sigma_px))


def _mser_diameter_um(spots: Spots, kept: NDArray[np.intp], pixel_size_um: float) -> float | None:
    """With the size limits used for nuclei, scaled if the beads are nothing like that size."""
    least_px, most_px = (limit_um / pixel_size_um for limit_um in _MSER_DIAMETERS_UM)
    if not 0.8 * least_px <= spots.width_px <= 0.7 * most_px:
        least_px, most_px = 0.5 * spots.width_px, 2.2 * spots.width_px
    rows, columns = np.rint(spots.centres_rc_px[kept]).astype(int).T
    usual_peak = max(float(np.median(spots.signal[rows, columns])), float(np.median(spots.peaks)))
    labels = mser(
        np.clip(spots.signal * (230 / usual_peak), 0, 255).astype(np.uint8),
        min_area_px=math.pi / 4 * least_px**2,
        max_area_px=math.pi / 4 * most_px**2,
    )
    found = labels[rows, columns]
    areas = np.bincount(labels.ravel())[found[found > 0]]
    return float(2 * math.sqrt(np.median(areas) / math.pi) * pixel_size_um) if areas.size else None
