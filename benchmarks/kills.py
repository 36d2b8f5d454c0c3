"""Kill a scan at random moments, and check that no acknowledged tile is lost.

python benchmarks/kills.py [KILLS]

Each case is killed and resumed until it is finished; its verdict must be the unbroken scan's.
Scans are forked from this process, to spare their start-up, so this needs Linux.
"""

import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from marginscope import open_case
from marginscope.scan.replay import current_outcome
from tests.scanning import acknowledged, scan, small_rig


def main(wanted="200"):
    chance = random.Random(0)
    kills = checked = cases = 0
    while kills < int(wanted):
        with tempfile.TemporaryDirectory() as name:
            case = Path(name) / "case"
            area = {"size_mm": (3.6, 3.4), "resume": True}
            rig = small_rig(Seed=cases, Foci="450" * (cases % 2), WidthMm=3.6, HeightMm=3.4)
            start = time.perf_counter()
            unbroken = scan(Path(name) / "unbroken", rig, **area).result
            tile_s = (time.perf_counter() - start) / 20
            while True:
                before = len(list(case.rglob("*.h5")))
                child = multiprocessing.get_context("fork").Process(
                    target=scan, args=(case, rig), kwargs=area
                )
                child.start()
                # Most kills are aimed among the writes; the rest fall in the survey or the checks.
                aimed = chance.random() < 0.8
                while aimed and child.is_alive() and len(list(case.rglob("*.h5*"))) <= before:
                    time.sleep(0.001)
                child.join(chance.uniform(0, (2 if aimed else 8) * tile_s))
                if not child.is_alive():
                    assert child.exitcode == 0
                    break
                child.kill()
                child.join()
                kills += 1
                if (case / "faces" / "01" / "face.json").exists():
                    face = open_case(case).faces[0]
                    for file in {*acknowledged(case), *face.tile_files()}:
                        checked += face.read_tile(file).frames.any()
            resumed = current_outcome(open_case(case).faces[0]).result
            assert resumed.verdict == unbroken.verdict, (resumed.reasons, unbroken.reasons)
            cases += 1
    print(f"{kills} kills in {cases} cases: {checked} tile readings, none lost; verdicts equal")


if __name__ == "__main__":
    main(*sys.argv[1:])
