import pytest

from marginscope.hardware.autofocus import find_focus
from marginscope.hardware.microscope import Microscope
from marginscope.sectioning.patterns import Pattern, even_phases
from marginscope.simulator.scene import newest_scene

PATTERN = Pattern((0, 1 / 21), even_phases(3))


@pytest.mark.parametrize("specimen", ["tumour", "muscle", "fat", "uniform"])
@pytest.mark.parametrize("pattern", [PATTERN, None], ids=["calibrated", "uncalibrated"])
def test_the_surface_is_found_from_any_side_lobe(small_rig, specimen, pattern):
    with Microscope(small_rig(Specimen=specimen, Edge=0, ReliefUm=0, ShiftZUm=37)) as scope:
        scope.pattern = pattern
        for guess_um in range(-300, 380, 52):
            assert find_focus(scope, guess_um, 400) == pytest.approx(37, abs=5)
        assert not newest_scene().shutter_open


def test_a_good_guess_takes_five_frames(small_rig):
    with Microscope(small_rig()) as scope:
        scope.pattern = PATTERN
        assert find_focus(scope, 15, 300) == pytest.approx(0, abs=2)
        assert newest_scene().frames == 5


@pytest.mark.parametrize(
    "scene", [{"Specimen": "glass"}, {"Lamp": 0}, {"Fault": "blank-slm"}, {"ShiftZUm": 700}]
)
@pytest.mark.parametrize("exposure_ms", [2, 20])
def test_nothing_to_focus_on(small_rig, scene, exposure_ms):
    with Microscope(small_rig(exposure_ms=exposure_ms, **scene)) as scope:
        scope.pattern = PATTERN
        assert [find_focus(scope, z_um, 300) for z_um in range(0, 100, 10)] == [None] * 10


@pytest.mark.parametrize(("surface_um", "found_um"), [(30, 30), (49, 49), (150, None)])
def test_the_search_keeps_within_the_limits(small_rig, surface_um, found_um):
    with Microscope(small_rig(ShiftZUm=surface_um, limits={"z_um": (-200, 50)})) as scope:
        scope.pattern = PATTERN
        assert find_focus(scope, 0, 500) == pytest.approx(found_um, abs=8)
