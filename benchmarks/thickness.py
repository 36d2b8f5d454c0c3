"""Local thickness at full resolution beside localthickness and PoreSpy, on 256³ voxels.

The peers are not dependencies: pip install localthickness porespy
"""

import localthickness
import numpy as np
import porespy
from scipy import ndimage
from timing import print_race, race

from marginscope.microct.thickness import local_thickness


def vessels(size_px=256):
    """Tortuous tubes 4 to 24 voxels across, like vessels of 14 to 84 µm in the paper's scans."""
    rng = np.random.default_rng(0)
    mask = np.zeros((size_px,) * 3, bool)
    for radius_px in np.geomspace(2, 12, 40):
        heading = ndimage.gaussian_filter1d(rng.normal(size=(size_px, 3)), 25, axis=0)
        steps = heading / np.linalg.norm(heading, axis=1, keepdims=True)
        reach = int(radius_px) + 1
        ball = np.argwhere(np.ones((2 * reach + 1,) * 3)) - reach
        for centre in rng.uniform(0, size_px, 3) + np.cumsum(steps, axis=0):
            near = ball + np.round(centre).astype(int)
            mask[tuple(near[np.linalg.norm(near - centre, axis=1) <= radius_px].T % size_px)] = True
    return mask


def foam(share, size_px=256):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(size_px,) * 3), 4)
    return field > np.quantile(field, 1 - share)


def compare(name, mask):
    contenders = {
        "marginscope": local_thickness,
        "localthickness": localthickness.local_thickness,
        "PoreSpy": porespy.filters.local_thickness,
    }
    seconds = {}
    for peer, measure in contenders.items():
        # The peers take seconds, so their untimed first call is on a corner.
        repeats = 1 if peer == "localthickness" else 3
        volumes = iter([mask[:40, :40, :40].copy(), *[mask] * repeats])
        seconds |= race({peer: lambda m=measure, v=volumes: m(next(v))}, repeats)
    print_race(f"{name}, {mask.mean():.0%} full", seconds)


if __name__ == "__main__":
    compare("Vessels", vessels())
    compare("Foam", foam(0.25))
    compare("Foam", foam(0.5))
