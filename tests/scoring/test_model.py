import json

import numpy as np
import pytest

from marginscope.errors import InputError
from marginscope.scoring.model import load_model, shipped_models
from marginscope.scoring.probability import tumour_probability


def features(area_fraction, diameter_um, shape_per_um):
    return {name: np.array([[value]], np.float32) for name, value in locals().items()}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # 2.659 + 6.6111 - 9.62 - 0.34608 = -0.69598
        ("published", 0.33270),
        # 1.374 + 6.5727 - 8.7 = -0.7533
        ("published-area-diameter", 0.32010),
        # -4.46 + 4.518 + 4.836 = 4.894
        ("published-area-shape", 0.99256),
        # 1.3587 - 2.114 - 2.06488 = -2.82018
        ("published-diameter-shape", 0.05624),
    ],
)
def test_table_2_gives_the_values_worked_out_on_paper(name, expected):
    probability = tumour_probability(features(0.15, 10, 0.4), load_model(name))
    assert probability.item() == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("name", shipped_models())
def test_tissue_without_nuclei_is_not_tumour(name):
    assert tumour_probability(features(0, np.nan, np.nan), load_model(name)).item() == 0


def test_neighbours_cannot_make_an_empty_bin_positive(model):
    eager = model.model_copy(update={"features": ("alignment",), "coefficients": (0,)})
    empty = features(0, np.nan, np.nan) | {"alignment": np.zeros((1, 1), np.float32)}
    assert 0 < tumour_probability(empty, eager).item() < eager.threshold


def test_the_default_is_the_three_variable_model_with_the_papers_areas(model):
    assert model.features == ("area_fraction", "diameter_um", "shape_per_um")
    assert model.segmentation.area_limits_px(1.5) == (7, 176)


def test_a_model_survives_its_file(model, tmp_path):
    path = tmp_path / "modèle 1.JSON"
    path.write_text(model.model_dump_json(), encoding="utf-8-sig")
    assert load_model(path) == model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format 2"),
        ({"features": ["area_fraction", "size", "shape_per_um"]}, "unknown feature 'size'"),
        ({"coefficients": [1.0]}, "one coefficient for each"),
        ({"coefficients": [1.0, float("nan"), 1.0]}, "finite"),
        ({"threshold": 1.5}, "threshold"),
        ({"treshold": 0.4}, "treshold"),
        ({"trained_on": ["not hex"]}, "trained_on"),
    ],
)
def test_a_faulty_model_is_refused_by_name(model, tmp_path, change, message):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(model.model_dump() | change))
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_other_files_and_names_are_refused(tmp_path):
    (tmp_path / "list.json").write_text("[1, 2]")
    with pytest.raises(InputError, match="not a margin model"):
        load_model(tmp_path / "list.json")
    with pytest.raises(InputError, match="published-area-shape"):
        load_model("publised")


def test_a_simulated_model_is_only_for_simulated_data(model):
    simulated = model.model_copy(update={"simulated": True})
    simulated.check_usable(simulated_data=True)
    model.check_usable(simulated_data=True)
    with pytest.raises(InputError, match="simulated tissue"):
        simulated.check_usable(simulated_data=False)
