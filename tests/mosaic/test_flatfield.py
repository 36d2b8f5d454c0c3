import json

import numpy as np
import pytest

from marginscope.errors import InputError
from marginscope.mosaic.flatfield import FlatField
from tests.mosaic.scenes import Scan, make_scan, read_brain, seam_steps, snake, vignette


def test_a_uniform_slide_is_made_uniform():
    gain = vignette((520, 688), 0.5)
    field = FlatField.from_image(np.random.default_rng(0).poisson(2000 * gain))
    field.correct(gain)
    assert np.abs(gain - 1).max() < 0.01
    assert field.differs_from(None) == pytest.approx(1 - vignette((520, 688), 0.5).min(), abs=0.02)
    assert field.differs_from(field) == 0


@pytest.mark.parametrize("image", [np.zeros((64, 64)), np.tri(64), np.full((64, 64), np.nan)])
def test_a_dark_slide_is_refused(image):
    with pytest.raises(InputError, match="dark"):
        FlatField.from_image(image)


def test_json_keeps_the_field_exactly():
    field = make_scan(offset=50).register().flat_field()
    copy = FlatField.from_dict(json.loads(json.dumps(field.to_dict())))
    np.testing.assert_array_equal(copy.background, field.background)
    np.testing.assert_array_equal(copy.coarse, field.coarse)
    assert FlatField.from_rows(json.loads(json.dumps(field.to_rows()))).differs_from(field) == 0


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("kind", ["nuclei", "sparse", "soft"])
def test_overlaps_reveal_the_vignetting_and_the_offset(kind, offset):
    field = make_scan(kind, (4, 4), offset=offset).register().flat_field()
    truth = vignette((256, 256), 0.45)
    assert np.abs(field.gain(truth.shape) / truth - 1).max() < 0.05
    even = 200 * truth + offset
    field.correct(even)
    assert np.abs(even / (200 + offset) - 1).max() < 0.04


def test_tissue_that_is_brighter_in_each_tiles_middle_is_left_alone():
    scan = make_scan(grid=(4, 4), depth=0, jitter_px=0)
    for tile, origin in zip(scan.tiles, scan.truth, strict=True):
        r, c = np.indices(tile.shape) + origin[:, None, None]
        tile *= 3 - np.cos(2 * np.pi * (r - 13) / 230) - np.cos(2 * np.pi * (c - 13) / 230)
    field = scan.register().flat_field()
    assert field is None or field.differs_from(None) < 0.02


@pytest.mark.parametrize(
    ("kind", "grid"), [("nuclei", (1, 2)), ("nuclei", (1, 8)), ("glass", (3, 3))]
)
def test_too_little_evidence_gives_none(kind, grid):
    assert make_scan(kind, grid).register().flat_field() is None


def test_the_brain_loses_its_seams(data):
    scan = read_brain(data)[0]
    registrar = scan.register(20)
    placement = registrar.solve()
    assert np.median(seam_steps(scan, placement, None)) > 0.1
    assert np.median(seam_steps(scan, placement, registrar.flat_field())) < 0.025


def test_the_shrunk_brain_gives_the_same_field(data):
    tiles = np.load(data / "vignetting" / "wsi_brain.npz")["images"]
    nominal = snake((7, 9), 115) * (1, -1)
    field = Scan(list(tiles), nominal, nominal).register(5).flat_field()
    assert field.differs_from(read_brain(data)[0].register(20).flat_field()) < 0.08
