import cv2
import numpy as np
import pytest

from marginscope.errors import InputError
from marginscope.scoring.segmentation import label_nuclei, segment_tile
from marginscope.scoring.verdict import judge_face
from marginscope.status import Status


def verdict(scores, model):
    return judge_face(scores, model, edge_is_meant=True).verdict


@pytest.mark.parametrize(("level", "cause"), [(0.7, Status.UNSEGMENTABLE), (3, Status.CLIPPED)])
def test_a_bright_sheet_without_nuclei_is_not_called_normal(either_scorer, tissue, level, cause):
    section = tissue("muscle")
    scale = either_scorer.scale(section)
    section[300:600, 300:600] = level * scale
    scores = either_scorer.map(section)
    assert (scores.status[7:11, 7:11] == cause).all()
    assert verdict(scores, either_scorer.model) != "no-focus-found"


@pytest.mark.parametrize("factor", [0.15, 0.3, 0.5])
def test_tumour_on_too_short_a_scale_is_never_negative(scorer, tissue, factor):
    section = tissue("tumour")
    scores = scorer.map(section, scale=factor * scorer.scale(section))
    assert verdict(scores, scorer.model) != "no-focus-found"


def test_dim_tissue_without_nuclei_is_assessed_and_negative(scorer, tissue):
    section = tissue("muscle")
    section[300:600, 300:600] = np.median(section)
    scores = scorer.map(section)
    assert (scores.status == Status.ASSESSED).all()
    assert (scores.probability[7:11, 7:11] == 0).all()


@pytest.mark.parametrize("offset", [100, 500])
def test_an_offset_neither_hides_tumour_nor_normal_tissue(scorer, tissue, offset):
    assert verdict(scorer.map(tissue("positive") + offset), scorer.model) == "suspicious"
    assert verdict(scorer.map(tissue("muscle") + offset), scorer.model) == "no-focus-found"


@pytest.mark.parametrize("gain", [0.1, 0.2, 0.3, 0.5, 6])
def test_a_patch_of_tumour_with_another_stain_strength_is_never_negative(scorer, tissue, gain):
    section = tissue("muscle")
    section[300:600, 300:600] = gain * tissue("tumour")[300:600, 300:600]
    assert verdict(scorer.map(section), scorer.model) != "no-focus-found"


def test_noisy_tissue_without_nuclei_is_not_taken_for_faint_tumour(scorer, tissue):
    section = tissue("muscle")
    section[300:600, 300:600] = 250
    section += np.random.default_rng(0).normal(0, 25, section.shape)
    assert (scorer.map(section).status == Status.ASSESSED).all()


@pytest.mark.parametrize("pixel_size_um", [0.6, 1.3, 1.7, 2.5])
def test_other_pixel_sizes_give_the_same_bins(scorer, tissue, pixel_size_um):
    section = tissue("positive")
    side = round(1500 / pixel_size_um)
    resized = cv2.resize(section, (side, side), interpolation=cv2.INTER_CUBIC)
    expected, scores = scorer.map(section), scorer.map(resized, pixel_size_um=1500 / side)
    assert scores.status.shape == (20, 20)
    assert np.mean(scores.positive(0.5) == expected.positive(0.5)) > 0.95


def test_pixels_too_coarse_for_nuclei_leave_tissue_unseen(scorer, tissue):
    scores = scorer.map(tissue("tumour")[:100, :100], scale=1000, pixel_size_um=10)
    assert (scores.status == Status.UNSEGMENTABLE).all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (9, 9), (31, 29)])
@pytest.mark.parametrize("pixel_size_um", [0.08, 1.5, 4.0])
def test_tiny_tiles_are_accepted(either_scorer, tissue, shape, pixel_size_um):
    section = tissue("muscle")[: shape[0], : shape[1]]
    scores = either_scorer.map(section, 1200, pixel_size_um)
    assert scores.status.shape == tuple(int(np.ceil(n * pixel_size_um / 75)) for n in shape)
    assert verdict(scores, either_scorer.model) == "incomplete"


def test_outlines_show_the_regions_that_were_measured(either_scorer, tissue):
    section = tissue("positive")
    labels = label_nuclei(section, 1.5, 1200, either_scorer.model)
    assert len(np.unique(labels)) - 1 == len(either_scorer.tile(section, 1200).regions) > 1000
    assert label_nuclei(section[:90], 0.5, 1200, either_scorer.model).shape == (90, 1000)


def test_a_model_with_the_red_channel_refuses_a_face_without(scorer, tissue, model):
    section = tissue("muscle")
    red_model = model.model_copy(update={"features": ("red_ratio",), "coefficients": (-1,)})
    with pytest.raises(InputError, match="red channel"):
        segment_tile(section, scorer.cells(section), 10, 1.5, 1200, red_model)
    red = np.full(section.shape, 600, np.uint16)
    tile = segment_tile(section, scorer.cells(section), 10, 1.5, 1200, red_model, red=red)
    assert tile.regions[:, -1] == pytest.approx(0.5)
