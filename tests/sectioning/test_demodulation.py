import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import marginscope
from marginscope.errors import InputError
from marginscope.scoring.mser import mser
from marginscope.sectioning.demodulation import as_section, demodulate
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sensor import Sensor

FAULTS = {"phases_deg": (0, 127, 234), "gains": (1, 1.04, 0.965)}


def square_law(frames):
    a, b, c = np.asarray(frames, float)
    return np.sqrt(2) / 3 * np.sqrt((a - b) ** 2 + (a - c) ** 2 + (b - c) ** 2)


@given(
    st.integers(1, 40), st.integers(1, 70), st.sampled_from(["u1", "u2", ">u2", "i4", "f4", "f8"])
)
def test_plain_is_the_square_law_and_no_shape_defeats_the_default(height, width, dtype):
    frames = np.random.default_rng(width).integers(0, 255, (3, height, width)).astype(dtype)
    result = demodulate(frames, method="plain")
    np.testing.assert_allclose(result.section, square_law(frames), atol=1e-3)
    np.testing.assert_allclose(result.widefield, frames.mean(axis=0), atol=1e-3)
    default = marginscope.demodulate(frames)
    assert default.section.dtype == default.widefield.dtype == np.float32
    assert np.all((default.section >= 0) & (default.section < 500))


@given(st.integers(3, 7), st.floats(4, 60), st.floats(0, 180), st.sampled_from([1e-6, 1, 1e6]))
def test_faultless_frames_give_the_true_amplitude(bench, count, period_px, angle_deg, unit):
    specimen = np.random.default_rng(count).uniform(0.2, 1, (96, 128))
    phases_deg = 30 + np.arange(count) * 360 / count
    frames = bench.expose(specimen, 0.3, period_px, angle_deg, phases_deg, haze=500, seed=None)
    np.testing.assert_allclose(demodulate(frames * unit).section, 600 * specimen * unit, rtol=2e-3)


@pytest.mark.parametrize("textured", [False, True])
@pytest.mark.parametrize("modulation", [0.1, 0.8])
@pytest.mark.parametrize(("period_px", "angle_deg"), [(21, 0), (21, 90), (7.3, 35), (44, 120)])
def test_flicker_and_uneven_steps_leave_a_twentieth_of_the_stripes(
    bench, textured, modulation, period_px, angle_deg
):
    specimen = bench.nuclei((400, 400)) if textured else np.ones((400, 400))
    frames = bench.expose(specimen, modulation, period_px, angle_deg, counts=5000, **FAULTS)
    truth = 5000 * modulation * specimen
    plain, corrected = (demodulate(frames, method=name).section for name in ("plain", "corrected"))
    before, after = (bench.stripes(s, truth, period_px, angle_deg) for s in (plain, corrected))
    assert after < before / 20
    assert corrected.mean() == pytest.approx(truth.mean(), rel=0.01)


def test_bleaching_over_five_uneven_phases_is_removed(bench):
    specimen, gains = bench.nuclei(), 0.97 ** np.arange(5)
    frames = bench.expose(specimen, 0.2, 17, 20, (0, 79, 138, 222, 283), gains, seed=None)
    np.testing.assert_allclose(demodulate(frames).section, 400 * gains.mean() * specimen, rtol=5e-3)


def test_sound_noisy_frames_get_no_stripes_even_on_a_striped_specimen(bench):
    specimen = bench.nuclei((400, 400)) * (1 + 0.8 * np.cos(np.arange(400) * 2 * np.pi / 33))
    result = demodulate(bench.expose(specimen, haze=1000))
    assert result.pattern.period_px == pytest.approx(21, abs=0.1)
    assert bench.stripes(result.section, 1000 * specimen) < 0.005


def test_a_speck_of_tissue_is_corrected_too(bench):
    specimen = np.zeros((1040, 1376))
    specimen[500:525, 300:400] = 1
    section = demodulate(bench.expose(specimen, counts=5000, **FAULTS)).section
    profile = section[500:525, 303:397].mean(axis=0)
    np.testing.assert_allclose(profile, 2500, rtol=0.025)


def test_square_waves_are_not_made_worse(bench):
    def square(phase):
        return np.cos(phase) - np.cos(3 * phase) / 4 + np.cos(5 * phase) / 10

    frames = bench.expose(np.ones((256, 320)), 0.8, wave=square, **FAULTS)
    plain, corrected = (demodulate(frames, method=name).section for name in ("plain", "corrected"))
    assert corrected.std() < plain.std()
    assert corrected.mean() == pytest.approx(1600, rel=0.02)


def test_calibrated_phases_serve_where_the_frames_show_no_stripes():
    phases = np.radians([0, 100, 215])
    frames = np.full((3, 40, 40), 500) + 80 * np.cos(phases + 1)[:, None, None]
    result = demodulate(frames, pattern=Pattern((0, 1 / 21), tuple(phases)))
    np.testing.assert_allclose(result.section, 80, rtol=1e-4)


@pytest.mark.parametrize("scattered", [False, True])
def test_frames_without_a_spatial_carrier_keep_the_plain_answer(scattered):
    rng = np.random.default_rng(0)
    amplitude = rng.uniform(10, 200, (128, 128))
    phase = rng.uniform(0, 7, amplitude.shape) if scattered else 0.4
    frames = [500 + amplitude * np.cos(phase + step * 2 * np.pi / 3) for step in range(3)]
    result = demodulate(frames)
    assert result.pattern is None
    np.testing.assert_allclose(result.section, amplitude, rtol=1e-3)


@pytest.mark.parametrize("count", [3, 4, 5])
def test_identical_frames_give_zero(bench, count):
    assert not demodulate([bench.expose(bench.nuclei())[0]] * count).section.any()


@pytest.mark.parametrize("sensor", [Sensor(), Sensor(100, 65535, 1, 0)])
def test_the_noise_floor_goes_without_leaving_speckle(bench, sensor):
    noise = np.sqrt(2 / 3 * 2000)
    specimen = np.repeat([0, 2 * noise / 1000], 200) * np.ones((300, 1))
    frames = bench.expose(specimen, haze=2000 - 2000 * specimen)
    plain, section = (
        demodulate(frames, method=m, sensor=sensor).section for m in ("plain", "corrected")
    )
    assert section[:, :190].mean() < 0.45 * plain[:, :190].mean()
    assert section[:, 210:].mean() == pytest.approx(2 * noise, rel=0.04)
    assert plain[:, 210:].mean() > 1.12 * 2 * noise
    found = [mser((s[:, :190] * 20 / noise).astype(np.uint8)).max() for s in (section, plain)]
    assert found[0] < found[1]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (np.zeros((2, 8, 8)), "3 or more"),
        (np.zeros((8, 8)), "stacked"),
        (np.zeros((3, 0, 8)), "stacked"),
        (np.zeros((3, 8, 8), complex), "real"),
        ([np.zeros((8, 8)), np.zeros((8, 9)), np.zeros((8, 8))], "differ in shape"),
    ],
)
def test_bad_frames_are_refused_with_the_cause(frames, cause):
    with pytest.raises(InputError, match=cause):
        demodulate(frames)


@pytest.mark.parametrize("method", ["plain", "corrected"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_one_bad_pixel_is_refused(bench, method, value):
    frames = bench.expose(bench.nuclei(), seed=None)
    frames[1, 1, 1] = value
    with pytest.raises(InputError, match="NaN"):
        demodulate(frames, method=method)
    with pytest.raises(InputError, match="NaN"):
        as_section(frames[1])


def ripple_at_peak(section, wave):
    taper = np.outer(*map(np.hanning, section.shape))
    spectrum = np.abs(np.fft.fft2(section * taper))
    peaks = (np.rint(np.multiply(wave, section.shape) * times).astype(int) for times in (1, 2))
    return sum(np.roll(spectrum, 2 - at, (0, 1))[:5, :5].max() for at in peaks) / spectrum[0, 0]


@pytest.mark.parametrize(
    ("folder", "chosen", "period_px", "angle_deg", "most"),
    [
        ("sim_3phase", slice(0, 3), 2.07, 85, 1.02),
        ("sim_3phase", slice(3, 6), 2.10, -36, 1.02),
        ("sim_5phase/HE", slice(0, 5), 16.3, 14, 1.02),
        ("sim_5phase/LE", slice(5, 10), 16.3, -46, 1.02),
        ("sim_5phase/HE", slice(5, 10, 2), 16.3, -46, 0.8),
    ],
)
def test_real_frames_are_no_worse_than_plain(data, folder, chosen, period_px, angle_deg, most):
    frames = [tifffile.imread(path) for path in sorted((data / folder).glob("*.tif"))[chosen]]
    result = demodulate(frames)
    assert result.pattern.period_px == pytest.approx(period_px, rel=0.02)
    wave = np.sin(np.radians([angle_deg, angle_deg + 90])) / period_px
    plain = demodulate(frames, method="plain").section
    assert ripple_at_peak(result.section, wave) < most * ripple_at_peak(plain, wave)


def test_memory_is_used_again_only_when_no_view_of_it_is_left(bench):
    first, second = (bench.expose(bench.nuclei(seed=seed)) for seed in (0, 1))
    corner = demodulate(first).widefield[10:50].T[::2]
    kept = corner.copy()
    results = [demodulate(second) for _ in range(5)]
    np.testing.assert_array_equal(corner, kept)
    assert len({result.section.ctypes.data for result in results}) == 5
    address = results.pop().section.ctypes.data
    assert demodulate(first).section.ctypes.data == address
