"""Find a box's DAB and its intensity classes by k-means, solved exactly from histograms."""

from dataclasses import dataclass

import numpy as np

from marginscope.kernels import kernel

CLASSES = ("strong", "moderate", "light", "weak")
_CONTRAST_CLUSTERS = 3
# Brown passes more red than blue, as shares of what glass passes: by a part that noise does not
# reach, plus a part of the red itself, since stains multiply.
_LEAST_WARMTH = 0.025
_LEAST_WARMTH_OF_RED = 0.04
# Eosin and purple haematoxylin take more green than blue. DAB does only over a counterstain,
# which also takes red.
_MOST_BLUE_OVER_GREEN = 0.01
_MORE_FOR_RED_TAKEN = 0.12
_LEAST_SOLID_PX = 4
_LEAST_SOLID_SHARE = 0.001


@dataclass(frozen=True)
class Classes:
    """A box's DAB, from the strongest class to the weakest. No DAB leaves every area zero."""

    areas_px: np.ndarray
    red_sums: np.ndarray
    labels: np.ndarray
    """For each pixel, 0 outside the DAB and otherwise 1 plus its class."""

    @property
    def ai_score(self) -> float | None:
        """The classes' mean reds, weighted by their areas."""
        area_px = self.areas_px.sum()
        return float(self.red_sums.sum() / area_px) if area_px else None


def classify_box(rgb: np.ndarray, tissue: np.ndarray, glass_rgb: np.ndarray) -> Classes:
    """Three clusters on red minus green find the DAB, and four on red grade it.

    Only pixels where ``tissue`` is true take part.
    """
    return Classes(
        *_classify(
            np.require(rgb, np.uint8, ["C", "W"]),
            np.require(tissue, bool, ["C", "W"]),
            np.require(glass_rgb, float, ["C", "W"]),
        )
    )


@kernel()
def cluster_starts(counts: np.ndarray, clusters: int) -> np.ndarray:
    """The first bin of each cluster in the k-means of a histogram that has the least inertia.

    In one dimension clusters are intervals, so dynamic programming finds the best. A histogram
    with few values has as many clusters as values.
    """
    values = np.flatnonzero(counts)
    n = len(values)
    clusters = min(clusters, n)
    weight, moment = np.zeros(n + 1), np.zeros(n + 1)
    for i in range(n):
        weight[i + 1] = weight[i] + counts[values[i]]
        moment[i + 1] = moment[i] + counts[values[i]] * values[i]
    # Inertia is a constant less the sum, over clusters, of moment squared over weight.
    gain = np.full((clusters + 1, n + 1), -np.inf)
    gain[0, 0] = 0
    begins = np.zeros((clusters + 1, n + 1), np.int64)
    for k in range(1, clusters + 1):
        for end in range(n if k == clusters else k, n + 1):
            # The last cluster's start never moves left as values are added on the right.
            for begin in range(max(k - 1, begins[k, end - 1]), end if k > 1 else 1):
                added = (moment[end] - moment[begin]) ** 2 / (weight[end] - weight[begin])
                if gain[k - 1, begin] + added > gain[k, end]:
                    gain[k, end], begins[k, end] = gain[k - 1, begin] + added, begin
    starts = np.empty(clusters, np.int64)
    for k in range(clusters, 0, -1):
        n = begins[k, n]
        starts[k - 1] = values[n]
    return starts


@kernel()
def _brown(rgb: np.ndarray, tissue: np.ndarray, glass_rgb: np.ndarray) -> np.ndarray:
    """1 where tissue is brown, both to the eye and beside the glass."""
    pixels, inside = rgb.reshape(-1), tissue.reshape(-1)
    per_red, per_green, per_blue = (1 / glass_rgb).astype(np.float32)
    brown = np.empty(len(inside), np.uint8)
    for i in range(len(inside)):
        red, green, blue = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        r, g, b = red * per_red, green * per_green, blue * per_blue
        warm = r - b >= np.float32(_LEAST_WARMTH) + np.float32(_LEAST_WARMTH_OF_RED) * r
        allowed = np.float32(_MORE_FOR_RED_TAKEN) * (np.float32(1) - r)
        pink = b - g > np.float32(_MOST_BLUE_OVER_GREEN) + allowed
        brown[i] = inside[i] & warm & ~pink & (red > blue) & (red >= green)
    return brown.reshape(tissue.shape)


@kernel()
def _solid_px(brown: np.ndarray) -> int:
    """Counts squares of four brown pixels, which noise does not make."""
    solid = 0
    for y in range(1, len(brown)):
        above, here = brown[y - 1], brown[y]
        for x in range(len(here) - 1):
            solid += above[x] & above[x + 1] & here[x] & here[x + 1]
    return solid


@kernel()
def _least_contrast(brown: np.ndarray, others: np.ndarray) -> int:
    """Where the top cluster starts, from histograms of red minus green, plus 255."""
    start = cluster_starts(brown + others, _CONTRAST_CLUSTERS)[-1]
    if others[start:].sum() > brown[start:].sum():
        # Purple and pink have more red than green too. Counted as neutral, they leave the top free.
        others[255] = others[255:].sum()
        others[256:] = 0
        start = cluster_starts(brown + others, _CONTRAST_CLUSTERS)[-1]
    return start - 255


@kernel()
def _classify(
    rgb: np.ndarray, tissue: np.ndarray, glass_rgb: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    areas, sums = np.zeros(len(CLASSES), np.int64), np.zeros(len(CLASSES), np.int64)
    labels = _brown(rgb, tissue, glass_rgb)
    if _solid_px(labels) < max(_LEAST_SOLID_PX, _LEAST_SOLID_SHARE * tissue.sum()):
        labels[:] = 0
        return areas, sums, labels

    pixels, inside, marks = rgb.reshape(-1), tissue.reshape(-1), labels.reshape(-1)
    contrasts = np.zeros((2, 511), np.int64)
    for i in range(len(marks)):
        contrasts[marks[i], np.uint64(255 + pixels[3 * i] - pixels[3 * i + 1])] += inside[i]
    least = _least_contrast(contrasts[1], contrasts[0])

    reds = np.zeros(256, np.int64)
    for i in range(len(marks)):
        marks[i] &= np.int64(pixels[3 * i]) - np.int64(pixels[3 * i + 1]) >= least
        reds[pixels[3 * i]] += marks[i]
    class_of = np.zeros(256, np.uint8)
    for start in cluster_starts(reds, len(CLASSES)):
        for red in range(start, 256):
            class_of[red] += 1
    for red in range(256):
        areas[np.int64(class_of[red]) - 1] += reds[red]
        sums[np.int64(class_of[red]) - 1] += reds[red] * red
    for i in range(len(marks)):
        marks[i] *= class_of[pixels[3 * i]]
    return areas, sums, labels
