"""What is known about the camera."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sensor:
    """All in raw counts. None means unknown, as for frames read from files.

    A pixel that reads ``counts`` has the noise variance
    ``counts_per_electron * (counts - dark_counts) + read_noise_counts ** 2``.
    """

    dark_counts: float | None = None
    saturation_counts: float | None = None
    counts_per_electron: float | None = None
    read_noise_counts: float | None = None


UNKNOWN_SENSOR = Sensor()
