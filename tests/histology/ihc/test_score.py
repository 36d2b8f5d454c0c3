import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from benchmarks.stained_sections import GLASS, ihc_tumour
from marginscope.files.tables import read_table
from marginscope.histology.ihc.sampling import lattice
from marginscope.images.regions import read_regions
from marginscope.images.regions_geojson import feature, write_geojson
from marginscope.images.slides import Window

BLUE, STRONG, WEAK = (170, 175, 215), (110, 65, 35), (200, 165, 130)


@pytest.fixture
def score(cli, tmp_path):
    def run(rgb, *options, pixel_um=1.8):
        path = tmp_path / "slide.tif"
        if rgb is not None:
            tifffile.imwrite(path, rgb)
        return cli("ihc", "score", path, "--pixel-size-um", pixel_um, "--json", *options)

    return run


def bands(*colours, height=256, width=128):
    """Upright bands of cells with blue nuclei, or of bare glass."""
    rgb = np.concatenate([np.full((height, width, 3), c, np.uint8) for c in colours], axis=1)
    rows, columns = np.indices(rgb.shape[:2])
    rgb[(rows % 8 < 3) & (columns % 8 < 3) & (rgb != GLASS).any(axis=2)] = (80, 85, 160)
    return rgb


@pytest.mark.parametrize("fraction", [0.1, 0.25, 0.9])
def test_every_pixel_is_sampled_with_the_same_chance_and_at_most_once(fraction):
    extent, hits = Window(0, 0, 90, 70), np.zeros((1500, 90, 70), np.uint8)
    for seed, hit in enumerate(hits):
        for box in lattice(extent, 16, fraction, seed):
            hit[box.slices()] += 1
    assert hits.max() == 1
    assert hits.mean() == pytest.approx(fraction, abs=0.005)
    assert np.abs(hits.mean(axis=0) - fraction).max() < 0.06


def test_full_sampling_covers_every_pixel_once_without_slivers():
    hits = np.zeros((135, 20), int)
    for box in (boxes := lattice(Window(0, 0, 135, 20), 64, 1, seed=0)):
        hits[box.slices()] += 1
    assert (hits == 1).all()
    assert [box.height for box in boxes] == [67, 68]


def test_boxes_count_equally_and_unstained_ones_are_left_out(score):
    row = score(bands(STRONG, WEAK, WEAK, BLUE)).json
    assert row["ai_score"] == pytest.approx((110 + 2 * 200) / 3)
    assert (row["boxes"], row["stained_boxes"], row["stained_fraction"]) == (32, 24, 0.75)
    assert row["dab_area_fraction"] == pytest.approx(0.75 * 55 / 64)
    assert row["sampling"] == 1
    assert "too small to sample" in row["note"]


def test_glass_is_neither_stained_nor_tumour(score, tmp_path):
    write_geojson(tmp_path / "all.geojson", [feature(shapely.box(0, 0, 384, 256), "Tumor")])
    row = score(bands(STRONG, GLASS, BLUE), "--regions", tmp_path / "all.geojson").json
    assert row["ai_score"] == 110
    assert row["stained_fraction"] == pytest.approx(0.5, abs=0.01)


def test_a_slide_without_dab_has_no_score_and_glass_is_refused(score, tmp_path):
    row = score(ihc_tumour((900, 900), strength=0), "--out", tmp_path / "out").json
    assert (row["ai_score"], row["stained_fraction"], row["sampling"]) == (None, 0, 1)
    assert "No DAB" in (tmp_path / "out" / "slide" / "report.html").read_text("utf-8")
    refused = score(bands(GLASS))
    assert refused.code == 1
    assert "only glass" in refused.err
    assert "colour image" in score(bands(STRONG, BLUE)[..., 0]).err


def test_a_focus_that_the_sample_misses_is_still_found(score):
    rgb = bands(BLUE, height=900, width=900)
    rgb[400:420, 400:420] = STRONG
    score(rgb)
    assert {score(None, "--seed", seed).json["ai_score"] for seed in range(4)} == {110}


def test_the_outline_and_its_exclusions_decide_what_is_scored(score, tmp_path):
    regions = tmp_path / "regions.geojson"
    tumour, necrosis = shapely.box(100, 0, 384, 256), shapely.box(90, 0, 130, 256)
    write_geojson(regions, [feature(tumour, "Tumor"), feature(necrosis, "Necrosis")])
    assert score(bands(STRONG, WEAK, WEAK), "--regions", regions).json["ai_score"] == 200
    write_geojson(regions, [feature(shapely.box(900, 0, 990, 90))])
    assert "outside the image" in score(None, "--regions", regions).err


def test_a_quarter_is_seeded_and_close_to_the_whole(score):
    whole = score(ihc_tumour((1300, 1500)), "--sampling", 1).json
    first, again, other = (score(None, "--seed", seed).json for seed in (1, 1, 2))
    assert first == again != other
    assert first["sampled_mm2"] / whole["sampled_mm2"] == pytest.approx(0.25, abs=0.02)
    assert first["ai_score"] == pytest.approx(whole["ai_score"], abs=2.5)


def test_the_files_tiles_and_scale_do_not_change_the_score(score, tmp_path):
    rgb = ihc_tumour((700, 800))
    plain = score(rgb, "--sampling", 1).json
    tifffile.imwrite(tmp_path / "slide.tif", rgb, tile=(48, 80))
    assert score(None, "--sampling", 1).json == plain
    doubled = rgb.repeat(2, axis=0).repeat(2, axis=1)
    for options in ((), ("--magnification", 10)):
        finer = score(doubled, "--sampling", 1, *options, pixel_um=0.9).json
        assert finer["ai_score"] == pytest.approx(plain["ai_score"], abs=0.5)
    assert finer["analysed_pixel_um"] == 0.9


@pytest.mark.parametrize(("side_px", "pixel_um"), [(120, 0.25), (300, 0.5), (200, 10)])
def test_small_pictures_are_scored(score, side_px, pixel_um):
    rgb = np.full((side_px, side_px, 3), BLUE, np.uint8)
    rgb[:, : side_px // 2] = STRONG
    assert score(rgb, pixel_um=pixel_um).json["ai_score"] == pytest.approx(110, abs=1)


def test_the_files_agree_with_the_score(score, tmp_path):
    row = score(bands(STRONG, WEAK, BLUE), "--out", tmp_path / "out").json
    folder = tmp_path / "out" / "slide"
    table = read_table(folder / "ihc.csv")
    assert np.nanmean(table.numbers("ai_score")) == pytest.approx(row["ai_score"])
    labels = [region.label for region in read_regions(folder / "ihc.geojson")]
    assert (labels.count("Stained box"), labels.count("Unstained box")) == (16, 8)
    assert "155" in (folder / "report.html").read_text("utf-8")
    with Image.open(folder / "overlay.png") as overlay:
        assert overlay.width >= 900


def test_a_bad_file_does_not_stop_a_batch(cli, tmp_path):
    Image.fromarray(bands(STRONG)).save(tmp_path / "a.png")
    (tmp_path / "b.png").write_bytes(b"cut short")
    outcome = cli("ihc", "score", tmp_path, "--pixel-size-um", 2, "--workers", 1, "--json")
    good, bad = json.loads(outcome.out)["results"]
    assert good["ai_score"] == 110
    assert "Cannot read" in bad["error"]
    assert "--pixel-size-um" in cli("ihc", "score", tmp_path / "a.png").err


@pytest.mark.parametrize("option", [("--sampling", 25), ("--sampling", 0), ("--box-um", 3)])
def test_impossible_options_are_refused(score, option):
    outcome = score(bands(STRONG), *option)
    assert outcome.code
    assert option[0] in outcome.err


def test_real_dab_is_found_and_real_eosin_is_not(cli, data):
    def run(*path):
        return cli("ihc", "score", data.joinpath(*path), "--pixel-size-um", 0.4, "--json").json

    strongest = run("ihc_her2_graded", "EZEHER 008 (9) Tres Más.jpg")
    weakest = run("ihc_her2_graded", "EZEHER 002 (5) Cero.jpg")
    assert strongest["dab_density"] > 2 * weakest["dab_density"]
    assert run("ihc_ki67_cells", "images", "6_2.png")["ai_score"] < 130
    assert run("slide_formats", "cmu-1-small-region.svs")["ai_score"] is None
