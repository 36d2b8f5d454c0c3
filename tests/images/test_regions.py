import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi
from shapely import box

from marginscope.errors import InputError
from marginscope.images.regions import (
    Region,
    outline,
    rasterise,
    read_area,
    read_regions,
    selected_area,
)
from marginscope.images.regions_geojson import feature, write_geojson

DONUT = box(10, 20, 60, 50).difference(box(20, 30, 30, 40))
SHAPE = (100, 200)


def area_of(*regions, **options):
    return selected_area(regions, SHAPE, Path("drawn.geojson"), **options).area


def test_written_geojson_has_qupaths_fields_and_reads_back(tmp_path):
    measurements = {"Score": np.float32(0.5), "None": np.nan}
    written = feature(DONUT, "Tumör", name="=A", colour_rgb=(1, 2, 3), measurements=measurements)
    write_geojson(tmp_path / "a.geojson", [written])
    assert json.loads((tmp_path / "a.geojson").read_bytes())["features"][0]["properties"] == {
        "objectType": "annotation",
        "name": "=A",
        "classification": {"name": "Tumör", "color": [1, 2, 3]},
        "measurements": {"Score": 0.5},
    }
    (region,) = read_regions(tmp_path / "a.geojson")
    assert (region.classification, region.name) == ("Tumör", "=A")
    assert region.geometry.equals(DONUT)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda one: one,
        lambda one: [one],
        lambda one: one["geometry"],
        lambda one: {"type": "GeometryCollection", "geometries": [one["geometry"]]},
        lambda one: {
            "type": "FeatureCollection",
            "features": [one | {"properties": None}, one | {"geometry": None}],
        },
        lambda one: {"type": "Feature", "geometry": None, "properties": {"childObjects": [one]}},
    ],
)
def test_every_wrapping_of_geojson(tmp_path, wrap, encoding):
    (tmp_path / "A.JSON").write_text(json.dumps(wrap(feature(DONUT))), encoding)
    assert read_area(tmp_path / "A.JSON", Path("a.svs"), SHAPE).equals(DONUT)


def test_an_outline_that_crosses_itself_keeps_both_loops(tmp_path):
    write_geojson(
        tmp_path / "a.json", [feature(shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)]))]
    )
    assert read_regions(tmp_path / "a.json")[0].geometry.area == 50


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.geojson", '{"type": "FeatureCollection", "features": ['),
        ("a.geojson", '{"type": "FeatureCollection", "features": []}'),
        ("a.geojson", '{"type": "Polygon", "coordinates": [[[0, 0], [9, 1e300], [9, 0], [0, 0]]]}'),
        ("a.geojson", '{"weights": 3}'),
        ("a.roi", "Iout"),
        ("a.zip", "PK"),
        ("a.png", ""),
        ("a.qpdata", "x"),
    ],
)
def test_bad_files_get_a_message(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        read_regions(tmp_path / name)


def test_exclusions_and_classes():
    tumour, hole = Region(box(0, 0, 50, 40), "Tumor"), box(10, 10, 20, 20)
    assert area_of(tumour, Region(hole, "Ignore*")) == 1900
    assert area_of(tumour, Region(hole, name="fold 1")) == 1900
    assert area_of(Region(hole, "Artefact")) == 19900
    assert area_of(tumour, Region(hole, "Necrosis")) == 2000
    section = Region(box(0, 0, 90, 90), "Region*")
    assert area_of(tumour, Region(hole, "Necrosis"), section, tumour_only=True) == 1900
    assert area_of(tumour, Region(box(60, 0, 70, 9), is_detection=True)) == 2000
    assert area_of(Region(box(190, -10, 300, 10))) == 100


@pytest.mark.parametrize(
    ("region", "message"),
    [
        (Region(box(200, 0, 300, 50)), "outside the image"),
        (Region(shapely.Point(5, 5)), "only points or lines"),
        (Region(box(-1, -1, 300, 300), "Exclude"), "cover everything"),
    ],
)
def test_an_empty_area_gets_a_message(region, message):
    with pytest.raises(InputError, match=message):
        area_of(region)


def test_a_folder_is_matched_by_slide_name(tmp_path):
    write_geojson(tmp_path / "One.geojson", [feature(DONUT)])
    (tmp_path / "one.ome.tif").touch()
    assert read_area(tmp_path, tmp_path / "one.ome.tif", SHAPE).equals(DONUT)
    with pytest.raises(InputError, match="no regions for two"):
        read_area(tmp_path, tmp_path / "two.tif", SHAPE)


def test_imagej_zip(tmp_path):
    rounded = ImagejRoi(
        roitype=ROI_TYPE.RECT, left=0, top=0, right=40, bottom=30, rounded_rect_arc_size=20
    )
    with zipfile.ZipFile(tmp_path / "RoiSet.zip", "w") as archive:
        archive.writestr("set/Tumour.roi", rounded.tobytes())
        archive.writestr(
            "b.roi", ImagejRoi.frompoints([[0, 0], [9, 0], [0, 8]], name="Vessel").tobytes()
        )
        archive.writestr("__MACOSX/._b.roi", b"resource fork")
    regions = read_regions(tmp_path / "RoiSet.zip")
    assert [region.label for region in regions] == ["Tumour", "Vessel"]
    assert [r.geometry.area for r in regions] == pytest.approx(
        [1200 - (4 - np.pi) * 100, 36], rel=1e-3
    )


def test_real_imagej_files_match_their_published_readings(data):
    for path in (data / "annotation_formats/imagej").glob("*.json"):
        (expected,) = json.loads(path.read_bytes()).values()
        shape = read_regions(path.with_suffix(".roi"))[0].geometry
        if expected["type"] in ("rectangle", "oval"):
            x, y, width, height = (expected[key] for key in ("left", "top", "width", "height"))
            assert shape.bounds == pytest.approx((x, y, x + width, y + height))
        elif "x" in expected:
            x, y = expected["x"], expected["y"]
            assert shape.bounds == pytest.approx((min(x), min(y), max(x), max(y)), abs=1), path.name
        elif expected["type"] == "composite":
            areas = sorted(shapely.Polygon(ring).area for ring in expected["paths"])
            assert shape.area == areas[1] + (areas[0] if "two" in path.name else -areas[0])


def test_real_qupath_file(data):
    regions = read_regions(data / "annotation_formats/annotated_regions_Qupath.geojson")
    assert sorted(r.geometry.geom_type for r in regions) == ["Point"] * 3 + ["Polygon"] * 2


def test_masks(tmp_path):
    drawn = rasterise(DONUT, (0, 0, *SHAPE))
    Image.fromarray(drawn[::2, ::2]).save(tmp_path / "half.png")
    Image.fromarray(drawn * np.uint8(255)).save(tmp_path / "lossy.jpg")
    Image.fromarray(np.where(drawn[..., None], np.uint8([250, 9, 9]), 255)).save(
        tmp_path / "red.png"
    )
    Image.fromarray(drawn[..., None] * np.uint8([0, 0, 0, 255])).save(tmp_path / "layer.png")
    for name, label in (("half.png", ""), ("lossy.jpg", ""), ("red.png", "red"), ("layer.png", "")):
        (region,) = read_regions(tmp_path / name, SHAPE)
        assert (region.label, region.geometry.equals(DONUT)) == (label, True), name
    labels = drawn.astype(np.uint16)
    labels[80:, :10] = 300
    tifffile.imwrite(tmp_path / "labels.tif", labels)
    found = {r.label: r.geometry.area for r in read_regions(tmp_path / "labels.tif")}
    assert found == {"1": 1400, "300": 200}
    with pytest.raises(InputError, match="not the shape"):
        read_regions(tmp_path / "half.png", (100, 100))


@given(st.integers(0, 999), st.sampled_from([0.6, 1, 2.5]), st.integers(-20, 40))
def test_rasterising_agrees_with_point_in_polygon(seed, downsample, start):
    points = np.random.default_rng(seed).uniform(-10, 90, (12, 2))
    shape = shapely.make_valid(shapely.Polygon(points))
    y, x = (np.mgrid[start : start + 40, 3:58] + 0.5) * downsample
    assert np.array_equal(
        rasterise(shape, (start, 3, 40, 55), downsample), shapely.contains_xy(shape, x, y)
    )


@given(st.integers(0, 999), st.floats(0, 1))
def test_an_outline_is_valid_and_holds_exactly_its_pixels(seed, share):
    mask = np.random.default_rng(seed).random((20, 30)) < share
    shape = outline(mask, 2, (5, 7))
    assert shape.is_valid
    assert shape.area == 4 * mask.sum()
    assert np.array_equal(rasterise(shape, (5, 7, 20, 30), 2), mask)


def test_a_folder_is_matched_however_the_accent_is_stored(tmp_path):
    slide = tmp_path / "H\u00e9patome.svs"
    slide.touch()
    write_geojson(tmp_path / "he\u0301patome.geojson", [feature(DONUT)])
    assert read_area(tmp_path, slide, (999, 999)).equals(DONUT)
