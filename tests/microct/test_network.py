"""A tiny but real nnU-Net training. These tests need the microct extra."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("nnunetv2")
blosc2 = pytest.importorskip("blosc2")

from marginscope.errors import InputError  # noqa: E402
from marginscope.microct.dice import dice_by_class  # noqa: E402
from marginscope.microct.itk_files import write_nifti  # noqa: E402
from marginscope.microct.network import prediction, training  # noqa: E402
from marginscope.microct.network.record import Schedule, load_record  # noqa: E402
from marginscope.microct.phantom import simulate_bone, write_phantoms  # noqa: E402
from marginscope.microct.reading import find_volumes, partners, read_labels  # noqa: E402
from marginscope.microct.volume import Volume  # noqa: E402

CPU = torch.device("cpu")
SCHEDULE = Schedule(epochs=3, iterations=40, folds=1, small=True)
OPTIONS = "--epochs", 3, "--iterations", 40, "--folds", 1, "--small", "--device", "cpu"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A training that was interrupted in its second epoch and resumed, and what it reported."""
    folder = tmp_path_factory.mktemp("study 1" if os.name == "nt" else "étude 1")
    write_phantoms(folder, range(3), 32)
    pairs = partners(find_volumes([folder / "images"]), folder / "labels")
    said, steps = [], []

    def interrupt(step, done, total):
        if (step, done) == ("Training", 45):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(pairs, folder / "model", SCHEDULE, training.Session(CPU, progress=interrupt))
    session = training.Session(CPU, True, lambda *report: steps.append(report), said.append)
    training.train(pairs, folder / "model", SCHEDULE, session)
    return folder, said, [done for step, done, _ in steps if step == "Training"]


def test_training_resumes_at_its_checkpoint_and_learns(study):
    folder, said, steps = study
    assert (40 < steps[0] < 46, steps[-1]) == (True, 120)
    assert "Expected time" in said[0]
    [dice] = load_record(folder / "model").held_out_dice.values()
    assert dice["bone"] > 0.7
    assert "nnUNet_results" not in os.environ


def test_volumes_are_learnt_in_the_order_of_axes_that_prediction_uses(study):
    [learnt] = study[0].glob("model/preprocessed/*/*/volume0000_seg.b2nd")
    np.testing.assert_array_equal(
        blosc2.open(str(learnt), mode="r")[0], simulate_bone(0, 32).labels.voxels
    )


def test_a_model_is_not_overwritten_or_mixed(cli, study):
    folder = study[0]
    args = "microct", "train", folder / "images", folder / "labels", "--out", folder / "model"
    assert "--resume" in cli(*args, *OPTIONS).err
    assert "epochs was 3" in cli(*args, *OPTIONS, "--epochs", 4, "--resume").err
    assert cli(*args, *OPTIONS, "--resume", "--json").json["dice"]["bone"] > 0.7


def test_a_moved_model_segments_and_reports_dice(cli, study, tmp_path):
    model = shutil.copytree(study[0] / "model", tmp_path / "m", ignore=lambda *_: ["preprocessed"])
    write_phantoms(tmp_path, range(9, 10), 32)
    args = "microct", "segment", "--model", model, "--reference", tmp_path / "labels"
    result = cli(*args, tmp_path / "images", "--out", tmp_path / "out", "--json").json
    found = read_labels(tmp_path / "out/bone9/bone9_labels.nii.gz").voxels == 1
    true = simulate_bone(9, 32).labels.voxels == 1
    assert result["dice"]["bone"] == 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.7
    [weights] = model.rglob("checkpoint_final.*")
    weights.write_bytes(weights.read_bytes()[:999])
    assert "Copy it again" in cli(*args, tmp_path / "images").err
    write_nifti(tmp_path / "bone9.nii", replace(simulate_bone(9, 32).image, simulated=False))
    assert "learnt from simulated" in cli(*args, tmp_path / "bone9.nii").err


def test_blocks_agree_with_nnunets_own_prediction(study, monkeypatch):
    segmenter = prediction.Segmenter(study[0] / "model", [0], CPU, mirror=False)
    image = simulate_bone(9, 32).image
    grey = np.pad(np.tile(image.voxels, (3, 2, 1))[:83, :, 3:], ((2, 0), (0, 1), (0, 0)))
    spacing_mm = [edge / 1e3 for edge in image.voxel_um]
    whole = segmenter._net.predict_single_npy_array(grey[None], {"spacing": spacing_mm})
    assert (segmenter.segment(replace(image, voxels=grey)).voxels == whole).mean() > 0.999
    monkeypatch.setattr(prediction, "BLOCK_PX", 48)
    steps = []
    blocks = segmenter.segment(replace(image, voxels=grey), lambda *report: steps.append(report))
    assert (blocks.voxels == whole).mean() > 0.97
    assert steps[-1][1] == steps[-1][2]


@pytest.mark.parametrize("patch_px", [5, 32, 128, 400])
def test_blocks_cover_each_voxel_once(patch_px):
    for length in range(1, 1500, 7):
        voxels = np.arange(length)
        kept = [voxels[read][keep] for read, keep in prediction._spans(length, patch_px)]
        np.testing.assert_array_equal(np.concatenate(kept), voxels)


def test_another_voxel_size_is_resampled(study):
    segmenter = prediction.Segmenter(study[0] / "model", [0], CPU, mirror=False)
    phantom = simulate_bone(9, 32)
    edge = phantom.image.voxel_um[0]
    finer = Volume(phantom.image.voxels.repeat(2, axis=0), (edge / 2, edge, edge))
    truth = phantom.labels.voxels.repeat(2, axis=0)
    assert dice_by_class(segmenter.segment(finer).voxels, truth, ["bone"])["bone"] > 0.7
    with pytest.raises(InputError, match="model learnt from"):
        segmenter.segment(replace(finer, voxel_um=(1, 1, 1)))


def test_a_learning_curve_tests_on_unseen_volumes(cli, study, tmp_path):
    args = "microct", "train", study[0] / "images", study[0] / "labels", "--out", tmp_path / "c"
    short = *OPTIONS, "--epochs", 1, "--iterations", 2
    assert "leaves none" in cli(*args, *short, "--learning-curve", "2,3").err
    [point] = cli(*args, *short, "--learning-curve", "2", "--json").json["learning_curve"]
    assert point["volumes"] == 2
    tested = (tmp_path / "c/learning_curve.csv").read_text("utf-8").splitlines()[1].split(",")[0]
    assert {tested, *load_record(tmp_path / "c/2-volumes").volumes} == {
        f"bone{seed}.nii.gz" for seed in range(3)
    }


def test_bad_labels_stop_training_and_leave_nothing(cli, tmp_path):
    write_phantoms(tmp_path, range(2), 32)
    write_nifti(tmp_path / "labels/bone1.nii.gz", simulate_bone(1, 33).labels)
    args = "microct", "train", tmp_path / "images", tmp_path / "labels", "--out", tmp_path / "m"
    assert "do not match" in cli(*args, *OPTIONS).err
    assert not (tmp_path / "m").exists()
