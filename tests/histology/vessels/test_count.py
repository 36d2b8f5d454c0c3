import json

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from roifile import ImagejRoi, roiwrite

from benchmarks.stained_sections import LOOKS, vessel_section
from marginscope.files.tables import read_table, write_table
from marginscope.histology.tissue import find_tissue
from marginscope.histology.vessels import segmentation
from marginscope.histology.vessels.learning import learn_examples
from marginscope.images.regions import read_regions
from marginscope.images.regions_geojson import feature, write_geojson
from marginscope.images.slides import open_slide

INK, NUCLEUS, EOSIN = LOOKS["ink"]
# Centre x, centre y and side. The first two are the main vessels, 200 px apart.
SQUARES = [(100, 150, 40), (300, 150, 30), (130, 110, 10), (40, 230, 10), (60, 150, 12)]
SQUARES += [(270, 190, 10), (360, 70, 20)]
EXAMPLES = {"Vessel": (125, 105, 135, 115), "Nuclei": (10, 10, 20, 20), "Other": (30, 10, 60, 30)}


def drawn(squares=SQUARES, background=EOSIN):
    rgb = np.full((300, 400, 3), background, np.uint8)
    rgb[10:20, 10:20] = rgb[250:290, 150:200] = NUCLEUS
    rgb[280:283, 300:303] = INK
    for x, y, side in squares:
        rgb[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = INK
    return rgb


def save_boxes(path, boxes):
    write_geojson(path, [feature(shapely.box(*box), label) for label, box in boxes.items()])
    return path


@pytest.fixture
def count(cli, tmp_path):
    def run(rgb, *options, examples=EXAMPLES, pixel_um=2):
        if isinstance(examples, dict):
            examples = save_boxes(tmp_path / "examples.geojson", examples)
        tifffile.imwrite(path := tmp_path / "section.tif", rgb)
        arguments = ("--examples", examples, "--pixel-size-um", pixel_um, "--json", *options)
        return cli("vessels", "count", path, *arguments)

    return run


@pytest.mark.parametrize("look", LOOKS)
def test_counts_are_within_two_percent_among_dark_nuclei(count, tmp_path, look):
    section = vessel_section((900, 1300), seed=7, look=look)
    row = count(
        section.rgb, examples=section.save_examples(tmp_path / "e.geojson"), pixel_um=1
    ).json
    assert row["route"] == ("grey" if look == "grey" else "colour")
    assert row["count"] == pytest.approx(len(section.vessels), rel=0.02)
    # In grey, the blurred rim of a vessel looks like a nucleus, and is lost.
    assert row["area_um2"] == pytest.approx(section.area_px, rel=0.15 if look == "grey" else 0.04)
    assert row["threshold_count"] > 1.2 * row["count"]
    assert (row["input"]["x_um"], row["output"]["x_um"]) == pytest.approx((433.5, 866.5), abs=0.5)


def test_window_borders_change_nothing(tmp_path):
    section = vessel_section((400, 600))
    tifffile.imwrite(tmp_path / "s.tif", section.rgb)
    with open_slide(tmp_path / "s.tif", 1.0) as slide:
        examples = learn_examples(slide, section.save_examples(tmp_path / "e.geojson"))
        arguments = slide, find_tissue(slide), examples, segmentation.Settings()
        whole, cut = (segmentation.segment(*arguments, window_px=n) for n in (1024, 37))
    for key in ("starts", "lengths", "owners", "areas_px"):
        np.testing.assert_array_equal(getattr(whole.vessels, key), getattr(cut.vessels, key))
    assert sorted(whole.threshold_areas_px) == sorted(cut.threshold_areas_px)


def test_every_analysis_of_a_known_section(count, tmp_path):
    row = count(drawn(), "--out", tmp_path / "out", "--bins-um", "0,90,150").json
    assert (row["count"], row["new_count"], row["threshold_count"]) == (7, 5, 9)
    assert row["area_um2"] == 4 * sum(side**2 for *_, side in SQUARES)
    assert row["input_centre"] == row["output_centre"] == {"count": 1, "area_um2": 400}
    assert row["input_periphery"] == {"count": 2, "area_um2": 400 + 576}
    assert row["output_periphery"] == {"count": 1, "area_um2": 1600}
    assert [one["all_count"] for one in row["bins"]] == [1, 2, 2]
    assert [one["output_cumulative_area_um2"] for one in row["bins"]] == [0, 400, 2000]

    folder = tmp_path / "out" / "section"
    table = read_table(folder / "vessels.csv")
    vectors = zip(table.texts("nearer"), *map(table.numbers, ("along_um", "up_um")), strict=True)
    assert {("input", 60, 80), ("input", -120, -160), ("output", 120, 160)} < set(vectors)
    assert table.texts("region").count("main") == 2
    assert read_table(folder / "bins.csv").numbers("to_um") == [90, 150, 201]
    outlines = [r.geometry for r in read_regions(folder / "vessels.geojson") if r.is_detection]
    assert [4 * one.area for one in outlines] == pytest.approx(table.numbers("area_um2"), rel=0.01)
    assert "ideal map" in (folder / "report.html").read_text("utf-8")


def test_a_turned_or_mirrored_section_gives_the_same_vectors(count, tmp_path):
    count(drawn(), "--out", tmp_path / "a")
    saved = tmp_path / "a" / "section" / "examples.json"
    marks = {"Input": (149, 299, 151, 301), "Bottom": (280, 5, 290, 9)}
    landmarks = save_boxes(tmp_path / "marks.geojson", marks)
    count(np.rot90(drawn()), "--landmarks", landmarks, "--out", tmp_path / "b", examples=saved)
    count(drawn()[::-1], "--top", "5,290", "--out", tmp_path / "c", examples=saved)
    tables = [read_table(tmp_path / name / "section" / "vessels.csv") for name in "abc"]
    a, b, c = (sorted(zip(*map(t.numbers, ("along_um", "up_um")), strict=True)) for t in tables)
    assert a == b == c


def test_main_vessels_can_be_corrected(count):
    swapped = count(drawn(), "--input", "305,155").json
    assert (swapped["input"], swapped["output"]["x_um"]) == ({"x_um": 600, "y_um": 300}, 200)
    uninked = count(drawn(), "--output", "220,50").json
    assert (uninked["output"], uninked["new_count"]) == ({"x_um": 440, "y_um": 100}, 6)
    assert "outside the image" in count(drawn(), "--input", "900,10").err
    assert "same centre" in count(drawn(), "--input", "99,150", "--output", "105,150").err


def test_the_region_and_the_least_size(count, tmp_path):
    left = save_boxes(tmp_path / "left.geojson", {"Region": (0, 0, 200, 300)})
    assert count(drawn(), "--regions", left).json["count"] == 4
    assert count(drawn(), "--least-area-um2", 36).json["count"] == 8
    assert count(drawn(), examples=EXAMPLES | {"Vessel": (350, 60, 370, 80)}).json["count"] == 3


def test_loose_outlines_and_points_serve_as_examples(count, tmp_path):
    loose = EXAMPLES | {"Vessel": (120, 100, 140, 120), "Nuclei": (4, 4, 26, 26)}
    assert count(drawn(), examples=loose).json["area_um2"] == count(drawn()).json["area_um2"]
    places = {"Vessel": (100, 150), "Nuclei": (15, 15), None: (50, 50)}
    points = tmp_path / "points.json"
    write_geojson(points, [feature(shapely.Point(xy), label) for label, xy in places.items()])
    assert count(drawn(), examples=points).json["count"] == 8


def test_imagej_selections_and_masks_serve_as_examples(count, tmp_path):
    mask, selections = np.zeros((300, 400), np.uint8), []
    for value, (label, (left, top, right, bottom)) in enumerate(EXAMPLES.items(), 1):
        mask[top:bottom, left:right] = value
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        selections.append(ImagejRoi.frompoints(corners, name=f"{label.lower()}-{value}"))
    roiwrite(tmp_path / "RoiSet.zip", selections)
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    for name in ("RoiSet.zip", "mask.png"):
        assert count(drawn(), examples=tmp_path / name).json["count"] == 7


def test_glass_and_a_mosaics_black_filling_are_not_ink(count):
    rgb = np.pad(drawn(), ((0, 0), (0, 200), (0, 0)), constant_values=245)
    rgb[150:, 500:] = 0
    rgb[0:12, 200:230] = 0
    assert count(rgb).json["count"] == 8


def test_a_lone_vessel_in_an_unstained_section_is_counted(count):
    rgb = np.full((300, 400), 235, np.uint8)
    rgb[105:115, 125:135] = 30
    row = count(rgb, pixel_um=0.25).json
    assert (row["count"], row["area_um2"]) == (1, 6.25)
    assert "not two main vessels" in row["note"]
    assert row["count_per_mm2"] is None


def test_lumina_can_be_filled(count):
    rgb = drawn()
    rgb[133:167, 83:117] = EOSIN
    whole = count(drawn()).json["area_um2"]
    assert count(rgb).json["area_um2"] == whole - 4 * 34**2
    assert count(rgb, "--fill-lumina").json["area_um2"] == whole


def test_saved_examples_serve_other_images_at_other_scales(cli, count, tmp_path):
    count(drawn())
    saved = tmp_path / "study.json"
    arguments = (tmp_path / "section.tif", tmp_path / "examples.geojson", "--out", saved)
    assert cli("vessels", "examples", *arguments, "--pixel-size-um", 2).code == 0
    finer = drawn()[::-1].repeat(4, axis=0).repeat(4, axis=1)
    assert count(finer, examples=saved, pixel_um=0.5).json["count"] == 7
    empty = count(drawn([]), "--out", tmp_path / "out", examples=saved).json
    assert (empty["count"], empty["area_um2"]) == (0, 0)
    assert "Nothing looks like" in empty["note"]
    assert "only glass" in count(np.full((99, 99, 3), 240, np.uint8), examples=saved).err
    assert "--route grey" in count(drawn()[..., 1], examples=saved).err
    saved.write_text(saved.read_text().replace('"version": 1', '"version": 9'))
    assert "version" in count(drawn(), examples=saved).err


def test_a_batch_learns_on_the_image_that_the_examples_are_named_after(cli, tmp_path):
    (tmp_path / "a.tif").write_bytes(b"cut short")
    tifffile.imwrite(tmp_path / "b.tif", drawn(SQUARES[:3])[::-1])
    tifffile.imwrite(tmp_path / "c.tif", drawn())
    options = ("--examples", save_boxes(tmp_path / "c.geojson", EXAMPLES), "--pixel-size-um", 2)
    outcome = cli("vessels", "count", tmp_path, *options, "--workers", 1, "--json")
    bad, *rows = json.loads(outcome.out)["results"]
    assert "Cannot read" in bad["error"]
    assert [(row["count"], row["examples_from"]) for row in rows] == [(3, "c.tif"), (7, "c.tif")]


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        ({"Vessel": EXAMPLES["Vessel"]}, "some other class"),
        ({"Non-vessel": EXAMPLES["Vessel"], "Other": EXAMPLES["Other"]}, "class Vessel"),
        (EXAMPLES | {"Vessel": (200, 10, 220, 30)}, "looks the same"),
        (EXAMPLES | {"Vessel": (900, 10, 920, 30)}, "covers no pixel"),
    ],
)
def test_unusable_examples_are_refused(count, examples, cause):
    outcome = count(drawn(), examples=examples)
    assert outcome.code == 1
    assert cause in outcome.err


def test_more_runs_than_memory_allows_are_refused(count, monkeypatch):
    monkeypatch.setattr(segmentation, "MOST_RUNS", 100)
    assert "limit of 100" in count(drawn()).err


def test_repeatability_is_sd_over_mean(cli, tmp_path):
    tables = [tmp_path / f"{n}.csv" for n in range(3)]
    for table, step in zip(tables, (-1, 0, 1), strict=True):
        rows = [("a.tif", 100 + 10 * step, 500), ("b.tif", 50 + 15 * step, 1000 + 40 * step)]
        write_table(table, ["name", "count", "area_um2"], rows)
    found = cli("vessels", "repeatability", *tables, "--json").json
    assert (found["count_cv"], found["area_um2_cv"]) == pytest.approx((0.2, 0.02))
    assert "read twice" in cli("vessels", "repeatability", tables[0]).err


def test_real_brown_vessels_are_found_and_nuclei_are_not(cli, data, tmp_path):
    boxes = {"Vessel": (495, 385, 525, 420), "Vessel 2": (485, 497, 497, 513)}
    boxes |= {"Nuclei": (560, 410, 590, 450), "Cytoplasm": (550, 455, 585, 478)}
    options = ("--examples", save_boxes(tmp_path / "e.geojson", boxes), "--pixel-size-um", 0.5)
    row = cli("vessels", "count", data / "vessels_cd31", *options, "--json").json
    assert 20 < row["count"] < 80
    assert 0.02 < row["area_fraction"] < 0.12
    assert row["threshold_area_um2"] > 3 * row["area_um2"]
