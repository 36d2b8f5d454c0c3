import numpy as np
import pytest

from benchmarks.calibration import TARGETS, errors, letter_is_upright
from marginscope.calibration.bench import TARGET, Bench
from marginscope.calibration.geometry import measure_geometry
from marginscope.calibration.modulator import invert_response
from marginscope.calibration.procedure import calibrate
from marginscope.calibration.record import commission
from marginscope.calibration.stripes import stripe_residue
from marginscope.errors import DeviceError
from marginscope.hardware.microscope import Halted, Microscope
from marginscope.hardware.rig import load_rig, simulated_rig
from marginscope.progress import no_progress
from marginscope.sectioning.demodulation import demodulate
from marginscope.sectioning.patterns import Pattern, even_phases
from marginscope.simulator.imperfections import draw_rig
from marginscope.simulator.scene import newest_scene


def test_a_full_size_rig_is_measured_within_every_target():
    with Microscope(simulated_rig(RigSeed=42, Seed=3, TimeScale=0, Specimen="fat")) as scope:
        measured = calibrate(scope)
        assert (scope.exposure_ms, scope.geometry.measured, scope.lut) == (20, False, None)
        assert scope.get_property("Scene", "Specimen") == "fat"
    found = errors(measured, draw_rig(42))
    limits = TARGETS | {"backlash, um": 1.5, "gain, %": 4, "read noise, %": 4, "dark, counts": 0.2}
    assert {name: found[name] for name, limit in limits.items() if abs(found[name]) > limit} == {}
    assert found["settling, ms"] > -1
    record = measured.record
    assert record.passed
    assert record.sensor.saturation_counts == 4095
    assert record.resolution_um == pytest.approx(4.4, rel=0.01)
    assert record.axial.recommended.slm_period_px == 12
    gains = np.array(record.flat_gains)
    assert gains[0, 0] / gains[16, 16] == pytest.approx(1 - draw_rig(42).vignetting, abs=0.01)


@pytest.mark.parametrize("seed", range(8, 16))
def test_all_eight_flips_and_turns_come_out_upright(write_rig, tmp_path, seed):
    rig = load_rig(write_rig(tmp_path, RigSeed=seed, StageErrorUm=0.2, pixel_size_um=1 + seed / 9))
    with Microscope(rig) as scope:
        bench = Bench(scope, no_progress)
        bench.mount(TARGET)
        scope.geometry = measure_geometry(bench).geometry()
        with scope.light():
            assert letter_is_upright(scope.snap(None), scope.geometry.pixel_size_um)
    truth = draw_rig(seed)
    assert scope.geometry.pixel_size_um == pytest.approx(truth.pixel_size_um, rel=0.002)
    assert scope.geometry.residual_deg == pytest.approx(truth.rotation_deg, abs=0.05)


def test_a_bead_phantom_serves_as_the_target():
    with Microscope(simulated_rig(RigSeed=6, TimeScale=0, Specimen="beads-10")) as scope:
        stage = measure_geometry(Bench(scope, no_progress))
    assert stage.pixel_size_um == pytest.approx(draw_rig(6).pixel_size_um, rel=0.002)


@pytest.mark.parametrize(
    "changes",
    [
        {"SlmBinary": 1, "phases": 5, "pattern": {"binary": True, "period_px": 10}},
        {"phases": 5, "Triggered": 0, "pattern": {"period_px": 15, "angle_deg": 90}},
        {"stage": {"manual": True, "manual_focus": True, "accuracy_um": 40}, "OperatorErrorUm": 3},
        {"ShiftZUm": 130, "Lamp": 0.1, "SettleMs": 24, "settle_ms": 40, "SaturationCounts": 3300},
    ],
    ids=["mirrors", "five phases", "by hand", "defocused, dim and slow"],
)
def test_other_kinds_of_rig(write_rig, tmp_path, changes):
    with Microscope(load_rig(write_rig(tmp_path, RigSeed=3, **changes))) as scope:
        record = calibrate(scope, []).record
    assert [check.complaint for check in record.checks if not check.passed] == []
    assert record.stage.pixel_size_um == pytest.approx(draw_rig(3).pixel_size_um, rel=0.01)
    assert record.sensor.saturation_counts == changes.get("SaturationCounts", 4095)
    assert ("assumed" in record.summary()["Section thickness"]) == ("stage" in changes)
    assert record.modulator.settle_ms > changes.get("SettleMs", draw_rig(3).settle_ms) - 1


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"Lamp": 0}, "Check the lamp"),
        ({"Fault": "blank-slm"}, "No pattern was seen"),
        ({"Fault": "frozen-slm@2"}, "No pattern was seen"),
    ],
)
def test_a_broken_rig_is_told_what_is_wrong(write_rig, tmp_path, changes, advice):
    rig = load_rig(write_rig(tmp_path, **changes))
    with Microscope(rig) as scope, pytest.raises(DeviceError, match=advice):
        calibrate(scope, [])
    assert not newest_scene().shutter_open


def test_a_halt_leaves_the_calibration_in_force_as_it_was():
    with Microscope(simulated_rig(TimeScale=0)) as scope:
        record = commission(scope)
        with pytest.raises(Halted):
            calibrate(scope, progress=lambda *_: scope.halt())
        assert (scope.geometry, scope.lut) == (record.stage.geometry(), record.modulator.lut)
        assert scope.exposure_ms == 20


def test_the_shipped_record_fits_the_shipped_rig():
    with Microscope(simulated_rig(TimeScale=0, Specimen="uniform")) as scope:
        record = commission(scope)
        with scope.light():
            section = demodulate(
                scope.acquire(), pattern=scope.pattern, sensor=scope.sensor
            ).section
        truth = newest_scene().rig
    assert record.stage.pixel_size_um == pytest.approx(truth.pixel_size_um, rel=0.002)
    assert record.stage.rotation_deg == pytest.approx(truth.rotation_deg, abs=0.05)
    assert stripe_residue(section, scope.pattern) < 0.01
    record.flat_field().correct(section)
    assert section[:50, :50].mean() == pytest.approx(section.mean(), rel=0.01)


def test_stripe_residue_is_peak_to_peak():
    rows, columns = np.indices((300, 400))
    section = 50 * (1 + 0.015 * np.cos(3 * 2 * np.pi * (rows / 400 + columns / 21) + 1))
    pattern = Pattern((1 / 400, 1 / 21), even_phases(3))
    assert stripe_residue(section, pattern) == pytest.approx(0.03, rel=0.02)


@pytest.mark.parametrize(
    "response",
    [lambda g: g**2.2, lambda g: 1 - g**1.5, lambda g: np.sin(2.0 * g) ** 2],
    ids=["gamma", "backwards", "peaks early"],
)
def test_the_look_up_table_makes_light_linear(response):
    greys = np.linspace(0, 255, 25).round().astype(int)
    lut = np.array(invert_response(greys, response(greys / 255)))
    assert response(lut / 255) == pytest.approx(np.linspace(0, 1, 256), abs=0.008)
