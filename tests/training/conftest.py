import numpy as np
import pytest
import tifffile

from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen


def write_sections(folder, seeds):
    """Images of the paper's size, 350 x 300 pixels, in a folder for each tissue."""
    for offset, kind in enumerate(("tumour", "muscle", "fat")):
        (folder / kind).mkdir(parents=True)
        for number in seeds:
            seed = 3 * number + offset
            specimen = make_specimen(kind, seed, (0.525, 0.45), edge=False)
            section, _ = render_section(specimen, specimen.whole(), seed=seed)
            _, red = render_section(specimen, specimen.whole(), red=True, seed=seed)
            for ending, image in (("", section), ("_red", red - 100)):
                tifffile.imwrite(
                    folder / kind / f"{kind}{number}{ending}.tif",
                    image.astype(np.uint16),
                    imagej=True,
                    resolution=(1 / 1.5, 1 / 1.5),
                    metadata={"unit": "um"},
                )
    return folder


@pytest.fixture(scope="session")
def sections(tmp_path_factory):
    return write_sections(tmp_path_factory.mktemp("données") / "first lot", range(5))


@pytest.fixture(scope="session")
def other_sections(tmp_path_factory):
    return write_sections(tmp_path_factory.mktemp("others") / "second", range(10, 14))
