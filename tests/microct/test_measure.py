import csv
import math

import numpy as np
import pytest

from marginscope.microct.contour import total_volume
from marginscope.microct.itk_files import write_nifti
from marginscope.microct.morphometry import measure
from marginscope.microct.phantom import simulate_bone
from marginscope.microct.reading import read_volume
from marginscope.microct.volume import Volume
from tests.microct.shapes import AXES, about, analytic_tibia, broken_bones, coordinates


@pytest.mark.parametrize(("axis", "voxel"), [(AXES[0], (1, 1, 1)), (AXES[4], (1.5, 1, 1))])
def test_total_volume_survives_a_broken_cortex(axis, voxel):
    for name, labels, truth in broken_bones(48, axis, voxel):
        wrong = total_volume(Volume(labels, voxel)) != truth
        assert wrong.sum() < 0.03 * truth.sum(), name


def test_the_fibula_and_specks_are_outside():
    _, y, x = coordinates((40, 200, 240))
    tibia = np.broadcast_to(
        np.hypot(y, x + 20) * (1 + 0.1 * np.cos(3 * np.arctan2(y, x + 20))), (40, 200, 240)
    )
    labels = ((tibia <= 80) & (tibia > 70)) | (np.hypot(y, x - 95) < 15)
    labels[5, 3, 3] = True
    result = measure(Volume(labels.astype(np.uint8), (10, 10, 10)))
    assert (result.inside != (tibia <= 80)).sum() < 0.01 * (tibia <= 80).sum()
    assert "of the bone label lies outside" in result.notes[0]


def test_simulated_bone_with_unlabelled_lesions():
    phantom = simulate_bone(26)
    labels = np.where(phantom.labels.voxels == 3, 0, phantom.labels.voxels)
    result = measure(Volume(labels, (1, 1, 1)))
    assert result.inside.sum() == pytest.approx(phantom.inside.sum(), rel=0.01)
    assert any("No metastasis is labelled" in note for note in result.notes)


@pytest.mark.parametrize(("axis", "voxel_um"), [(AXES[2], (14, 14, 14)), (AXES[5], (18, 12, 12))])
def test_every_figure_within_three_percent(axis, voxel_um):
    labels, truth = analytic_tibia(axis, voxel_um)
    figures = measure(Volume(labels, voxel_um)).figures
    assert {key: figures[key] for key in truth} == pytest.approx(truth, rel=0.03)


def test_what_is_not_defined_is_empty():
    out = about(AXES[0], coordinates((8, 40, 40)))[1]
    vessel_only = Volume((2 * (out < 5)).astype(np.uint8), (5, 5, 5))
    figures = measure(vessel_only).figures
    assert figures["v_th_um"] == pytest.approx(50, rel=0.03)
    for key in "bv_tv", "vv_tv", "tv_mm3", "vmi_um", "vv_tv_700", "v_th_um_700":
        assert figures[key] is None
    whole = measure(vessel_only, whole_image=True).figures
    assert (whole["bv_tv"], whole["mev_tv"], whole["vv_tv_300"]) == (0, 0, None)
    assert whole["vv_tv"] == pytest.approx(math.pi * 25 / 1600, rel=0.03)


@pytest.mark.parametrize("shape", [(2, 2, 2), (2, 30, 30), (30, 30, 30)])
def test_a_speck_or_a_solid_block_of_bone(shape):
    speck = np.zeros(shape, np.uint8)
    speck[1, 1, 1], speck[0, 0, 0] = 1, 3
    for labels in speck, np.ones(shape, np.uint8):
        assert measure(Volume(labels, (5, 5, 5))).figures["bv_tv"] == 1


def test_the_command_writes_maps_a_report_and_a_table(cli, tmp_path):
    phantom, out = simulate_bone(3, 40), tmp_path / "out"
    write_nifti(tmp_path / "tibia é.nii.gz", phantom.labels)
    write_nifti(tmp_path / "scan.nii", phantom.image)
    args = "microct", "measure", tmp_path / "tibia é.nii.gz", "--images", tmp_path / "scan.nii"
    result = cli(*args, "--out", out, "--json").json
    for name, key in ("thickness", "v_th_um"), ("distance", "vmi_um"):
        values = read_volume(out / f"tibia é/vessel_{name}_um.nii.gz").voxels
        assert values[values > 0].mean() == pytest.approx(result[key], rel=1e-5)
        assert (phantom.labels.voxels[values > 0] == 2).all()
    page = (out / "tibia é/report.html").read_text(encoding="utf-8")
    assert (page.count("data:image/png"), "Simulated data" in page) == (4, True)
    with (out / "results.csv").open(encoding="utf-8") as file:
        assert float(next(csv.DictReader(file))["bv_tv"]) == result["bv_tv"]
    doubled = cli(*args, "--pixel-size-um", 122.5, "--json").json
    assert doubled["v_th_um"] == pytest.approx(2 * result["v_th_um"])


def test_a_drafts_folder_can_be_measured(cli, tmp_path):
    assert (
        cli("microct", "simulate", "--count", 1, "--size-px", 100, "--out", tmp_path / "s").code
        == 0
    )
    args = "microct", "draft", tmp_path / "s/images", "--reference", tmp_path / "s/labels"
    dice = cli(*args, "--out", tmp_path / "d", "--json").json["dice"]
    assert (dice["bone"] > 0.9, dice["vessel"] > 0.85) == (True, True)
    drafted = cli("microct", "measure", tmp_path / "d", "--out", tmp_path / "m", "--json").json
    true = cli("microct", "measure", tmp_path / "s/labels", "--json").json
    assert drafted["bv_tv"] == pytest.approx(true["bv_tv"], rel=0.1)
    assert drafted["vmi_um"] is None


def test_published_bone_fractions(cli, data, tmp_path):
    scan = data / "bone_microct/LHDL_3155_D_4_bc"
    recipe = "--sigma-px", 1, "--bone-above", 63, "--largest-piece", "--no-vessels"
    assert (
        cli(
            "microct", "draft", scan, "--voxel-size-um", 19.5, *recipe, "--out", tmp_path / "d"
        ).code
        == 0
    )
    human = cli("microct", "measure", tmp_path / "d", "--whole-image", "--json").json
    assert human["bv_tv"] == pytest.approx(0.2337, abs=5e-5)
    otsu = cli("microct", "draft", scan, "--voxel-size-um", 19.5, "--sigma-px", 1, "--json").json
    assert (otsu["bone_above"], otsu["vessel_above"]) == (pytest.approx(80.926, abs=1), None)
    shrew = cli(
        "microct", "measure", data / "bone_microct/Shrew.nrrd", "--whole-image", "--json"
    ).json
    assert shrew["bv_tv"] == pytest.approx(0.2935, abs=5e-5)
    assert shrew["voxel_size_xyz_um"] == [4.1] * 3
