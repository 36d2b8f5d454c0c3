import subprocess
import sys

SCRIPT = """
import sys
import numpy as np
from marginscope.scoring import bins, legibility, peaks, regions, scale, segmentation, verdict
from marginscope.scoring.model import load_model
from marginscope.scoring.warmup import warm_up

def compiled():
    modules = (bins, legibility, peaks, regions, scale, segmentation)
    return [len(f.signatures) for m in modules for f in vars(m).values() if hasattr(f, "py_func")]

model = load_model()
warm_up(model)
before = compiled()
for pixel_size_um, dtype in ((1.53, np.float32), (0.4, np.float64), (3, np.uint16)):
    section = np.full((301, 257), 20, dtype)
    section[::30, ::30] = section[1::30, ::30] = 900
    section = section[:, ::-1]
    section.flags.writeable = False
    cells = np.zeros((19, 17), np.uint8)
    scale.scale_evidence(section, cells, np.int32(16), pixel_size_um)
    grid = bins.BinGrid(np.array([400, 400]), pixel_size_um, model)
    tile = segmentation.segment_tile(section, cells, 16, pixel_size_um, 9000, model)
    grid.add(np.array([3, 4], np.float32), tile)
    verdict.judge_face(grid.probability_map(), model, edge_is_meant=False)
assert compiled() == before
assert not {"sklearn", "skimage", "matplotlib", "scipy.ndimage", "shapely"} & set(sys.modules)
"""


def test_after_warming_up_nothing_compiles_and_nothing_heavy_is_loaded():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
