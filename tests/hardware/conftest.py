import pytest

from marginscope.files.shipped import shipped
from marginscope.hardware.rig import load_rig, simulated_rig


@pytest.fixture
def small_rig():
    """A perfect simulated rig with a small sensor and no waiting. Lower-case keys go to the rig."""

    def make(**changes):
        scene = {key: value for key, value in changes.items() if key[0].isupper()}
        defaults = {"RigSeed": 0, "SensorWidth": 256, "SensorHeight": 192, "TimeScale": 0}
        rig = simulated_rig(**{"Specimen": "uniform"} | defaults | scene)
        fields = rig.model_dump()
        for key in changes.keys() - scene.keys():
            merge = isinstance(fields[key], dict)
            fields[key] = fields[key] | changes[key] if merge else changes[key]
        return type(rig)(**fields)

    return make


@pytest.fixture
def demo_rig():
    pytest.importorskip("mm_test_adapters")
    return load_rig(shipped("hardware_configs") / "demo_camera.toml")
