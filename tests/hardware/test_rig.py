import pytest

from marginscope.errors import InputError
from marginscope.files.shipped import shipped
from marginscope.hardware.rig import UNFILLED, load_rig, simulated_rig

RIG = """
config = 'configs\\bench.cfg'  # 1.5 µm
pixel_size_um = 1.5
exposure_ms = 20
[limits]
x_um = [1000, -1000]
y_um = [-1000, 1000]
[pattern]
period_px = 12
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "bench.toml").write_bytes(text.encode(encoding))
    return load_rig(tmp_path / "bench.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_rig_file_as_people_save_it(tmp_path, encoding):
    rig = read(tmp_path, RIG.replace("\n", "\r\n"), encoding)
    assert (rig.name, rig.limits.x_um, rig.phases) == ("bench", (-1000, 1000), 3)
    assert rig.config == tmp_path.resolve() / "configs" / "bench.cfg"


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("exposure_ms", "exposure", "is it exposure_ms?"),
        ("period_px = 12", "period_px = 12\nphases = 5", "above the first [table]"),
        ("exposure_ms = 20", "exposure_ms = 20\nmanual = true", "under [stage]"),
        ("= 1.5", "= 1,5", "decimals with a point"),
        ("= 1.5", f'= "{UNFILLED}"', f'Replace "{UNFILLED}" in pixel_size_um'),
        ("= 1.5", "= nan", "pixel_size_um"),
        ("= 20", "= true", "exposure_ms"),
        ("= 20", "= -20", "exposure_ms: Input should be greater than 0"),
        ("[1000, -1000]", "[5, 5]", "two ends of the travel"),
        ("period_px = 12", "", "pattern.period_px"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, advice):
    with pytest.raises(InputError) as caught:
        read(tmp_path, RIG.replace(old, new))
    assert advice in str(caught.value)


def test_a_cfg_given_as_the_rig_file_points_to_rig_init():
    with pytest.raises(InputError, match="rig init"):
        load_rig(shipped("hardware_configs") / "simulated.cfg")


@pytest.mark.parametrize("name", ["generic_slm", "dmd", "monitor_slm"])
def test_a_template_lacks_only_what_it_marks(tmp_path, name):
    template = shipped("hardware_configs") / f"{name}.toml"
    with pytest.raises(InputError, match=UNFILLED):
        load_rig(template)
    text = template.read_text(encoding="utf-8").replace(f'size_um = "{UNFILLED}"', "size_um = 2")
    rig = read(tmp_path, text.replace(f'_um = "{UNFILLED}"', "_um = [0, 9]").replace(UNFILLED, "a"))
    assert rig.pattern.binary == (name == "dmd")
    assert (rig.devices.slm_screen is not None) == (name == "monitor_slm")


def test_only_the_reference_rig_has_the_reference_calibration():
    assert simulated_rig(Specimen="fat").calibration.is_file()
    assert simulated_rig(RigSeed=77).calibration is None
