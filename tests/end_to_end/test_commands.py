import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from marginscope.cli import app
from marginscope.files.shipped import shipped

ROOT = Path(__file__).parents[2]


def commands(command=None, words=()):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "list_commands"):
        return {words: command}
    return {
        key: leaf
        for name in command.list_commands(None)
        for key, leaf in commands(command.get_command(None, name), (*words, name)).items()
    }


def python(code, folder):
    home = dict.fromkeys(("HOME", "USERPROFILE", "XDG_DATA_HOME", "LOCALAPPDATA"), str(folder))
    run = [sys.executable, "-c", code]
    return subprocess.run(run, cwd=folder, env=os.environ | home, capture_output=True, text=True)


def test_every_command_has_an_example_and_json():
    for words, command in commands().items():
        assert f"marginscope {' '.join(words)}" in command.epilog, words
        assert any("--json" in option.opts for option in command.params), words


def documented_commands():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("calibration/*.md")):
        text = page.read_text(encoding="utf-8").replace("\\\n", " ")
        for block in re.findall(r"```\w*\n(.*?)```", text, re.DOTALL):
            for line in re.findall(r"^(?:\$ )?marginscope (.*)", block, re.MULTILINE):
                yield page.name, shlex.split(line, comments=True)


def test_every_command_in_the_docs_exists_with_its_options():
    known = commands()
    documented = list(documented_commands())
    assert len(documented) > 20
    for page, words in documented:
        command = known.get(tuple(words[:1])) or known[tuple(words[:2])]
        options = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= {*options, "--help"}, (
            page,
            words,
        )


def test_the_readme_s_commands_run(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tour = [words for page, words in documented_commands() if page == "README.md"]
    assert len(tour) >= 4
    for words in tour:
        assert cli(*words).code == 0, words
    assert list(tmp_path.rglob("picture.png"))


def test_importing_and_help_load_nothing_heavy_and_write_nothing(tmp_path):
    run = python(
        "import sys, marginscope, marginscope.cli as cli\n"
        "cli.app(['--help'], standalone_mode=False)\n"
        "heavy = {'numpy', 'qtpy', 'PySide6', 'pymmcore', 'pymmcore_plus', 'torch'}\n"
        "sys.exit(sorted(heavy & set(sys.modules)) or None)",
        tmp_path,
    )
    assert run.returncode == 0, run.stderr
    assert not list(tmp_path.iterdir())


def test_no_kernel_compiles_in_mid_scan_and_json_stands_alone(tmp_path):
    run = python(
        """
import gc, sys
from numba.core.dispatcher import Dispatcher
from marginscope.cli import main
from marginscope.scan import run

def compiled():
    kernels = (item for item in gc.get_objects() if isinstance(item, Dispatcher))
    return {(k.py_func.__name__, str(s)) for k in kernels for s in k.signatures}

def watched(function, store):
    def call(*args, **options):
        result = function(*args, **options)
        store.append(compiled())
        return result
    return call

seen = []
run.warm_up, run.keep_outcome = watched(run.warm_up, seen), watched(run.keep_outcome, seen)
try:
    main(["demo", "--headless", "--size-mm", "4x3", "--json"])
finally:
    print("late:", sorted(seen[1] - seen[0]), file=sys.stderr)
""",
        tmp_path,
    )
    assert "late: []" in run.stderr
    summary = json.loads(run.stdout)
    assert summary["simulated"] is True
    assert (tmp_path / summary["report"]).is_file()


def test_the_real_demo_camera_ignores_the_slm_so_the_scan_is_incomplete(tmp_path, cli):
    pytest.importorskip("mm_test_adapters")
    rig = shipped("hardware_configs") / "demo_camera.toml"
    face = cli("scan", "--rig", rig, "--out", tmp_path, "--size-mm", "3x1", "--json").json["faces"][
        0
    ]
    assert face["verdict"] == "incomplete"
    assert "no pattern was seen" in " ".join(face["reasons"])


@pytest.mark.parametrize("size", ["3", "0x2", "axb", "-1x2"])
def test_a_bad_size_gets_one_message(tmp_path, cli, size):
    outcome = cli("demo", "--headless", f"--size-mm={size}", "--out", tmp_path / "case")
    assert (outcome.code, outcome.out) == (1, "")
    assert "3x5" in outcome.err
