"""Faults over a small focus, judged as a scan judges them: the focus is found or it is unseen."""

from functools import cache

import cv2
import numpy as np
import pytest

from marginscope.scoring.bins import BinGrid
from marginscope.scoring.model import load_model
from marginscope.scoring.scale import face_scale, scale_evidence
from marginscope.scoring.segmentation import segment_tile
from marginscope.scoring.verdict import judge_face
from marginscope.sectioning.demodulation import demodulate
from marginscope.sectioning.estimation import estimate_pattern
from marginscope.sectioning.patterns import Pattern, even_phases
from marginscope.sectioning.quality import face_glass_counts, inspect_tile
from marginscope.sectioning.sensor import Sensor
from marginscope.simulator.anatomy import Patch, Tissue
from marginscope.simulator.optics import emission, render_frames
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window
from marginscope.status import Status

MODEL = load_model()
SHAPE = (400, 512)
WINDOW = Window((0, 0), SHAPE)
ROWS, COLUMNS = np.indices(SHAPE)
PATCH = np.hypot(ROWS - 200, COLUMNS - 256) < 133
REGIONS = {"whole": ROWS >= 0, "half": COLUMNS >= 140, "patch": PATCH}
RIG = {"sensor": Sensor(100, None, 1, 0.3), "pattern": Pattern((0, 1 / 21), even_phases(3), 0.6)}
SIMULATED_PATTERN = estimate_pattern(render_frames(make_specimen("uniform"), WINDOW))
GLASS_COUNTS = 135
either_way = pytest.mark.parametrize("rig", [{}, RIG], ids=["files", "calibrated"])


def judged(frames, rig, scale=None, glass_counts=None):
    section = demodulate(frames, **rig)
    quality = inspect_tile(frames, section, 1.5, glass_counts=glass_counts, **rig)
    parts = (section.section, quality.cells, quality.cell_px, 1.5)
    scale = scale or face_scale(scale_evidence(*parts), MODEL)
    grid = BinGrid(SHAPE, 1.5, MODEL)
    grid.add((0, 0), segment_tile(*parts, scale, MODEL))
    return judge_face(grid.probability_map(), MODEL, edge_is_meant=True).verdict, quality, scale


@cache
def light_of(kind):
    return emission(
        make_specimen(kind, 3, edge=False, foci=[Patch(0, 0, 300, Tissue.TUMOUR)]), WINDOW
    )


def gaussian(image, sigma_px):
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


def smeared(image, length_px, angle_deg):
    along = np.linspace(-0.5, 0.5, 2 * length_px) * length_px
    return np.mean([moved(image, distance, angle_deg) for distance in along], axis=0)


def moved(image, distance_px, angle_deg):
    x, y = distance_px * np.sin(np.radians([angle_deg + 90, angle_deg]))
    matrix = np.array([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(image, matrix, SHAPE[::-1], borderMode=cv2.BORDER_REFLECT)


SPOILERS = {
    **{f"blur {s}": lambda im, _, s=s: gaussian(im, s) for s in (1.5, 2, 3, 7, 14, 30)},
    **{
        f"smear {n} at {a}": lambda im, _, n=n, a=a: smeared(im, n, a)
        for n, a in ((7, 0), (8, 25), (12, 45), (20, 90), (80, 10))
    },
    **{
        f"shaken {d}": lambda im, frame, d=d: gaussian(moved(im, d, 20 + 120 * frame), 2.7)
        for d in (2, 4, 8)
    },
}


@either_way
@pytest.mark.parametrize(("kind", "region"), [("muscle", "patch"), ("fat", "whole")])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_blur_and_movement_never_hide_a_focus(bench, rig, kind, region, spoiler):
    light = light_of(kind)

    def frames(spoil):
        views = [np.where(REGIONS[region], spoil(light.focal, n), light.focal) for n in range(3)]
        return bench.expose(np.array(views), 0.6, counts=8000, haze=8000 * light.haze)

    verdict, _, scale = judged(frames(lambda image, _: image), rig)
    assert verdict == "suspicious"
    assert judged(frames(SPOILERS[spoiler]), rig, scale)[0] != "no-focus-found"


@either_way
@pytest.mark.parametrize("kind", ["muscle", "fat"])
@pytest.mark.parametrize("region", ["whole", "patch"])
def test_no_defocus_and_no_weakness_of_stain_hides_a_focus(rig, kind, region):
    def frames(stain=1.0, z_um=0):
        focus = Patch(0, 0, 330, Tissue.TUMOUR)
        specimen = make_specimen(kind, 1, edge=False, foci=[focus], stain=stain)
        return render_frames(specimen, WINDOW, z_um=z_um)

    rig = rig and {"sensor": Sensor(100, 4095, 0.12, 2), "pattern": SIMULATED_PATTERN}
    sound = frames()
    verdict, _, scale = judged(sound, rig)
    assert verdict == "suspicious"
    faults = [{"stain": stain} for stain in (0.35, 0.25, 0.12, 0.08, 0.04, 0.02)]
    faults += [{"stain": stain, "z_um": z_um} for stain, z_um in ((0.6, 38), (0.4, 25), (0.06, 38))]
    for fault in faults + [{"z_um": z_um} for z_um in (30, 40, 50, 70, 110, 250)]:
        spoilt = np.where(REGIONS[region], frames(**fault), sound)
        assert judged(spoilt, rig, scale, GLASS_COUNTS)[0] != "no-focus-found", fault


@pytest.mark.parametrize("times_dimmer", [6, 12, 25, 50])
def test_a_tile_of_tumour_far_dimmer_than_its_face_is_unseen(bench, times_dimmer):
    tumour = spots(0.008, background=0.1)
    _, _, scale = judged(bench.expose(tumour, 0.6, counts=20000), {})
    verdict, quality, _ = judged(bench.expose(tumour, 0.6, counts=20000 / times_dimmer), {}, scale)
    assert np.all(quality.cells == Status.ASSESSED), "only the face's scale shows this fault"
    assert verdict == "incomplete"


def test_an_even_patch_without_nuclei_is_sound_tissue(bench):
    specimen = spots(0.0015) * ~PATCH + 0.15
    verdict, quality, _ = judged(bench.expose(gaussian(specimen, 0.5), 0.6, haze=300), {})
    assert np.all(quality.cells == Status.ASSESSED)
    assert verdict == "no-focus-found"


def spots(density, background=0.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = (rng.random(SHAPE) < density) * rng.uniform(0.7, 1, SHAPE)
    return background + 8 * np.pi * gaussian(centres, 2)


FOCUS = spots(0.012, seed=5) * (np.hypot(ROWS - 200, COLUMNS - 256) < 110)


@pytest.mark.parametrize(("background", "haze"), [(0, 0), (0, 300), (0.1, 300)])
@pytest.mark.parametrize("density", [0.0003, 0.0015])
@pytest.mark.parametrize(("period_px", "angle_deg"), [(21, 0), (12, 30), (40, 90)])
def test_simple_frames_get_their_verdict(bench, background, haze, density, period_px, angle_deg):
    sparse = spots(density, background)
    for specimen, verdict in ((sparse, "no-focus-found"), (sparse + FOCUS, "suspicious")):
        frames = bench.expose(specimen, 0.6, period_px, angle_deg, counts=1000, haze=haze)
        assert judged(frames, {})[0] == verdict


@pytest.mark.parametrize("background", [0, 0.1])
@pytest.mark.parametrize("region", ["half", "patch"])
@pytest.mark.parametrize(
    "fault", ["unpatterned", "frozen", "saturated", "dark", "blanked", "dim", "one dark frame"]
)
def test_a_spoilt_part_of_a_tile_is_unseen(bench, background, region, fault):
    def expose(gain=1.0, **options):
        specimen = spots(0.0015, background) + FOCUS
        return bench.expose(specimen, counts=1000 * gain, haze=300 * gain, **options)

    spoilt = {
        "unpatterned": lambda: expose(modulation=0),
        "frozen": lambda: expose(phases_deg=(0, 0, 0)),
        "saturated": lambda: np.uint16(4095),
        "dark": lambda: expose(0) + np.random.default_rng(0).integers(4, size=(3, *SHAPE)),
        "blanked": lambda: np.uint16(0),
        "dim": lambda: expose(0.04),
        "one dark frame": lambda: expose(gains=(1, 0, 1)),
    }[fault]()
    _, quality, _ = judged(np.where(REGIONS[region], spoilt, expose()), {})
    assert np.mean(quality.cells[9:16, 12:20] > Status.GLASS) > 0.9


@pytest.mark.parametrize("z_um", [400, 1000])
def test_fat_far_from_focus_is_not_glass_beside_muscle(z_um):
    muscle, fat = (
        render_frames(make_specimen(kind, 2, edge=False), WINDOW, z_um=z)
        for kind, z in (("muscle", 0), ("fat", z_um))
    )
    _, together, _ = judged(np.where(COLUMNS < 200, muscle, fat), {})
    assert not np.any(together.cells == Status.GLASS)
    assert face_glass_counts(judged(frames, {})[1] for frames in (muscle, fat)) is None


@pytest.mark.parametrize(
    ("fault", "status"),
    [({}, Status.ASSESSED), ({"phases_deg": (0, 0, 0), "gains": (1, 1.05, 0.95)}, None)],
)
def test_a_sliver_on_glass_is_judged_by_the_calibrated_stripes(bench, fault, status):
    sliver = bench.nuclei((1040, 1376), 0.002)
    sliver[6:] = sliver[:, 500:] = 0
    frames = bench.expose(sliver, 0.6, haze=10, **fault)
    cells = inspect_tile(frames, demodulate(frames, **RIG), 1.5, glass_counts=120, **RIG).cells
    assert np.all(cells[0, :30] == status if status is not None else cells[0, :30] > Status.GLASS)
    assert np.all(cells[3:] == Status.GLASS)
