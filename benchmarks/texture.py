"""LBP/VAR texture beside scikit-image, on one thread: python benchmarks/texture.py"""

import cv2
import numpy as np
from skimage import data
from skimage.feature import local_binary_pattern
from timing import print_race, race

from marginscope.histology import texture_features
from marginscope.histology.viability.texture import CIRCLES, MARGIN_PX, codes_and_variances


def peer_codes(grey):
    """Only the codes and variances: the peer is not charged for the histograms."""
    return [
        [local_binary_pattern(grey, points, radius, method) for points, radius in CIRCLES]
        for method in ("uniform", "var")
    ]


def main():
    tissue = cv2.cvtColor(data.immunohistochemistry(), cv2.COLOR_RGB2GRAY)
    for repeats in (1, 4):
        grey = np.tile(tissue, (repeats, repeats))
        contenders = {
            "marginscope": lambda grey=grey: texture_features(grey),
            "scikit-image": lambda grey=grey: peer_codes(grey),
        }
        print_race(f"Texture, {len(grey)} x {len(grey)}", race(contenders, repeats=3))
    codes, variances = codes_and_variances(np.pad(grey, MARGIN_PX))
    their_codes, their_variances = peer_codes(grey)
    print(
        f"Codes that differ: {np.count_nonzero(codes != their_codes)} of {codes.size:,}; largest "
        f"difference in VAR: {np.abs(variances - np.nan_to_num(their_variances)).max():.1g}"
    )


if __name__ == "__main__":
    main()
