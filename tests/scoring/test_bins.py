import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginscope.scoring.bins import BinGrid
from marginscope.scoring.features import FEATURES
from marginscope.scoring.regions import measure_regions
from marginscope.scoring.segmentation import TileNuclei, unseen_tile
from marginscope.status import Status


def tile_of(labels, status=Status.ASSESSED):
    cells = np.zeros([-(-n // 10) for n in labels.shape], np.uint8) + np.uint8(status)
    return TileNuclei(measure_regions(labels, 1.5), cells, 10, labels.shape)


def squares(shape, pitch, height=4, width=4):
    """A lattice of labelled rectangles."""
    labels = np.zeros(shape, np.int32)
    corners = itertools.product(range(1, shape[0], pitch), range(1, shape[1], pitch))
    for number, (row, column) in enumerate(corners, 1):
        labels[row : row + height, column : column + width] = number
    return labels


def lay(model, shape, *tiles):
    grid = BinGrid(shape, 1.5, model)
    for origin, tile in tiles:
        grid.add(origin, tile)
    return grid


def test_features_of_a_known_lattice(model):
    grid = lay(model, (550, 550), ((0, 0), tile_of(squares((550, 550), 10, 3, 6))))
    features = grid.face_bins().scored(model, FEATURES).features
    stretch = (36 - 9) / (36 + 9)
    expected = {
        "area_fraction": 0.18,
        "diameter_um": 2 * np.sqrt(18 / np.pi) * 1.5,
        "shape_per_um": 14 / 18 / 1.5,
        "density_per_mm2": 1e6 / 15**2,
        "cellularity": np.sqrt(0.18),
        "neighbour_cellularity": np.sqrt(0.18),
        # 100 weighted nuclei, drawn towards 30 of 6 µm.
        "nuclear_size_um": (100 * 2 * np.sqrt(18 / np.pi) * 1.5 + 30 * 6) / 130,
        "size_spread": 0,
        "elongation": stretch,
        "spacing_um": 15,
        "alignment": stretch,
    }
    for name, value in expected.items():
        assert features[name][5, 5] == pytest.approx(value, rel=0.005, abs=0.001), name


@pytest.mark.parametrize(("size", "step"), [(400, 300), (333, 271)])
def test_overlapping_tiles_give_the_bins_of_the_whole(either_scorer, tissue, size, step):
    section, model = tissue("positive"), either_scorer.model
    scale = either_scorer.scale(section)
    tiles = [
        ((r, c), either_scorer.tile(section[r : r + size, c : c + size], scale))
        for r, c in itertools.product(range(0, 1000 - size + step, step), repeat=2)
    ]
    whole = either_scorer.map(section, scale)
    tiled = lay(model, section.shape, *tiles).probability_map()
    assert np.array_equal(tiled.status, whole.status)
    # find_nuclei judges noise tile by tile, which can move the outline of a faint nucleus.
    tolerance = 1e-6 if model.segmentation.method == "mser" else 0.01
    assert tiled.features["area_fraction"] == pytest.approx(
        whole.features["area_fraction"], abs=tolerance
    )


@given(st.integers(0, 1000))
def test_neither_order_nor_looking_on_the_way_matters(model, seed):
    rng = np.random.default_rng(seed)
    tiles = []
    for _ in range(6):
        tile = tile_of(squares((130, 170), int(rng.integers(6, 20))))
        tile.cells[...] = rng.choice([0, 0, 0, 0, 0, 2, 6, 9, 13], tile.cells.shape)
        tiles.append((tuple(rng.uniform(-60, 200, 2)), tile))
    expected = lay(model, (260, 310), *tiles).probability_map()
    grid = BinGrid((260, 310), 1.5, model)
    for index in rng.permutation(6):
        grid.add(*tiles[index])
        scores = grid.probability_map()
    assert np.array_equal(scores.status, expected.status)
    assert np.array_equal(scores.probability, expected.probability, equal_nan=True)


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (Status.ASSESSED, Status.GLASS),
        (Status.ASSESSED, Status.BLURRED),
        (Status.UNPATTERNED, Status.GLASS),
        (Status.DAMAGED, Status.GLASS),
    ],
)
def test_the_better_view_of_a_place_stands(model, winner, loser):
    tiles = [((0, 0), unseen_tile((100, 100), 10, status)) for status in (winner, loser)]
    for order in (tiles, tiles[::-1]):
        assert (lay(model, (100, 100), *order).probability_map().status == winner).all()


def test_stripes_under_a_fault_are_not_scored_but_clipped_tumour_is(model):
    crowded = squares((100, 100), 8)
    faulty = lay(model, (100, 100), ((0, 0), tile_of(crowded, Status.PHASE_ERROR)))
    clipped = lay(model, (100, 100), ((0, 0), tile_of(crowded, Status.CLIPPED)))
    assert np.isnan(faulty.probability_map().probability).all()
    assert clipped.probability_map().positive(0.5).all()


def test_a_sliver_with_one_nucleus_is_not_a_crowd(model):
    labels = np.zeros((56, 60), np.int32)
    labels[51:56, 52:58] = 1
    scores = lay(model, labels.shape, ((0, 0), tile_of(labels))).probability_map()
    assert scores.status[1, 1] == Status.ASSESSED
    assert 0 < scores.probability[1, 1] < 0.1


def test_what_no_tile_covers_is_outside(model):
    tile = tile_of(squares((100, 100), 20))
    scores = lay(model, (100, 200), ((-50, -50), tile), ((900, 0), tile)).probability_map()
    assert scores.status.tolist() == [[0, 1, 1, 1], [1, 1, 1, 1]]
    assert np.isfinite(scores.probability).sum() == 1
