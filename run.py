"""Install marginscope into .venv beside this file, then run it. Needs only Python 3.11 or later.

python run.py demo     runs any marginscope command
python run.py test     runs the tests; further arguments go to pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra: str) -> None:
    project = (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed-{extra}.toml"
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing marginscope into {VENV} ...", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]"]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(project)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("marginscope needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install("test")
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "2", *arguments[1:]], cwd=ROOT)
    install("histology")
    with subprocess.Popen([PYTHON, "-m", "marginscope", *arguments]) as command:
        while True:
            try:
                return command.wait()
            except KeyboardInterrupt:
                # The command got Ctrl-C too, and needs time to close the shutter.
                continue


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
