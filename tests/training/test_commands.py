import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from marginscope.scoring.features import DEFAULT_FEATURES
from marginscope.scoring.model import load_model


@pytest.fixture
def copied(sections, tmp_path):
    return shutil.copytree(sections, tmp_path / "copy")


@pytest.fixture
def without_plots(monkeypatch):
    """Drawing takes most of a command's time, and other tests cover it."""
    monkeypatch.setattr("marginscope.reports.page.Page.figure", lambda *_: None)
    for name in ("roc_and_calibration", "box_plots", "false_cluster_curve"):
        monkeypatch.setattr(f"marginscope.training.plots.{name}", lambda *_: None)


@pytest.fixture
def train(cli, tmp_path, without_plots):
    return lambda *args: cli("model", "train", *args, "--out", tmp_path / "m.json", "--json")


def refusal(outcome):
    assert outcome.code != 0
    assert not outcome.out
    return outcome.err


def test_a_trained_model_halves_the_published_error(cli, sections, other_sections, tmp_path):
    trained = cli("model", "train", sections, "--out", tmp_path / "a&b.json")
    assert "AUC" in trained.out
    model = load_model(tmp_path / "a&b.json")
    assert model.features == DEFAULT_FEATURES
    assert model.validation.auc > 0.95
    report = (tmp_path / "a&b.html").read_text(encoding="utf-8")
    assert "a&amp;b" in report
    assert report.count("<img") >= 2

    options = ["--model", tmp_path / "a&b.json", "--out", tmp_path / "check", "--json"]
    result = cli("model", "evaluate", other_sections, *options).json
    assert (result["bins"], result["tumour_bins"], result["specimens"]) == (12 * 42, 4 * 42, 12)
    assert 1 - result["auc"] < (1 - result["published"]["auc"]) / 2
    assert result["auc_interval"][0] <= result["auc"] <= result["auc_interval"][1]
    assert result["faces"]["positive"] == {"suspicious": 4}
    assert "published" in (tmp_path / "check" / "report.html").read_text(encoding="utf-8")


def test_evaluation_matches_the_bins_of_a_processed_case(cli, other_sections, tmp_path):
    from sklearn.metrics import roc_auc_score

    from marginscope import open_case

    truth, scores = [], []
    for kind in ("tumour", "muscle"):
        image = other_sections / kind / f"{kind}10.tif"
        (tmp_path / "data" / kind).mkdir(parents=True)
        shutil.copy(image, tmp_path / "data" / kind)
        assert cli("process", image, "--phases", 1, "--out", tmp_path / kind).code == 0
        probability = open_case(tmp_path / kind).faces[0].recorded_outcome().map.probability
        scores += probability.ravel().tolist()
        truth += [kind == "tumour"] * probability.size
    result = cli("model", "evaluate", tmp_path / "data", "--json").json
    assert result["auc"] == pytest.approx(roc_auc_score(truth, scores))
    assert result["sensitivity"] == pytest.approx(np.mean(np.array(scores)[truth] > 0.5))


def test_bins_without_nuclei_count(cli, copied):
    before = cli("model", "evaluate", copied, "--json").json
    for path in (copied / "tumour").glob("tumour?.tif"):
        image = tifffile.imread(path)
        image[:150] = np.random.default_rng(0).normal(250, 8, image[:150].shape)
        tifffile.imwrite(path, image)
    after = cli("model", "evaluate", copied, "--pixel-size-um", 1.5, "--json").json
    assert after["bins"] == before["bins"]
    assert after["sensitivity"] < 0.65 * before["sensitivity"]


def test_training_data_is_refused_however_it_was_saved(
    cli, train, sections, other_sections, tmp_path
):
    assert train(sections).code == 0
    folder = shutil.copytree(other_sections, tmp_path / "mixed")
    image = tifffile.imread(sections / "fat" / "fat2.tif")
    Image.fromarray((image[::-1] // 8).astype(np.uint8)).save(folder / "fat" / "new.png")
    outcome = cli(
        "model", "evaluate", folder, "--model", tmp_path / "m.json", "--pixel-size-um", 1.5
    )
    assert "trained on the pixels of fat/new.png," in refusal(outcome)


def test_a_simulated_model_is_refused_for_real_data(cli, train, sections, other_sections, tmp_path):
    assert train(sections, "--simulated").json["simulated"]
    command = ["model", "evaluate", other_sections, "--model", tmp_path / "m.json", "--json"]
    assert "simulated tissue" in refusal(cli(*command))
    assert cli(*command, "--simulated").json["simulated"]


def test_any_subset_of_features_and_mser_settings(train, sections, tmp_path):
    result = train(sections, "--features", "area_fraction, Diameter_um", "--delta", 6, "--red").json
    assert result["features"] == ["area_fraction", "diameter_um", "red_ratio"]
    assert result["coefficients"][0] > 0 > result["coefficients"][2]
    segmentation = load_model(tmp_path / "m.json").segmentation
    assert (segmentation.method, segmentation.delta) == ("mser", 6)


def test_a_sheet_groups_images_into_specimens(train, sections, tmp_path):
    rows = [f"{k}{n};mouse {n // 2}" for k in ("tumour", "muscle", "fat") for n in range(5)]
    (tmp_path / "mice.csv").write_text("\n".join(["Image;Specimen", *rows]))
    assert train(sections, "--sheet", tmp_path / "mice.csv").json["specimens"] == 3


def test_copies_are_one_specimen_and_cannot_be_both_classes(train, copied, tmp_path):
    shutil.copy(copied / "fat" / "fat0.tif", copied / "tumour" / "wrong.tif")
    assert "both tumour and normal" in refusal(train(copied))
    (copied / "tumour" / "wrong.tif").rename(copied / "fat" / "again.tif")
    assert train(copied).json["specimens"] == 15


def test_class_names(train, copied):
    (copied / "tumour").rename(copied / "viable")
    assert "--positive" in refusal(train(copied))
    assert train(copied, "--positive", "Viable", "--skip", "fat").json["specimens"] == 10


def test_one_class_or_too_few_images(train, copied):
    assert "only one class" in refusal(train(copied, "--skip", "fat", "--skip", "muscle"))
    for path in (copied / "tumour").glob("tumour[1-4]*"):
        path.unlink()
    assert "Too few images" in refusal(train(copied))
    assert "no class folders" in refusal(train(copied / "fat"))


def test_bad_files_and_options_are_named(train, copied, tmp_path):
    assert "not a list of features" in refusal(train(copied, "--features", "colour"))
    (copied / "fat" / "fat1_red.tif").unlink()
    assert "fat1_red.tif" in refusal(train(copied, "--red"))
    Image.new("L", (60, 60)).save(copied / "fat" / "x.png")
    assert "--pixel-size-um" in refusal(train(copied))
    tifffile.imwrite(copied / "fat" / "raw.tif", np.zeros((5, 60, 60), np.uint16))
    assert "5 images" in refusal(train(copied))
    (copied / "fat" / "cut.tif").write_bytes((copied / "fat" / "fat0.tif").read_bytes()[:999])
    assert "cut.tif" in refusal(train(copied))
    assert not list(tmp_path.glob("m.*"))


def test_nothing_is_overwritten(train, sections, tmp_path):
    (tmp_path / "m.json").write_text("{}")
    assert "never overwritten" in refusal(train(sections))
    assert json.loads((tmp_path / "m.json").read_text()) == {}


def test_tuning_reproduces_the_papers_trends(cli, other_sections, tmp_path):
    result = cli("model", "tune", other_sections, "--out", tmp_path / "t.html", "--json").json
    assert result["images"] == {"fat": 4, "muscle": 4, "tumour": 4}
    delta, diversity = (result["sweeps"][s]["area_fraction"] for s in ("delta", "min_diversity"))
    assert all((np.diff(curve) < 0).all() for curve in delta.values())
    assert delta["tumour"][4] > 2 * max(delta["muscle"][4], delta["fat"][4])
    assert np.ptp(diversity["tumour"]) < 0.01
    assert (tmp_path / "t.html").read_text(encoding="utf-8").count("<img") == 2
