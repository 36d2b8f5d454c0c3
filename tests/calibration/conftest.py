import pytest
import tomlkit

from marginscope.files.shipped import shipped


@pytest.fixture(scope="session")
def write_rig():
    """Save the simulated rig, uncalibrated, small and quick. Capitalised keys go to its Scene."""

    def write(folder, **changes):
        rig = tomlkit.parse((shipped("hardware_configs") / "simulated.toml").read_text("utf-8"))
        rig["config"] = "shipped:simulated.cfg"
        del rig["calibration"]
        scene = rig["properties"]["Scene"]
        scene.update({"SensorWidth": 448, "SensorHeight": 384, "TimeScale": 0})
        for key, value in changes.items():
            if isinstance(value, dict) and key in rig:
                rig[key].update(value)
            else:
                (scene if key[0].isupper() else rig)[key] = value
        path = folder / "my rig é.toml"
        path.write_text(tomlkit.dumps(rig), encoding="utf-8")
        return path

    return write
