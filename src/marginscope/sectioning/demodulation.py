"""Optical sections from frames taken under shifted stripes."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from marginscope.errors import InputError
from marginscope.sectioning.correction import find_correction
from marginscope.sectioning.frames import as_frames, require_finite
from marginscope.sectioning.mixing import Mixing, mix, mixing_for
from marginscope.sectioning.noise import Noise, sensor_noise
from marginscope.sectioning.patterns import Pattern, even_phases
from marginscope.sectioning.sensor import UNKNOWN_SENSOR, Sensor

Method = Literal["corrected", "plain"]


@dataclass(frozen=True, eq=False)
class Section:
    """``section`` is the stripes' amplitude and ``widefield`` the frames' mean: float32 counts.

    ``pattern`` is what the frames showed, or None if no stripes were found or looked for.
    """

    section: NDArray[np.float32]
    widefield: NDArray[np.float32]
    pattern: Pattern | None = None
    mixing: Mixing | None = field(default=None, repr=False)
    noise: Noise | None = field(default=None, repr=False)


def demodulate(
    frames: ArrayLike,
    *,
    method: Method = "corrected",
    pattern: Pattern | None = None,
    sensor: Sensor = UNKNOWN_SENSOR,
) -> Section:
    """Section ``frames``, shaped (N, H, W) with N >= 3, whose stripes step through one period.

    ``"plain"`` assumes equal steps and equally bright frames; for three frames it is
    ``sqrt(2)/3 * sqrt(sum((I_i - I_j)**2))``. ``"corrected"`` gives the same on faultless frames,
    but measures flicker, bleaching and uneven steps from the frames, removes the stripes they
    would leave, and removes the floor that noise gives a magnitude. Where the frames are too weak
    to tell, it keeps the phases of the calibrated ``pattern``, or else equal steps.
    """
    stack = as_frames(frames, least=3)
    if method == "plain":
        return Section(*mix(stack, mixing_for(even_phases(len(stack))), Noise()))
    if method != "corrected":
        raise InputError(f"There is no method {method!r}. Use 'corrected' or 'plain'.")
    if pattern and len(pattern.phases_rad) != len(stack):
        raise InputError(
            f"The pattern has {len(pattern.phases_rad)} phases but there are {len(stack)} frames. "
            "Calibrate with the number of phases that is scanned."
        )
    found = find_correction(stack, pattern, sensor)
    section, widefield = mix(stack, found.mixing, found.noise if found.noise_is_sure else Noise())
    return Section(section, widefield, found.pattern, found.mixing, found.noise)


def as_section(image: ArrayLike, sensor: Sensor = UNKNOWN_SENSOR) -> Section:
    """Wrap an image that is a section already, or the single frame of a tile of bare glass."""
    widefield = as_frames(np.asarray(image)[None])[0].astype(np.float32)
    require_finite(widefield)
    section = widefield.copy()
    if sensor.dark_counts:
        np.maximum(section - np.float32(sensor.dark_counts), 0, out=section)
    return Section(section, widefield, noise=sensor_noise(sensor))
