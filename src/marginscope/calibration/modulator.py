"""Measure the SLM: how long it takes to change, and how much light each grey level gives."""

from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from marginscope.calibration.bench import Bench, Unmeasurable, centre
from marginscope.calibration.figures import ModulatorFigures
from marginscope.hardware.modulator import Image
from marginscope.sectioning.patterns import sinusoid

LONGEST_SETTLING_MS = 500.0
SETTLED_SHARE = 0.004

_DELAYS_MS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 17, 20, 25, 30, 40, 50, 65, 80, 100, 130, 160,
              200, 260, 330, 420, 500)  # fmt: skip
_BRIEF_EXPOSURE_MS = 2.0
_GREYS = np.linspace(0, 255, 25).round().astype(int)


def measure_modulator(bench: Bench) -> ModulatorFigures:
    """On the uniform slide, in focus and with no look-up table in use. Sets the settling time."""
    scope = bench.scope
    bands = _bands(bench)
    bench.expose(0.7, partial(scope.snap_under, bands))
    delays_ms, unsettled, settle_ms = measure_settling(bench)
    scope.set_settling(settle_ms)
    greys = np.array([0, 255]) if scope.rig.pattern.binary else _GREYS
    lights = _grey_response(bench, bands, greys)
    return ModulatorFigures(
        greys=greys.tolist(),
        lights=lights.round(5).tolist(),
        lut=None if scope.rig.pattern.binary else invert_response(greys, lights),
        contrast_ratio=1 / max(float(lights.min()), 1e-3),
        settle_ms=settle_ms,
        delays_ms=delays_ms,
        unsettled=unsettled,
    )


def invert_response(greys: NDArray[np.integer], lights: NDArray[np.floating]) -> list[int]:
    """The grey for each of 256 even steps of light, from the darkest grey to the brightest.

    Liquid crystals may peak before 255, or run backwards between crossed polarisers.
    """
    curve = PchipInterpolator(greys, lights)(np.arange(256))
    darkest, brightest = int(curve.argmin()), int(curve.argmax())
    step = 1 if brightest > darkest else -1
    usable = np.arange(darkest, brightest + step, step)
    rising = np.maximum.accumulate(curve[usable])
    wanted = np.linspace(rising[0], rising[-1], 256)
    return [int(grey) for grey in np.rint(np.interp(wanted, rising, usable))]


def measure_settling(bench: Bench) -> tuple[list[float], list[float], float]:
    """Delays, the share of the old pattern left after each, and the delay that is safe."""
    scope = bench.scope
    exposure_ms, time_scale = scope.exposure_ms, scope.time_scale
    # Time cannot be measured on a simulator that skips its waits.
    if scope.has_scene:
        scope.set_property("Scene", "TimeScale", 1)
    try:
        scope.exposure_ms = max(min(exposure_ms, _BRIEF_EXPOSURE_MS), exposure_ms / 20)
        with scope.light():
            trials = _settling_trials(bench)
    finally:
        if scope.has_scene:
            scope.set_property("Scene", "TimeScale", time_scale)
    scope.exposure_ms = exposure_ms
    delays_ms, shares = np.array(sorted(trials)).T
    late = np.flatnonzero(shares > SETTLED_SHARE)
    if late.size and late[-1] == len(shares) - 1:
        raise Unmeasurable(
            f"The camera still saw the last pattern {LONGEST_SETTLING_MS:.0f} ms after a change. "
            "If its frames run one behind, set discard_frames = 1 under [camera]."
        )
    # A margin for a colder morning: liquid crystals slow down as they cool.
    settle_ms = round(1.15 * delays_ms[late[-1] + 1] + 0.5, 1) if late.size else 0.5
    return delays_ms.round(2).tolist(), shares.round(5).tolist(), settle_ms


def _settling_trials(bench: Bench) -> list[tuple[float, float]]:
    """Swap two opposite patterns ever more slowly, until each is whole three times running."""
    scope = bench.scope
    images = (bands := _bands(bench)), 255 - bands

    def look(image: Image) -> NDArray[np.float32]:
        signal = centre(scope.snap_under(image)) - bench.dark_counts
        small = cv2.resize(signal, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        return np.asarray(small / small.mean(), np.float32).ravel()

    scope.set_settling(LONGEST_SETTLING_MS)
    # Two pairs: noise shared by the probe and its scale would bias every share.
    first, probe_first, second, probe_second = (look(images[i]) for i in (0, 0, 1, 1))
    probe = probe_first - probe_second
    span = float(probe @ (first - second))
    if span < 0.01 * len(probe):
        raise _no_pattern()
    trials: list[tuple[float, float]] = []
    for done, delay_ms in enumerate(_DELAYS_MS):
        bench.progress("SLM settling", done, len(_DELAYS_MS))
        scope.set_settling(delay_ms)
        for image, whole in zip(images, (first, second), strict=True):
            share = abs(float(probe @ (look(image) - whole))) / span
            trials.append((scope.waited_ms, share))
        if len(trials) >= 6 and all(share < SETTLED_SHARE for _, share in trials[-6:]):
            break
    bench.progress("SLM settling", len(_DELAYS_MS), len(_DELAYS_MS))
    return trials


def _bands(bench: Bench) -> Image:
    """Black and white bands, too wide for the optics to blur."""
    scope = bench.scope
    period_px = min(12 * scope.rig.pattern.period_px, min(scope.slm_shape) / 4)
    return sinusoid(scope.slm_shape, period_px, 0, scope.rig.pattern.angle_deg, binary=True)


def _grey_response(bench: Bench, bands: Image, greys: NDArray[np.integer]) -> NDArray[np.float64]:
    """Each grey is read against a reference in the same frame, so flicker and bleaching cancel.

    Glare passes light between the bands, which lowers all their contrasts by one factor. Whole
    frames of black and of white have no such exchange, and so give that factor.
    """
    scope = bench.scope

    def look(image: NDArray[np.integer]) -> NDArray[np.float32]:
        return centre(scope.snap_under(image.astype(np.uint8))) - np.float32(bench.dark_counts)

    with scope.light():
        lit, unlit = (cv2.blur(look(image), (5, 5)) for image in (bands, 255 - bands))
        black, white = (look(np.full_like(bands, grey)).mean(dtype=float) for grey in (0, 255))
        # On an SLM that runs backwards, black is the brighter end and makes the better reference.
        reference = 255 if white > black else 0
        sides = (lit - unlit) / np.maximum(lit + unlit, 1) * np.sign(white - black)
        plain = float(np.percentile(np.abs(sides), 60))
        in_reference, in_test = sides > 0.97 * plain, sides < -0.97 * plain
        if plain < 0.1 or not (in_reference.any() and in_test.any()):
            raise _no_pattern()
        ratios = np.empty(len(greys))
        for done, grey in enumerate(greys):
            bench.progress("SLM grey response", done, len(greys))
            frame = look(np.where(bands, reference, grey))
            ratios[done] = frame[in_test].mean(dtype=float) / frame[in_reference].mean(dtype=float)
    bench.progress("SLM grey response", len(greys), len(greys))
    ratios /= ratios[greys == reference]
    contrasts = (1 - ratios) / (1 + ratios)
    contrasts *= abs(white - black) / (white + black) / contrasts[greys == 255 - reference]
    lights = (1 - contrasts) / (1 + contrasts)
    return np.asarray(lights / lights.max())


def _no_pattern() -> Unmeasurable:
    return Unmeasurable(
        "No pattern was seen on the uniform slide. Check that the SLM is on and shows what it is "
        "sent, that it is imaged on to the slide, and the focus."
    )
