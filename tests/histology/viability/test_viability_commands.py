import json
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from shapely import box

from marginscope.files.tables import read_table
from marginscope.histology.tissue import find_tissue
from marginscope.histology.viability.mapping import map_viability
from marginscope.histology.viability.model import load_viability_model
from marginscope.images.regions import read_regions
from marginscope.images.regions_geojson import feature, write_geojson
from marginscope.images.slides import open_slide

METHODS = ["morphology", "paper"]
SIZE = ("--pixel-size-um", 1)


def save(path, rgb, pixel_um=1.0):
    tifffile.imwrite(path, rgb, tile=(256, 256), ome=True, metadata={"PhysicalSizeX": pixel_um})
    return path


@pytest.fixture(scope="module")
def section(draw):
    """From the left: 600 px viable, 300 necrotic and 300 host, 320 px high, on glass."""
    kinds = (("viable", 600), ("necrotic", 300), ("non_tumour", 300))
    tissue = np.hstack([draw(kind, (320, width), 99) for kind, width in kinds])
    return np.pad(tissue, ((50, 40), (0, 130), (0, 0)), constant_values=243)


@pytest.mark.parametrize("method", METHODS)
def test_evaluate_on_unseen_tiles(cli, models, unseen, tmp_path, method):
    result = cli(
        "viability",
        "evaluate",
        unseen,
        "--model",
        models[method],
        *SIZE,
        "--out",
        tmp_path,
        "--json",
    ).json
    assert (result["accuracy"], result["auc"], result["kappa"]) == (1, 1, 1)
    assert (result["nearest_neighbour"]["accuracy"], result["seen_in_training"]) == (1, 0)
    table = read_table(tmp_path / "images.csv")
    assert table.texts("label") == table.texts("predicted")
    assert "Nearest neighbour" in (tmp_path / "report.html").read_text("utf-8")


def test_training_is_seeded_and_forgives_folder_names(cli, models, examples, tmp_path):
    for old, new in (
        ("viable", "Viable"),
        ("necrotic", "Non-Viable-Tumor"),
        ("non_tumour", "Non-Tumor"),
    ):
        shutil.copytree(examples / old, tmp_path / new)
        (tmp_path / new / "Thumbs.db").write_bytes(b"x")
    command = ("viability", "train", tmp_path, *SIZE, "--out", tmp_path / "m.json", "--json")
    assert cli(*command).json["images"] == 6
    assert (tmp_path / "m.json").read_bytes() == models["morphology"].read_bytes()
    assert "never overwritten" in cli(*command).err
    assert (
        "used in training"
        in cli("viability", "evaluate", tmp_path, "--model", models["paper"], *SIZE).out
    )


def test_training_names_what_is_missing(cli, examples, tmp_path):
    out = ("--out", tmp_path / "m.json")
    assert "--pixel-size-um" in cli("viability", "train", examples, *out).err
    assert "holds no examples" in cli("viability", "train", tmp_path, *out).err
    shutil.copytree(examples / "viable", tmp_path / "viable")
    assert "necrotic, non_tumour" in cli("viability", "train", tmp_path, *SIZE, *out).err


def test_validation_is_named_for_what_it_leaves_out(cli, examples, tmp_path):
    rows = [f"{p.parent.name}\\{p.name};{p.parent.name};S{p.stem}" for p in examples.glob("*/*")]
    (tmp_path / "s.csv").write_text("\n".join(["File;Patient;Slide", *rows]))
    command = ("viability", "validate", examples, *SIZE, "--sheet", tmp_path / "s.csv")
    result = cli(*command, "--leave-out", "slide", "--json").json
    assert (result["design"], result["accuracy"], result["seen_in_training"]) == (
        "leave-one-slide-out",
        1,
        0,
    )
    assert "cannot be learnt" in cli(*command).err


@pytest.mark.parametrize(
    ("method", "pixel_um"), [("morphology", 1), ("morphology", 0.6), ("paper", 1)]
)
def test_map_finds_the_drawn_shares(cli, models, section, tmp_path, method, pixel_um):
    zoom = 1 / pixel_um
    slide = save(tmp_path / "a.tif", cv2.resize(section, None, fx=zoom, fy=zoom), pixel_um)
    tumour, dead = box(0, 0, 900 * zoom, 900), box(600 * zoom, 0, 900 * zoom, 900)
    write_geojson(tmp_path / "o.json", [feature(tumour, "Tumor"), feature(dead, "Necrosis")])
    options = ("--outlines", tmp_path / "o.json", "--out", tmp_path / "out", "--json")
    result = cli("viability", "map", slide, "--model", models[method], *options).json
    assert result["viable_fraction"] == pytest.approx(2 / 3, abs=0.08)
    assert result["tumour_mm2"] == pytest.approx(0.288, rel=0.12)
    assert result["outlined_viable_fraction"] == pytest.approx(2 / 3, abs=0.01)
    assert min(result["pixel_agreement"], result["assessed_fraction"]) > 0.9
    folder = tmp_path / "out/a"
    assert {p.name for p in folder.iterdir()} >= {"viability.csv", "overlay.png", "report.html"}
    shapes = {r.label: r.geometry for r in read_regions(folder / "viability.geojson")}
    assert shapes["Viable tumour"].area * pixel_um**2 / 1e6 == pytest.approx(result["viable_mm2"])
    assert dead.contains(shapes["Necrosis"].centroid)
    with Image.open(folder / "overlay.png") as picture:
        red, _, blue = picture.getpixel((picture.width // 5, picture.height // 2))
    assert blue > red + 50


@pytest.mark.parametrize("method", METHODS)
def test_the_map_does_not_depend_on_how_the_slide_is_cut(models, section, tmp_path, method):
    model = load_viability_model(models[method])
    with open_slide(save(tmp_path / "a.tif", section, 0.9)) as slide:
        tissue = find_tissue(slide, box(450, 0, 1200, 400))
        whole, cut = (map_viability(slide, tissue, model, piece_px=size) for size in (2048, 192))
    assert np.array_equal(whole.findings, cut.findings)
    assert np.allclose(whole.lead[tissue.selected], cut.lead[tissue.selected], atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sigma_px", [3, 12])
def test_blurred_tissue_is_not_assessed(cli, models, section, tmp_path, method, sigma_px):
    blurred = cv2.GaussianBlur(section, (0, 0), sigma_px)
    half = save(tmp_path / "half.tif", np.hstack([section[:, :600], blurred[:, 600:]]))
    command = ("viability", "map", "--model", models[method], "--json")
    result = cli(*command, half).json
    assert result["assessed_fraction"] == pytest.approx(0.5, abs=0.1)
    assert result["viable_fraction"] > 0.95
    result = cli(*command, save(tmp_path / "all.tif", blurred)).json
    assert result["viable_fraction"] is None
    assert "blurred" in result["note"]


def test_tumour_unlike_the_examples_is_counted_and_cautioned(cli, models, section, tmp_path):
    command = ("viability", "map", "--model", models["morphology"], "--json")
    known = cli(*command, save(tmp_path / "known.tif", section)).json
    assert known["unfamiliar_fraction"] < 0.5
    assert not known["note"]
    # Rings of nuclei round empty lumina: glands, which no example holds.
    glands = section[50:370, :600].copy()
    for y, x in np.mgrid[20:320:44, 20:600:44].T.reshape(-1, 2).tolist():
        cv2.circle(glands, (x, y), 11, (243, 243, 243), -1)
        cv2.circle(glands, (x, y), 14, (80, 50, 130), 7)
    strange = cli(*command, save(tmp_path / "glands.tif", glands)).json
    assert strange["unfamiliar_fraction"] > 0.9
    assert strange["tumour_mm2"] > 0.1
    assert "unlike the tumour in training" in strange["note"]


def test_regions_and_what_gets_no_number(cli, models, section, tmp_path):
    slide, regions = save(tmp_path / "a.tif", section), tmp_path / "r.geojson"
    command = ("viability", "map", "--model", models["morphology"], "--json")

    def within(*corners):
        write_geojson(regions, [feature(box(*corners))])
        return cli(*command, slide, "--regions", regions)

    assert within(0, 100, 400, 300).json["viable_mm2"] == pytest.approx(0.08)
    assert "No tumour" in within(1000, 100, 1200, 300).json["note"]
    assert "only glass" in within(1250, 0, 1300, 300).err
    assert "outside the image" in within(2000, 0, 2100, 300).err
    assert "too coarse" in cli(*command, slide, "--pixel-size-um", 4).err
    assert "is grey" in cli(*command, save(tmp_path / "grey.tif", section[..., 1])).err
    glass = save(tmp_path / "glass.tif", np.full_like(section, 243))
    good, bad = cli(*command, slide, glass, "--workers", 1).json["results"]
    assert good["viable_fraction"] > 0.5
    assert "only glass" in bad["error"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not a viability model"),
        ({"version": 2}, "version"),
        ({"centre": [1]}, "right lengths"),
        ({"familiar": {"centre": [1], "whitening": [[1]], "most_distance": 1}}, "right lengths"),
        ({"references": "AAAA"}, "damaged"),
    ],
)
def test_a_damaged_model_is_refused(cli, models, unseen, tmp_path, change, message):
    (tmp_path / "m.json").write_text(
        json.dumps(json.loads(models["morphology"].read_bytes()) | change)
    )
    assert (
        message in cli("viability", "evaluate", unseen, *SIZE, "--model", tmp_path / "m.json").err
    )


def test_agreement_over_slides(cli, tmp_path):
    drawn, mapped = [0.1, 0.35, 0.5, 0.9, 0.7], [0.2, 0.3, 0.55, 0.8, 0.75]
    rows = [f"{a};{b}".replace(".", ",") for a, b in zip(drawn, mapped, strict=True)]
    (tmp_path / "t.csv").write_text(
        "\n".join(["Outlined viable fraction;viable_fraction", *rows, "0,5;"])
    )
    result = cli(
        "viability", "agree", tmp_path / "t.csv", "--out", tmp_path / "r.html", "--json"
    ).json
    assert result["slides"] == 5
    assert result["pearson_r"] == pytest.approx(np.corrcoef(drawn, mapped)[0, 1])
    assert "Pearson" in (tmp_path / "r.html").read_text("utf-8")
    (tmp_path / "t.csv").write_text("name,viable_fraction\na,0.5\n")
    assert "--outlines" in cli("viability", "agree", tmp_path / "t.csv").err


def test_real_tiles_and_a_carcinoma_from_another_laboratory(cli, data, tmp_path):
    for kind in ("viable", "necrotic", "non_tumour"):
        for index, path in enumerate(
            sorted((data / "osteosarcoma_viability" / kind).iterdir())[:9]
        ):
            folder = tmp_path / ("test" if index % 2 else "train") / kind
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
    model = tmp_path / "m.json"
    assert cli("viability", "train", tmp_path / "train", *SIZE, "--out", model).code == 0
    result = cli("viability", "evaluate", tmp_path / "test", *SIZE, "--model", model, "--json").json
    assert result["accuracy"] >= 0.75
    assert result["auc"] > 0.9
    carcinoma = data / "slide_formats/OS-1-detail.ome.tif"
    assert (
        cli("viability", "map", carcinoma, "--model", model, "--json").json["viable_fraction"] > 0.9
    )
