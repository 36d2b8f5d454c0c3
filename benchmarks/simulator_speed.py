"""What the simulator costs in processor time, at the paper's 1376 x 1040 pixels."""

import itertools

from timing import race

from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window

STEP_UM = 1800.0


def measure(kind, replay=False):
    places = itertools.cycle([(x * STEP_UM, 0.0) for x in range(-3, 4)])
    specimen = make_specimen(kind, 0, (30, 30), edge=False)
    scene = {"RigSeed": 0, "TimeScale": 0, "Replay": replay, "ReplayPitchXUm": STEP_UM}
    with Microscope(simulated_rig(Specimen=kind, Edge=0, **scene)) as scope, scope.light():
        contenders = {
            "new position": lambda: (scope.move_to(next(places)), scope.snap()),
            "further frame": scope.snap,
        }
        if not replay:
            contenders["finished section"] = lambda: render_section(specimen, Window(next(places)))
        seconds = race(contenders, repeats=7)
    times = ", ".join(f"{name} {value * 1e3:.1f} ms" for name, value in seconds.items())
    print(f"{'replay' if replay else kind}: {times}")


if __name__ == "__main__":
    for kind in ("tumour", "muscle", "fat"):
        measure(kind)
    measure("negative", replay=True)
