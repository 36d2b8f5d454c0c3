import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from marginscope.sectioning.demodulation import as_section, demodulate
from marginscope.sectioning.estimation import estimate_pattern
from marginscope.sectioning.patterns import Pattern, even_phases
from marginscope.sectioning.quality import face_glass_counts, inspect_tile, shows_bare_glass
from marginscope.sectioning.sensor import Sensor
from marginscope.simulator.anatomy import Tissue
from marginscope.simulator.optics import render_frames
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window
from marginscope.status import Status

SENSOR = Sensor(100, 4095, 0.12, 2)
GLASS_COUNTS = 135
SHAPE = (320, 400)
SLIDE = render_frames(make_specimen("uniform"), Window((0, 0), SHAPE))
RIG = {"sensor": SENSOR, "pattern": estimate_pattern(SLIDE, sensor=SENSOR)}
either_way = pytest.mark.parametrize("rig", [{}, RIG], ids=["files", "calibrated"])


def inspect(frames, rig=None, pixel_size_um=1.5, glass_counts=None, method="corrected"):
    frames, rig = np.asarray(frames), rig or {}
    if frames.ndim == 2:
        frames, section = frames[None], as_section(frames)
    else:
        section = demodulate(frames, method=method, **rig)
    return inspect_tile(frames, section, pixel_size_um, glass_counts=glass_counts, **rig)


def simulated(kind, at_um=(0, 0), stain=1.0, **options):
    specimen = make_specimen(kind, seed=2, edge=False, stain=stain)
    return render_frames(specimen, Window(at_um, SHAPE), **options)


def share(quality, status):
    return np.mean(quality.cells == status)


@either_way
@pytest.mark.parametrize("kind", ["tumour", "muscle", "fat"])
@pytest.mark.parametrize("options", [{}, {"stain": 0.25}, {"z_um": 20}, {"gains": (1, 1.05, 0.96)}])
def test_sound_tissue_is_all_assessed(rig, kind, options):
    quality = inspect(simulated(kind, **options), rig, glass_counts=GLASS_COUNTS)
    assert quality.fault is None
    assert share(quality, Status.ASSESSED) == 1


@either_way
@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"phases_rad": (1, 1, 1), "gains": (1, 1.02, 0.99)}, Status.UNPATTERNED),
        ({"phases_rad": (0, 0, 2.09)}, Status.PHASE_ERROR),
        ({"phases_rad": (0, 4.19, 4.19)}, Status.PHASE_ERROR),
        ({"gains": (1, 0, 1)}, Status.DARK),
        ({"exposure_ms": 100}, Status.SATURATED),
        ({"z_um": 70}, Status.BLURRED),
        ({"z_um": 85, "exposure_ms": 5}, Status.BLURRED),
    ],
)
@pytest.mark.parametrize("method", ["corrected", "plain"])
def test_a_faulty_tile_of_tumour_is_unseen(rig, options, status, method):
    quality = inspect(simulated("tumour", **options), rig, glass_counts=GLASS_COUNTS, method=method)
    assert quality.fault is status
    assert quality.cells.min() > Status.GLASS


@either_way
@pytest.mark.parametrize("kind", ["tumour", "fat"])
@pytest.mark.parametrize("z_um", [100, 150, 400])
def test_tissue_far_from_focus_is_neither_assessed_nor_glass(rig, kind, z_um):
    quality = inspect(simulated(kind, z_um=z_um), rig, glass_counts=GLASS_COUNTS)
    assert share(quality, Status.GLASS) == 0
    assert share(quality, Status.ASSESSED) < 0.05


@either_way
@pytest.mark.parametrize("kind", ["tumour", "muscle", "fat"])
@pytest.mark.parametrize("before", ["tumour", "muscle", "fat"])
def test_a_frame_left_over_from_the_last_position_is_caught(rig, kind, before):
    frames = simulated(kind)
    frames[0] = simulated(before, (900, 0))[2]
    assert inspect(frames, rig).cells.min() > Status.GLASS


def test_phases_out_of_order_are_caught_on_a_calibrated_rig():
    assert inspect(simulated("muscle")[[0, 2, 1]], RIG).fault is Status.PHASE_ERROR


@either_way
def test_a_blur_of_two_pixels_is_caught(rig):
    frames = simulated("tumour", seed=None).astype(np.float32) - 100
    electrons = np.array([cv2.GaussianBlur(frame, (0, 0), 2) for frame in frames]) / 0.12
    quality = inspect(np.rint(np.random.default_rng(0).poisson(electrons) * 0.12) + 100, rig)
    assert share(quality, Status.BLURRED) > 0.8


def test_stain_too_weak_for_nuclei_is_unseen():
    assert inspect(simulated("muscle", stain=0.005), RIG).cells.min() > Status.GLASS


@either_way
@pytest.mark.parametrize("kind", ["negative", "fat"])
def test_glass_edges_and_fragments_match_the_truth(rig, kind):
    specimen = make_specimen(kind, seed=1, size_mm=(1.8, 1.4), fragments=3)
    window = Window((0, 0))
    quality = inspect(render_frames(specimen, window), rig)
    tissue = (specimen.truth(window) != Tissue.GLASS).reshape(65, 16, 86, 16).mean(axis=(1, 3))
    assert quality.cells.max() == Status.GLASS
    assert np.mean(quality.cells[tissue > 0.9] == Status.ASSESSED) > 0.995
    assert np.mean(quality.cells[tissue == 0] == Status.GLASS) > 0.85
    assert 120 < face_glass_counts([quality], rig.get("sensor", Sensor())) < 200


@either_way
@pytest.mark.parametrize("kind", ["muscle", "fat"])
def test_a_bubble_is_unseen_whole_or_cut_into_tiles(rig, kind):
    specimen = make_specimen(kind, seed=1, size_mm=(2, 1.5), bubbles=1, edge=False)
    bubble = specimen.bubbles[0]
    frames = render_frames(specimen, Window((bubble.x_um, bubble.y_um), (768, 768)))
    whole = inspect(frames, rig, glass_counts=GLASS_COUNTS).cells
    area_um2 = np.sum(whole == Status.NO_CONTACT) * 24**2
    assert area_um2 == pytest.approx(np.pi / 4 * bubble.diameter_um**2, rel=0.2)
    halves = (slice(0, 384), slice(384, 768))
    tiles = [
        [
            inspect(frames[:, rows, columns], rig, glass_counts=GLASS_COUNTS).cells
            for columns in halves
        ]
        for rows in halves
    ]
    assert np.mean(np.block(tiles) == whole) > 0.98


def test_an_empty_tile_is_glass_only_by_what_the_face_showed():
    glass = simulated("glass")
    alone = inspect(glass, RIG)
    assert alone.fault is Status.UNPATTERNED
    assert face_glass_counts([alone], SENSOR) is None
    limit = face_glass_counts([alone, inspect(simulated("fat"), RIG)], SENSOR)
    assert share(inspect(glass, RIG, glass_counts=limit), Status.GLASS) == 1
    assert shows_bare_glass(glass[0], 1.5, SENSOR, limit)
    assert not shows_bare_glass(glass[0], 1.5, SENSOR)
    glass[0, 100:120, 200:220] = simulated("fat")[0, :20, :20]
    assert not shows_bare_glass(glass[0], 1.5, SENSOR, limit)


def test_noise_and_a_camera_that_ignores_the_modulator_show_no_pattern():
    rows, columns = np.ogrid[:512, :512]
    wave = np.pi * (columns / 128 + rows / 1024)
    demo = [(32767 + 6553 * np.sin(wave + n * np.pi / 4)).astype(np.uint16) for n in range(3)]
    for frames in (demo, np.random.default_rng(0).poisson(300, (3, 256, 256))):
        quality = inspect(frames)
        assert quality.fault is Status.UNPATTERNED
        assert share(quality, Status.UNPATTERNED) == 1


@pytest.mark.parametrize("level", [255, 4095, 16383, 65535, 3900])
def test_the_saturation_level_of_files_is_inferred(bench, level):
    specimen = bench.nuclei() * np.repeat([0.3, 2.5], 160)
    frames = np.minimum(bench.expose(specimen).astype(float) * level / 2500, level).round()
    cells = inspect(frames).cells
    assert np.mean(cells[:, 11:] == Status.SATURATED) > 0.8
    assert np.all(cells[:, :9] == Status.ASSESSED)


@pytest.mark.parametrize("density", [0.0005, 0.008])
@pytest.mark.parametrize("modulation", [0.25, 0.9])
def test_simple_frames_are_assessed(bench, density, modulation):
    frames = bench.expose(bench.nuclei(density=density), modulation, angle_deg=25, haze=1000)
    assert share(inspect(frames), Status.ASSESSED) == 1


@pytest.mark.parametrize(("top", "dtype"), [(0.2, "f4"), (200, "u1"), (5e4, "u2")])
def test_sections_of_any_range_are_judged_alike(bench, top, dtype):
    image = bench.nuclei((320, 640))
    image[:, 320:] = 0
    cells = inspect((image * top).astype(dtype)).cells
    assert np.all(cells[:, :19] == Status.ASSESSED)
    assert np.all(cells[:, 22:] == Status.GLASS)


def test_a_smeared_patch_of_a_section_is_unseen(bench):
    image = bench.nuclei((320, 640), density=0.008)
    image[:, 320:] = cv2.GaussianBlur(image, (0, 0), 12)[:, 320:]
    assert np.mean(inspect(image).cells[:, 26:] > Status.GLASS) > 0.9


@pytest.mark.parametrize("noise", [0, 0.4, 10])
def test_a_featureless_section_is_not_tissue(noise):
    image = np.random.default_rng(0).normal(50, noise, (256, 256)).round().astype(np.uint8)
    assert share(inspect(image), Status.ASSESSED) == 0


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0.05, 30), st.booleans())
def test_any_size_of_tile_and_pixel_gives_a_whole_map(bench, height, width, pixel_size_um, single):
    frames = bench.expose(bench.nuclei((height, width), 0.01), period_px=7)
    quality = inspect(frames[0] if single else frames, pixel_size_um=pixel_size_um)
    assert quality.cells.shape == (-(-height // quality.cell_px), -(-width // quality.cell_px))
    assert np.isfinite(list(quality.figures.values())).all()


def test_real_images(data):
    frames = [tifffile.imread(path) for path in sorted((data / "sim_3phase").glob("*.tif"))]
    for first in (0, 3, 6):
        assert share(inspect(frames[first : first + 3]), Status.ASSESSED) > 0.99
    assert inspect(frames[:1] * 2 + frames[1:2]).cells.min() > Status.GLASS
    assert inspect(tifffile.imread(data / "thick_tissue_unlabelled/s00_00800.tif")).fault is None

    tiles = {path.stem[-2:]: tifffile.imread(path) for path in (data / "tiles_brain").glob("*.tif")}
    limit = face_glass_counts(inspect(tile, pixel_size_um=2.583) for tile in tiles.values())
    assert share(inspect(tiles["37"], None, 2.583, limit), Status.GLASS) > 0.95
    assert share(inspect(tiles["22"], None, 2.583, limit), Status.ASSESSED) == 1


@pytest.mark.parametrize(
    ("rig", "fault"), [({}, {"phases_rad": (0, 0, 0)}), (RIG, {"z_um": 400}), (RIG, {"z_um": 100})]
)
def test_unseen_fat_beside_bright_muscle_is_not_learnt_as_glass(rig, fault):
    tiles = inspect(simulated("muscle"), rig), inspect(simulated("fat", **fault), rig)
    assert face_glass_counts(tiles, rig.get("sensor", Sensor())) is None


@pytest.mark.parametrize(
    ("shift_deg", "fault"), [(15, None), (-60, Status.PHASE_ERROR), (120, Status.PHASE_ERROR)]
)
def test_stripes_away_from_their_calibrated_place_ask_for_a_retake(bench, shift_deg, fault):
    frames = bench.expose(bench.nuclei(), phases_deg=np.add((0, 120, 240), shift_deg))
    quality = inspect(frames, {"pattern": Pattern((0, 1 / 21), even_phases(3))})
    assert quality.figures["phase_shift_deg"] == pytest.approx(shift_deg, abs=3)
    assert quality.fault is fault
    assert share(quality, Status.ASSESSED) == 1
