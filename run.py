"""Install marginscope into .venv beside this file, then run it.

python run.py demo     runs any marginscope command
python run.py test     runs the tests; further arguments go to pytest
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = Path("Scripts/python.exe" if os.name == "nt" else "bin/python")
# h5py has no build for a later Python yet.
VERSION = (ROOT / ".python-version").read_text().strip()


def step(*command: str | Path) -> None:
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; the cause is above.")


def create_environment() -> None:
    if sys.version.startswith(f"{VERSION}."):
        venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")
        return
    # uv finds the right Python on this computer, or else fetches it.
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        step(folder / PYTHON, "-m", "pip", "install", "--quiet", "uv")
        step(folder / PYTHON, "-m", "uv", "venv", "--quiet", "--clear", "--python", VERSION, VENV)
    step(VENV / PYTHON, "-m", "ensurepip", "--default-pip")


def install(extra: str) -> None:
    project = VERSION.encode() + (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed-{extra}"
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing marginscope into {VENV} ...", file=sys.stderr)
    if not (VENV / f"python-{VERSION}").exists():
        create_environment()
        (VENV / f"python-{VERSION}").touch()
    step(VENV / PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    stamp.write_bytes(project)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["test"]:
        install("test")
        return subprocess.call([VENV / PYTHON, "-m", "pytest", "-n", "2", *arguments[1:]], cwd=ROOT)
    install("histology")
    with subprocess.Popen([VENV / PYTHON, "-m", "marginscope", *arguments]) as command:
        while True:
            try:
                return command.wait()
            except KeyboardInterrupt:
                # The command got Ctrl-C too, and needs time to close the shutter.
                continue


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
