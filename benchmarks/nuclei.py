"""How well find_nuclei finds the centres of nuclei, beside three classical methods.

Real images are included when MARGINSCOPE_TEST_DATA names the folder of test data.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from nuclear_fields import (
    Field,
    degrade,
    match,
    measure,
    read_dsb2018,
    read_tumour_tissue,
    scatter,
    score,
    to_grey,
)
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from marginscope import find_nuclei, mser
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window


def united_mser(image, zoom):
    return measure(mser(to_grey(image), 10, 7 * zoom**2, 176 * zoom**2))[0]


def otsu_watershed(image, zoom):
    smooth = ndimage.gaussian_filter(image, zoom)
    mask = smooth > threshold_otsu(smooth)
    peaks = peak_local_max(smooth * mask, max(1, round(2 * zoom)), exclude_border=False)
    seeds = np.zeros(image.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return measure(watershed(-smooth, seeds, mask=mask))[0]


def laplacian_of_gaussian(image, zoom):
    """With the scale and threshold that scored best on all 24 cell images."""
    sigma = 1.7 * zoom
    response = -ndimage.gaussian_laplace(image, sigma) * sigma**2 / np.percentile(image, 99.8)
    return np.argwhere((response == ndimage.maximum_filter(response, 3)) & (response > 0.03))


def report(title, fields, pixel_size_um=1.5, radius_um=4.5):
    zoom, radius_px = 1.5 / pixel_size_um, radius_um / pixel_size_um
    found = [measure(find_nuclei(field.image, pixel_size_um)) for field in fields]
    f1, precision, recall = score([centres for centres, _ in found], fields, radius_px)
    ratios = []
    for (centres, areas), field in zip(found, fields, strict=True):
        ours, true = match(centres, field.centres_rc_px, radius_px)
        ratios.extend(areas[ours] / field.areas_px[true])
    peers = [
        score([peer(field.image, zoom) for field in fields], fields, radius_px)[0]
        for peer in (laplacian_of_gaussian, otsu_watershed, united_mser)
    ]
    figures = (f1, precision, recall, np.median(ratios), *peers)
    print(f"{title:42}", *(f"{figure:9.3f}" for figure in figures), flush=True)


def report_real(data):
    def cells(images=range(24), **conditions):
        """Each image under five draws of noise, since one draw moves F1 by 0.005."""
        labelled = read_dsb2018(data)
        draws = [(i, 1000 * draw + i) for draw in range(1, 6) for i in images]
        return [degrade(*labelled[i], seed, **conditions) for i, seed in draws]

    report("cells, all 24", cells())
    report("cells, 12 used for tuning", cells(range(0, 24, 2)))
    report("cells, 12 held out", cells(range(1, 24, 2)))
    crowded = np.argmax([labels.max() for _, labels in read_dsb2018(data)])
    report("cells, without the most crowded image", cells(np.delete(range(24), crowded)))
    for photons in (50, 1000):
        report(f"cells, {photons} photons", cells(photons=photons))
    report("cells, 7 um nuclei", cells(diameter_px=4.5))
    report("cells, 13.5 um nuclei", cells(diameter_px=9), radius_um=6.75)
    for pixel_um in (0.75, 1.0, 2.0, 3.0):
        zoom = 1.5 / pixel_um
        fields = cells(diameter_px=6 * zoom, blur_px=zoom, photons=200 / zoom**2)
        report(f"cells, {pixel_um} um pixels", fields, pixel_um)
    tissue = partial(degrade, *read_tumour_tissue(data))
    report("tumour tissue", [tissue(seed) for seed in range(1000, 1005)])


def simulated(kind, seed):
    specimen, window = make_specimen(kind, seed, (4, 4), edge=False), Window((0, 0), (700, 700))
    centres = specimen.centres_rc_px(window)
    return Field(render_section(specimen, window)[0], centres, np.full(len(centres), np.nan))


def main():
    columns = ("F1", "precision", "recall", "area", "LoG", "Otsu", "MSER")
    print(" " * 42, *(f"{column:>9}" for column in columns))
    if folder := os.environ.get("MARGINSCOPE_TEST_DATA"):
        report_real(Path(folder))
    for title, settings in {
        "10 in a tile": {"count": 10, "shape": (1040, 1376)},
        "crowded": {"count": 550},
        "5 to 20 um": {"count": 150, "diameters_px": (3.4, 13.4)},
        "brightness 1 to 6": {"count": 150, "faintest": 1 / 6},
    }.items():
        report(f"ellipses, {title}", [scatter(**settings, seed=seed) for seed in range(3)])
    for kind in ("tumour", "muscle", "fat"):
        report(f"simulated {kind}", [simulated(kind, seed) for seed in (11, 12, 13)])
    random = np.random.default_rng(0)
    false = [find_nuclei(random.poisson(50, (1040, 1376))).max() for _ in range(20)]
    print(f"false nuclei in {len(false)} tiles of shot noise: {sum(false)}")


if __name__ == "__main__":
    main()
