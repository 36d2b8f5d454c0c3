import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginscope.errors import InputError
from marginscope.mosaic import registration
from marginscope.mosaic.registration import Registrar, measure_shift
from marginscope.sectioning.demodulation import demodulate
from marginscope.simulator.optics import render_frames
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window
from tests.mosaic.scenes import Scan, cut, make_scan, read_brain, snake, texture

FLAWS = {"stripes": 0.04, "pixel_noise": 0.02, "offset": 100}


def origins(placement):
    return np.array(list(placement.origins_rc_px.values()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["nuclei", "sparse", "fine"])
def test_small_flawed_tiles_land_within_a_quarter_pixel(kind, seed):
    scan = make_scan(kind, seed=seed, **FLAWS)
    placement = scan.register().solve()
    assert all(placement.registered.values())
    assert scan.worst_error_px(placement) < 0.25


@pytest.mark.parametrize("kind", ["nuclei", "soft", "muscle"])
def test_full_size_tiles_land_within_a_tenth_of_a_pixel(kind):
    scan = make_scan(kind, (2, 2), (1040, 1376), jitter_px=15, **FLAWS)
    assert scan.worst_error_px(scan.register().solve()) < 0.1


def test_a_manual_stage_may_be_hundreds_of_microns_out():
    scan = make_scan("muscle", (2, 2), (700, 900), overlap=0.3, jitter_px=80, **FLAWS)
    assert scan.worst_error_px(scan.register(200).solve()) < 0.1


def test_a_turned_camera_adds_up_beyond_the_bound_and_the_mean_stays_put():
    scan = make_scan(grid=(2, 12), jitter_px=1, turn_deg=1)
    registrar = Registrar(8, scan.tiles.__getitem__)
    live = [registrar.add(key, tile, scan.nominal[key]) for key, tile in enumerate(scan.tiles)]
    placement = registrar.solve()
    assert np.abs(origins(placement) - scan.nominal).max() > 16
    assert scan.worst_error_px(placement) < 0.25
    assert origins(placement).mean(axis=0) == pytest.approx(scan.nominal.mean(axis=0))
    assert np.ptp(live - scan.truth, axis=0).max() < 0.5


def test_a_match_beyond_the_bound_is_not_taken():
    scan = make_scan(grid=(1, 2), jitter_px=0, overlap=0.2)
    scan.nominal[1] += (7, 0)
    assert not any(scan.register(4).solve().registered.values())
    assert all(scan.register(7).solve().registered.values())


@pytest.mark.parametrize("overlap", [0.1, 0.95])
def test_the_cameras_own_patterns_register_nothing(overlap):
    scan = make_scan("glass", (2, 2), overlap=overlap, stripes=0.15, pixel_noise=0.05)
    placement = scan.register().solve()
    assert not any(placement.registered.values())
    np.testing.assert_array_equal(origins(placement), scan.nominal)


@pytest.mark.parametrize("periods", [(9, 14), (11, np.inf), (np.inf, 23)])
def test_a_perfectly_regular_texture_registers_nothing(periods):
    r, c = np.ogrid[:300, :500]
    scene = 300 + 90 * np.cos(2 * np.pi * (r + c / 5) / periods[0])
    scene = scene + 90 * np.cos(2 * np.pi * c / periods[1])
    a, b = np.random.default_rng(0).poisson([scene[:256, :256], scene[3:259, 205:461]])
    assert measure_shift(a, b, (0, 200), 30) is None


@pytest.mark.parametrize("value", [0, 4095, np.nan])
def test_a_blank_tile_keeps_its_stage_position(value):
    scan = make_scan()
    scan.tiles[4][:] = value
    placement = scan.register().solve()
    assert [key for key, done in placement.registered.items() if not done] == [4]
    assert placement.origins_rc_px[4] == tuple(scan.nominal[4])


@given(st.permutations(range(9)))
def test_order_of_arrival_changes_nothing(order):
    scan = make_scan("fine", shape=(64, 80), overlap=0.7, jitter_px=2)
    assert scan.register(6, order).solve() == scan.register(6).solve()


def test_threads_and_reloading_change_nothing(monkeypatch):
    scan = make_scan(grid=(4, 4))
    alone = scan.register().solve()
    monkeypatch.setattr(registration, "_OPEN_BYTES", 1)
    monkeypatch.setattr(registration, "_ENCLOSED_BYTES", 1)
    registrar = Registrar(33, scan.tiles.__getitem__)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(registrar.add, range(16), scan.tiles, scan.nominal))
    assert registrar.solve() == alone


def test_a_retake_replaces_the_tile_and_the_caller_may_reuse_its_image():
    scan = make_scan()
    registrar = Registrar(33, scan.tiles.__getitem__)
    for key, tile in enumerate(scan.tiles):
        image = (scan.tiles[0] if key == 4 else tile).copy()
        registrar.add(key, image, scan.nominal[key] + 9 * (key == 4))
        image[:] = 0
    registrar.add(4, scan.tiles[4], scan.nominal[4])
    assert registrar.solve() == scan.register().solve()


def test_a_long_snake_needs_one_row_of_memory_and_little_reloading(monkeypatch):
    scan = make_scan("fine", (12, 12), (128, 128), overlap=0.2, jitter_px=2)
    scan.register(order=[0, 1])
    tile_bytes = scan.tiles[0].nbytes
    monkeypatch.setattr(registration, "_OPEN_BYTES", 18 * tile_bytes)
    monkeypatch.setattr(registration, "_ENCLOSED_BYTES", 2 * tile_bytes)
    loads = []
    registrar = Registrar(6, lambda key: loads.append(key) or scan.tiles[key])
    tracemalloc.start()
    for key, tile in enumerate(scan.tiles):
        registrar.add(key, tile, scan.nominal[key])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert scan.worst_error_px(registrar.solve()) < 0.25
    assert len(loads) < 12
    assert held < 45 * tile_bytes


def test_scattered_tiles_of_several_sizes():
    scene = texture("nuclei", (1500, 1800), np.random.default_rng(1))
    truth = np.array([(20.3, 30.6), (90.8, 1200.1), (1040.5, 610.2), (1100.4, 380.9), (20.9, 31.7)])
    shapes = [(1100, 1250), (300, 400), (256, 256), (280, 300), (200, 200)]
    scan = Scan([cut(scene, *at) for at in zip(truth, shapes, strict=True)], truth.round(-1), truth)
    assert scan.worst_error_px(scan.register().solve()) < 0.1


def test_repeated_pictures_of_one_place_are_aligned():
    scan = make_scan(grid=(1, 14), shape=(96, 96), overlap=1)
    assert scan.worst_error_px(scan.register().solve()) < 0.1


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    pitch=st.floats(0.3, 1.5),
    count=st.integers(0, 4),
    bound=st.sampled_from([0, 2.5, 1e9]),
)
def test_unrelated_tiles_of_any_size_stay_where_they_are(shape, pitch, count, bound):
    nominal = snake((2, 2), np.array(shape) * pitch)[:count]
    tiles = np.random.default_rng(0).integers(0, 4096, (count, *shape), np.uint16)
    registrar = Scan(list(tiles), nominal, nominal).register(bound)
    np.testing.assert_array_equal(origins(registrar.solve()).reshape(-1, 2), nominal)
    assert registrar.flat_field() is None


@pytest.mark.parametrize(("shape", "at"), [((8, 8), (np.nan, 0)), ((8, 8, 3), (0, 0))])
def test_impossible_tiles_are_refused(shape, at):
    with pytest.raises(InputError):
        Registrar(10, None).add(0, np.ones(shape), at)


@given(st.tuples(st.floats(-45, 45), st.floats(-45, 45)))
def test_measure_shift_says_where_b_lies_in_a(shift):
    rng = np.random.default_rng(2)
    scene = 200 * texture("nuclei", (400, 400), rng).clip(0)
    a, b = (cut(scene, np.add(at, 70), (200, 260)) for at in ((0, 0), shift))
    a, b = rng.poisson(np.clip([a, b], 0, None)).astype(np.uint16)
    assert measure_shift(a, b, (0, 0), 50) == pytest.approx(shift, abs=0.05)


@pytest.mark.parametrize("bound", [12, 19.4, 100])
def test_the_brain_scan_agrees_with_fiji(data, bound):
    scan, on_tissue = read_brain(data)
    assert scan.worst_error_px(scan.register(bound).solve(), on_tissue) < 1


def test_distant_parts_of_the_brain_do_not_match(data):
    tiles = read_brain(data)[0].tiles
    for a, b in zip(tiles, tiles[8:] + tiles[:8], strict=True):
        assert measure_shift(a, b, (0, 460), 33) is None
        assert measure_shift(a, b, (460, 0), 33) is None


@pytest.mark.parametrize("kind", ["muscle", "fat", "tumour"])
def test_sections_of_simulated_tissue_register(kind):
    specimen = make_specimen(kind, seed=1, size_mm=(2, 2), edge=False)
    nominal = snake((2, 2), 230)
    truth = nominal + np.random.default_rng(0).uniform(-4, 4, nominal.shape)
    windows = [Window((x_um, y_um), (256, 256)) for y_um, x_um in 1.5 * truth]
    tiles = [demodulate(render_frames(specimen, w, seed=i)).section for i, w in enumerate(windows)]
    scan = Scan(tiles, nominal, truth)
    assert scan.worst_error_px(scan.register().solve()) < 0.25
