"""Every figure in docs/performance.md. It takes about 40 minutes and 30 GB of disk.

python benchmarks/speed.py [--ashlar PYTHON] [SCRIPT ...]
"""

import argparse
import subprocess
import sys
from pathlib import Path

RUNS = [
    "mser",
    "demodulation",
    "registration speed",
    "pace 400 1376x1040 125 80 40",
    "pace 400 2048x2048 160 90",
    "pace 20 1376x1040 125",
    "pace 2300 1376x1040 125",
    "process 20 400 2300",
    "console",
    "texture",
    "ihc speed",
    "vessels speed",
    "viability speed",
    "whole_slides",
    "thickness",
    "microct_size",
    "commands",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ashlar", help="The Python of an environment that has ASHLAR 1.20.")
    parser.add_argument("scripts", nargs="*", help="Only these, such as pace.")
    options = parser.parse_args()
    failed = False
    for script, *arguments in map(str.split, RUNS):
        if options.scripts and script not in options.scripts:
            continue
        print(f"\n# {script}", *arguments, flush=True)
        if script == "registration" and options.ashlar:
            arguments += "--ashlar", options.ashlar
        path = Path(__file__).with_name(f"{script}.py")
        failed |= bool(subprocess.call([sys.executable, path, *arguments]))
    sys.exit(failed)
