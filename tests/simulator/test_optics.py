import numpy as np
import pytest
from scipy import ndimage, optimize, special

from marginscope.simulator.illumination import axial_response
from marginscope.simulator.imperfections import RigTruth, draw_rig
from marginscope.simulator.optics import render_frames, render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window

WINDOW = Window((0.0, 0.0), (256, 336))
UNIFORM = make_specimen("uniform")
FLAT = RigTruth(vignetting=0)


def fundamental(frames, period_px=21):
    return (frames * np.exp(-2j * np.pi * np.arange(frames.shape[-1]) / period_px)).mean((-2, -1))


@pytest.mark.parametrize("frequency_per_um", [0.01, 0.0317, 0.1])
def test_axial_response_is_stokseths(frequency_per_um):
    z = np.linspace(1, 300, 100)
    nu = frequency_per_um * 0.52 / 0.1
    x = 8 * np.pi * z * np.sin(np.arcsin(0.1) / 2) ** 2 / 0.52 * nu * (2 - nu)
    expected = np.abs(2 * special.j1(x) / x)
    np.testing.assert_allclose(axial_response(z, frequency_per_um), expected, atol=0.004)


@pytest.mark.parametrize(("period_px", "width_um"), [(21, 121), (42, 231.5)])
def test_section_thickness_measured_from_frames(period_px, width_um):
    def modulation(z_um):
        frames = render_frames(UNIFORM, WINDOW, z_um=z_um, period_px=period_px, rig=FLAT, seed=None)
        return abs(fundamental(frames[0], period_px))

    half_um = optimize.brentq(lambda z: modulation(z) - modulation(0) / 2, 0, width_um * 0.8)
    assert 2 * half_um == pytest.approx(width_um, rel=0.01)


def test_noise_follows_photon_statistics():
    rig = RigTruth(vignetting=0, counts_per_electron=0.2, read_noise_counts=3)
    means, variances = [], []
    for exposure_ms in (0, 2, 6, 14):
        a, b = render_frames(UNIFORM, WINDOW, phases_rad=(0, 0), exposure_ms=exposure_ms, rig=rig)
        noise = (1.0 * a - b) / np.sqrt(2)
        means.append(a.mean() - 100)
        variances.append(noise.var())
        for axis in (0, 1):
            assert abs((noise * np.roll(noise, 1, axis)).mean() / noise.var()) < 0.02
    assert means[0] == pytest.approx(0, abs=0.05)
    np.testing.assert_allclose(variances, 0.2 * np.array(means) + 9 + 1 / 12, rtol=0.03)


def test_vignetting_and_saturation():
    frames = render_frames(UNIFORM, WINDOW, rig=RigTruth(vignetting=0.3), seed=None).mean(0) - 100
    assert frames[0, 0] / frames[128, 168] == pytest.approx(0.7, abs=0.01)
    assert render_frames(UNIFORM, WINDOW, exposure_ms=500).max() == 4095


@pytest.mark.parametrize("angle_deg", [0, 1.3])
def test_a_clean_rig_makes_no_stripes(plain_section, angle_deg):
    rig = RigTruth(vignetting=0, pattern_angle_deg=angle_deg, saturation_counts=65535)
    section = plain_section(render_frames(UNIFORM, WINDOW, rig=rig, exposure_ms=400, seed=None))
    assert np.ptp(section) / section.mean() < 0.005


def test_gamma_and_flicker_make_stripes_as_calculated(plain_section):
    def stripes(**arguments):
        section = plain_section(render_frames(UNIFORM, WINDOW, seed=None, **arguments))
        return np.ptp(section) / section.mean()

    phases = np.linspace(0, 2 * np.pi, 400) + 2 * np.pi / 3 * np.arange(3)[:, None]
    ideal = plain_section((0.5 + 0.5 * np.cos(phases)) ** 2.2)
    # The lens passes the second harmonic at 0.79 and the fundamental at 0.895.
    expected = np.ptp(ideal) / ideal.mean() * 0.79 / 0.895
    assert stripes(rig=RigTruth(vignetting=0, slm_gamma=2.2)) == pytest.approx(expected, rel=0.05)
    assert stripes(rig=FLAT, gains=(1.05, 1, 1)) > 0.05


def test_phase_errors_are_as_stated():
    asked = np.arange(6) * np.pi / 3
    rig = RigTruth(vignetting=0, phase_error_deg=5, phase_error_offset_deg=40)
    true, ideal = (
        fundamental(render_frames(UNIFORM, WINDOW, phases_rad=tuple(asked), rig=r, seed=None))
        for r in (rig, FLAT)
    )
    np.testing.assert_allclose(np.angle(ideal[1:] / ideal[:-1], deg=True), 60, atol=0.1)
    expected = 5 * np.sin(asked + np.radians(40))
    np.testing.assert_allclose(np.angle(true / ideal, deg=True), expected, atol=0.15)


def test_sectioning_beats_widefield_for_nuclear_contrast(plain_section):
    specimen = make_specimen("tumour", 1)
    frames = render_frames(specimen, WINDOW) - 100.0

    def contrast(image):
        nuclei = ndimage.map_coordinates(image, specimen.centres_rc_px(WINDOW).T, order=0)
        return np.median(nuclei) / np.percentile(image, 25) - 1

    assert contrast(plain_section(frames)) > 3 * contrast(frames.mean(0)) > 0


def test_defocus_blurs_detail_and_keeps_the_light():
    specimen = make_specimen("tumour", 1)
    sharp, soft, lost = (
        render_frames(specimen, WINDOW, z_um=z, seed=None).mean(0) for z in (0, 60, 400)
    )
    detail = [(image - ndimage.gaussian_filter(image, 4)).std() for image in (sharp, soft, lost)]
    assert detail[0] > 1.5 * detail[1] > 10 * detail[2]
    assert lost.mean() == pytest.approx(sharp.mean(), rel=0.01)


def test_the_cheap_section_matches_demodulated_frames(plain_section):
    specimen = make_specimen("muscle", 2, stain=0.5)
    frames, clean = (render_frames(specimen, WINDOW, rig=FLAT, seed=seed) for seed in (0, None))
    (section, widefield), (exact, _) = (render_section(specimen, WINDOW, seed=s) for s in (0, None))
    np.testing.assert_allclose(exact, plain_section(clean), rtol=0.005, atol=1)
    assert widefield.mean() == pytest.approx(frames.mean(), rel=0.003)
    noise = (plain_section(frames) - plain_section(clean)).std()
    assert (section - exact).std() == pytest.approx(noise, rel=0.05)


def test_a_bubble_keeps_the_light_but_loses_the_pattern():
    clear, spoilt = (make_specimen("muscle", 5, (6, 6), bubbles=count) for count in (0, 1))
    window = Window((spoilt.bubbles[0].x_um, spoilt.bubbles[0].y_um), (101, 101))
    before, after = (render_section(specimen, window, seed=None) for specimen in (clear, spoilt))
    assert after[0].mean() < 0.05 * before[0].mean()
    assert after[1].mean() == pytest.approx(before[1].mean(), rel=0.02)


def test_eight_seeds_give_the_eight_flips_and_turns():
    assert draw_rig(0) == RigTruth()
    assert len({(draw_rig(n).quarter_turns, draw_rig(n).mirrored) for n in range(5, 13)}) == 8
