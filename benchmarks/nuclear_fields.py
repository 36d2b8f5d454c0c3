"""Images of nuclei with known centres and areas, and how to score what is found in them."""

import csv
import zipfile
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

_OVERSAMPLING = 4


@dataclass(frozen=True)
class Field:
    image: np.ndarray
    centres_rc_px: np.ndarray
    areas_px: np.ndarray


def measure(labels):
    """The centres and areas of the labels that are present."""
    rows, columns = np.nonzero(labels)
    owners = np.unique(labels[rows, columns], return_inverse=True)[1]
    areas = np.bincount(owners)
    return np.c_[np.bincount(owners, rows), np.bincount(owners, columns)] / areas[:, None], areas


def match(found_rc_px, true_rc_px, radius_px=3.0):
    """The indices of as many one-to-one pairs within the radius as there can be."""
    distances = cdist(found_rc_px, true_rc_px)
    found, true = linear_sum_assignment(np.where(distances <= radius_px, distances, 1e6))
    near = distances[found, true] <= radius_px
    return found[near], true[near]


def score(centres, fields, radius_px=3.0):
    """F1, precision and recall, pooled over the fields."""
    pairs = zip(centres, fields, strict=True)
    hits = sum(len(match(found, field.centres_rc_px, radius_px)[0]) for found, field in pairs)
    found, true = sum(map(len, centres)), sum(len(field.centres_rc_px) for field in fields)
    return 2 * hits / (found + true), hits / max(found, 1), hits / true


@cache
def read_dsb2018(data):
    """The Data Science Bowl's images, each with its labels, in the order of the index."""
    folder = data / "nuclei_dsb2018"
    with (folder / "index.csv").open(newline="") as index:
        names = [row["id"] for row in csv.DictReader(index)]
    labelled = []
    for name in names:
        image = _decode((folder / "images" / f"{name}.png").read_bytes())
        labels = np.zeros(image.shape, np.int32)
        with zipfile.ZipFile(folder / "masks" / f"{name}.zip") as masks:
            members = [member for member in masks.namelist() if member.endswith(".png")]
            for number, member in enumerate(members, 1):
                labels[_decode(masks.read(member)) > 0] = number
        labelled.append((image, labels))
    return labelled


def read_tumour_tissue(data):
    """The DAPI panel of the bladder cancer image, and the pieces of its mask over 9 pixels."""
    path = data / "nuclei_tumour_tissue" / "Bladder1.png"
    panels = np.hsplit(_decode(path.read_bytes(), cv2.IMREAD_COLOR), 6)
    blue, green, red = np.moveaxis(panels[5] > 127, 2, 0)
    labels = ndimage.label((red | blue) & ~green)[0]
    return panels[2].max(axis=2), labels * (np.bincount(labels.ravel()) >= 10)[labels]


def _decode(content, mode=cv2.IMREAD_GRAYSCALE):
    return cv2.imdecode(np.frombuffer(content, np.uint8), mode)


def degrade(image, labels, seed, diameter_px=6.0, photons=200, blur_px=1.0):
    """Shrink the median nucleus to the diameter, blur, and add shot noise.

    `photons` is the count at the image's 99.8th percentile.
    """
    centres, areas = measure(labels)
    factor = diameter_px / (2 * np.sqrt(np.median(areas) / np.pi))
    size = [round(length * factor) for length in image.shape[::-1]]
    small = cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), blur_px)
    counts = np.random.default_rng(seed).poisson(small * photons / np.percentile(small, 99.8))
    centres = (centres + 0.5) * np.divide(small.shape, image.shape) - 0.5
    return Field(counts.astype(np.float32), centres, areas * factor**2)


def scatter(count, shape=(200, 200), diameters_px=(5, 7), faintest=0.5, photons=200, seed=0):
    """Blurred ellipses of mixed size and brightness, which may touch but never overlap."""
    random = np.random.default_rng(seed)
    fine = np.zeros(np.multiply(shape, _OVERSAMPLING), np.float32)
    reach = int(diameters_px[1] * _OVERSAMPLING * 0.7)
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1] / _OVERSAMPLING
    centres, areas = [], []
    while len(centres) < count:
        row, column = random.integers(reach, np.subtract(fine.shape, reach))
        radius = np.exp(random.uniform(*np.log(diameters_px))) / 2
        turned = (across + 1j * down) * np.exp(1j * random.uniform(0, np.pi))
        stretch = random.uniform(1, 1.27)
        inside = np.hypot(turned.real / stretch, turned.imag * stretch) <= radius
        window = fine[row - reach : row + reach + 1, column - reach : column + reach + 1]
        if not window[inside].any():
            window[inside] = faintest ** random.random()
            centres.append((row, column))
            areas.append(inside.sum() / _OVERSAMPLING**2)
    image = cv2.GaussianBlur(cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA), (0, 0), 1)
    counts = random.poisson((image + 0.05) * photons).astype(np.float32)
    return Field(
        counts, (np.reshape(centres, (-1, 2)) + 0.5) / _OVERSAMPLING - 0.5, np.array(areas)
    )


def to_grey(image):
    """Eight bits, with the 99.8th percentile as white."""
    return np.clip(image * (255 / np.percentile(image, 99.8)), 0, 255).astype(np.uint8)
