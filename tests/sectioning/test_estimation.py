import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginscope.errors import InputError
from marginscope.sectioning.demodulation import demodulate
from marginscope.sectioning.estimation import estimate_pattern, pattern_contrast, realigned
from marginscope.sectioning.patterns import Pattern, even_phases, sinusoid
from marginscope.sectioning.sensor import Sensor
from marginscope.sectioning.staining import virtual_he


@given(st.integers(3, 5), st.floats(6, 45), st.floats(-180, 180), st.integers(0, 99))
def test_the_pattern_is_recovered(bench, count, period_px, angle_deg, seed):
    rng = np.random.default_rng(seed)
    phases_deg = np.arange(count) * 360 / count + rng.uniform(-8, 8, count) + rng.uniform(0, 90)
    gains = rng.uniform(0.96, 1.04, count)
    frames = bench.expose(np.ones((256, 320)), 0.6, period_px, angle_deg, phases_deg, gains)
    found = estimate_pattern(frames, sensor=Sensor(100))
    assert found.period_px == pytest.approx(period_px, rel=1e-3)
    assert (found.angle_deg - angle_deg + 180) % 360 == pytest.approx(180, abs=0.05)
    np.testing.assert_allclose(np.degrees(found.phases_rad), phases_deg, atol=0.5)
    assert found.modulation == pytest.approx(0.6, rel=0.01)


def test_the_sense_follows_the_pattern_expected(bench):
    frames = bench.expose(bench.nuclei(), phases_deg=(0, -125, -238))
    found = estimate_pattern(frames, Pattern((0, 0.047), even_phases(3)))
    assert found.wave_rc_per_px[1] == pytest.approx(1 / 21, rel=1e-3)
    np.testing.assert_allclose(np.degrees(found.phases_rad), (0, -125, -238), atol=1)


@pytest.mark.parametrize(
    "fault", [{"modulation": 0}, {"phases_deg": (0, 0, 0)}, {"phases_deg": (0, 0, 120)}]
)
def test_stripes_that_are_absent_or_do_not_step_give_no_pattern(bench, fault):
    assert estimate_pattern(bench.expose(bench.nuclei(), gains=(1, 1.02, 0.99), **fault)) is None


@pytest.mark.parametrize("drift_deg", [-170, -50, 8, 95])
def test_a_drifted_pattern_is_moved_and_keeps_its_steps(bench, drift_deg):
    steps_deg = np.array([10, 134, 247])
    calibrated = Pattern((0, 1 / 21), tuple(np.radians(steps_deg)), 0.5)
    moved = realigned(calibrated, bench.expose(bench.nuclei(), phases_deg=steps_deg + drift_deg))
    np.testing.assert_allclose(np.degrees(moved.phases_rad), steps_deg + drift_deg, atol=2)
    np.testing.assert_allclose(np.diff(moved.phases_rad), np.diff(calibrated.phases_rad))
    assert (moved.wave_rc_per_px, moved.modulation) == ((0, 1 / 21), 0.5)


@pytest.mark.parametrize(
    "fault",
    [
        {"modulation": 0},
        {"period_px": 30},
        {"gains": (1, 0, 1)},
        {"phases_deg": (60,)},
        {"phases_deg": (60, 60, 180)},
        {"phases_deg": (60, 300, 180)},
    ],
)
def test_unsound_frames_do_not_move_the_pattern(bench, fault):
    calibrated = Pattern((0, 1 / 21), even_phases(3))
    frames = bench.expose(bench.nuclei(), **{"phases_deg": (60, 180, 300)} | fault)
    assert realigned(calibrated, frames) is calibrated


@pytest.mark.parametrize("angle_deg", [0, 30, 90, 115])
def test_contrast_is_the_modulation_even_if_the_period_is_a_little_off(bench, angle_deg):
    wave = tuple(np.sin(np.radians([angle_deg, angle_deg + 90])) / 21.2)
    for modulation in (0, 0.1, 0.7):
        frame = bench.expose(np.ones((600, 500)), modulation, angle_deg=angle_deg)[1]
        contrast = pattern_contrast(frame, Pattern(wave, even_phases(3)), dark_counts=100)
        assert contrast == pytest.approx(modulation, abs=0.02)


def test_a_look_up_table_removes_the_stripes_of_a_modulator_with_gamma(bench):
    def stripes(lut):
        greys = np.array([sinusoid((64, 420), 21, phase, lut=lut) for phase in even_phases(3)])
        section = demodulate(3000 * (greys / 255) ** 2.2 + 100).section
        return bench.stripes(section, np.full(section.shape, section.mean()))

    assert stripes(255 * np.linspace(0, 1, 256) ** (1 / 2.2)) < 0.01
    assert stripes(None) > 0.4


def test_sinusoids_by_hand():
    assert sinusoid((1, 6), 6, 0).tolist() == [[255, 191, 64, 0, 64, 191]]
    assert sinusoid((6, 1), 6, np.pi / 3, 90).T.tolist() == [[191, 64, 0, 64, 191, 255]]
    mirrors = [sinusoid((2, 120), 12, phase, binary=True) for phase in even_phases(3)]
    assert mirrors[0][0, :12].tolist() == [255] * 3 + [0] * 6 + [255] * 3
    for step in (1, 2):
        np.testing.assert_array_equal(mirrors[step], np.roll(mirrors[0], -4 * step, axis=1))
    with pytest.raises(InputError, match="256"):
        sinusoid((4, 4), 12, 0, lut=[0, 255])


def test_virtual_he_follows_the_published_formula():
    haematoxylin, eosin = np.random.default_rng(0).uniform(-0.2, 1.2, (2, 30, 40))
    expected = np.ones(3)
    for dose, beta in ((haematoxylin, (0.86, 1, 0.3)), (eosin, (0.05, 1, 0.544))):
        expected = expected * 1.0894 * (np.exp(-2.5 * dose.clip(0, 1)[..., None] * beta) - 0.0821)
    picture = virtual_he(700 * haematoxylin, 1500 * eosin, 700, 1500)
    assert picture.dtype == np.uint8
    np.testing.assert_allclose(picture, 255 * expected, atol=3)
