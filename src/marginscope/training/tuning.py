"""Sweep MSER's three intensity settings, one at a time, as the paper's Figs 5 and 6 do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.progress import Progress, no_progress
from marginscope.scoring.model import Model, Segmentation
from marginscope.scoring.scale import face_scale
from marginscope.scoring.segmentation import at_model_resolution, mser_labels, to_grey
from marginscope.status import Status
from marginscope.training.faces import InspectedSection

SWEEPS: dict[str, tuple[float, ...]] = {
    "delta": (2, 4, 6, 8, 10, 12, 14, 18, 24, 32, 40, 50),
    "max_variation": (0.25, 0.5, 1, 2.5, 5, 10, 25, 50),
    "min_diversity": (0, 0.25, 0.5, 0.75, 0.9),
}
IMAGES_A_CLASS = 10
_SIDE_PX = 1024


@dataclass(frozen=True, eq=False)
class Sample:
    """The part of an image with the most sound tissue, in 8 bits on the image's own scale."""

    name: str
    grey: NDArray[np.uint8]
    sound: NDArray[np.bool_]
    pixel_size_um: float

    def segmented(self, settings: Segmentation) -> NDArray[np.bool_]:
        return (mser_labels(self.grey, self.pixel_size_um, settings) > 0) & self.sound

    def area_fraction(self, settings: Segmentation) -> float:
        return np.count_nonzero(self.segmented(settings)) / np.count_nonzero(self.sound)

    def cropped(self, height: int, width: int, worth: NDArray[np.bool_]) -> Sample:
        """The window of at most that size that holds the most of ``worth``."""
        height, width = min(height, worth.shape[0]), min(width, worth.shape[1])
        total = cv2.integral(worth.astype(np.uint8)).astype(np.int64)
        bands = total[height:] - total[:-height]
        inside = bands[:, width:] - bands[:, :-width]
        row, column = np.unravel_index(inside.argmax(), inside.shape)
        window = np.s_[row : row + height, column : column + width]
        grey, sound = self.grey[window].copy(), self.sound[window].copy()
        return Sample(self.name, grey, sound, self.pixel_size_um)


@dataclass(frozen=True, eq=False)
class Tuning:
    settings: Segmentation
    """What the settings that are not being swept stay at."""
    samples: Mapping[str, Sequence[Sample]]
    area_fractions: Mapping[str, Mapping[str, NDArray[np.float64]]]
    """By setting and class: an array of (images, values in ``SWEEPS``)."""

    def table(self) -> list[str]:
        """The mean area fractions as lines of text."""
        width = max(map(len, [*self.samples, *SWEEPS]))
        lines = ["Area fraction by class:"]
        for setting, classes in self.area_fractions.items():
            lines += ["", setting.ljust(width) + "".join(f"{v:6g}" for v in SWEEPS[setting])]
            lines += [
                name.ljust(width) + "".join(f"{v:6.3f}" for v in rows.mean(axis=0))
                for name, rows in classes.items()
            ]
        return [*lines, ""]

    def summary(self) -> dict[str, Any]:
        return {
            "images": {tissue: len(samples) for tissue, samples in self.samples.items()},
            "sweeps": {
                setting: {
                    "values": SWEEPS[setting],
                    "area_fraction": {name: rows.mean(axis=0) for name, rows in classes.items()},
                }
                for setting, classes in self.area_fractions.items()
            },
        }


def take_sample(name: str, inspected: InspectedSection, model: Model) -> Sample | None:
    """None for an image in which no nucleus stands out, since it has no scale."""
    scale = face_scale(inspected.evidence, model)
    if scale is None:
        return None
    image, pixel_size_um = at_model_resolution(inspected.section, inspected.pixel_size_um, model)
    rows, columns = (
        np.arange(length) * original // length // inspected.cell_px
        for length, original in zip(image.shape, inspected.section.shape, strict=True)
    )
    sound = (inspected.cells == Status.ASSESSED)[np.ix_(rows, columns)]
    grey = to_grey(image, pixel_size_um, scale, model.segmentation)
    return Sample(name, grey, sound, pixel_size_um).cropped(_SIDE_PX, _SIDE_PX, sound)


def tune(
    samples: Mapping[str, Sequence[Sample]],
    settings: Segmentation,
    progress: Progress = no_progress,
) -> Tuning:
    """Each image's area fraction as each setting varies round ``settings``."""
    if empty := [name for name, images in samples.items() if not images]:
        raise InputError(
            f"No nuclei stand out in any image of {empty[0]!r}. Check the images and their pixel "
            "size, or leave that class out with --skip."
        )
    area_fractions: dict[str, dict[str, NDArray[np.float64]]] = {name: {} for name in SWEEPS}
    done = 0
    for setting, values in SWEEPS.items():
        trials = [settings.model_copy(update={setting: value}) for value in values]
        for tissue, images in samples.items():
            rows = [[image.area_fraction(trial) for trial in trials] for image in images]
            area_fractions[setting][tissue] = np.array(rows)
            done += 1
            progress("Sweeping", done, len(SWEEPS) * len(samples))
    return Tuning(settings, samples, area_fractions)
