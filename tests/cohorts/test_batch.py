import csv
import json
import socket
from functools import partial

import pytest
from filelock import FileLock

from marginscope.cli.batch import emit_rows
from marginscope.cohorts import workers
from marginscope.cohorts.batch import run_batch
from marginscope.errors import InputError, MarginscopeError
from tests.cohorts.jobs import count_letters


@pytest.fixture
def write(tmp_path):
    def write(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.txt").write_text(text)
        return [tmp_path / f"{name}.txt" for name in texts]

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "résultats 1"


def run(inputs, out, settings=(), **options):
    return run_batch(count_letters, inputs, out=out, settings=dict(settings), **options)


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_lone_input_runs_here_with_its_progress(write):
    steps = []
    job = partial(count_letters, factor=2)
    rows = run_batch(
        job, write(a="abc"), out=None, settings={}, progress=lambda *s: steps.append(s)
    )
    assert (rows[0]["name"], rows[0]["letters"]) == ("a.txt", 6)
    assert steps == [("Counting", 1, 1)]


def test_a_lone_error_is_raised_and_leaves_nothing(write, out):
    with pytest.raises(InputError, match="Mend it"):
        run(write(a="bad"), out)
    assert not out.exists()


def test_bad_and_crashing_inputs_are_reported_and_tried_again(write, out):
    inputs = write(a="one", b="crash", c="bad", d="bug", e="three")
    first = run(inputs, out, workers=2)
    assert [row.get("letters") for row in first] == [3, None, None, None, 5]
    for row, words in zip(first[1:4], ["crashed", "Mend it", "KeyError"], strict=True):
        assert words in row["error"]
    assert {path.name for path in out.iterdir()} == {".batch", "a", "e", "results.csv"}
    write(b="x", c="xx", d="xxxx")
    second = run(inputs, out, workers=1)
    assert (second[0], second[4]) == (first[0], first[4])
    assert [row["letters"] for row in table(out / "results.csv")] == ["3", "1", "2", "4", "5"]
    assert table(out / "results.csv")[0]["run_id"] == first[0]["run"]["id"]


def test_a_changed_input_gets_a_new_folder_and_earlier_rows_stay(write, out):
    run(write(a="one"), out)
    run(write(b="four"), out)
    run(write(a="eleven"), out)
    assert (out / "a/copy.txt").read_text() == "one"
    assert (out / "a-2/copy.txt").read_text() == "eleven"
    assert [row["letters"] for row in table(out / "results.csv")] == ["6", "4"]


def test_other_data_is_never_overwritten(write, out, tmp_path):
    source, model = write(a="one", model="m1")
    with pytest.raises(InputError, match="never overwritten"):
        run([source], tmp_path)
    run([source], out, {"model": model})
    (out / "results.csv").write_text("name,group\na.txt,treated\n")
    (out / "b").mkdir()
    (out / "b/notes").write_text("mine")
    run(write(b="two"), out, {"model": model})
    assert "treated" in (out / "results.csv").read_text()
    assert (out / "b/notes").read_text() == "mine"
    assert len(table(out / "results-2.csv")) == 2
    model.write_text("m2")
    with pytest.raises(InputError, match=r"other settings \(model\)"):
        run([source], out, {"model": model})


def test_two_runs_cannot_share_a_folder(write, out):
    inputs = write(a="one")
    run(inputs, out)
    with FileLock(out / ".batch/lock"), pytest.raises(InputError, match="Another run"):
        run(inputs, out)


def test_inputs_of_one_name_are_told_apart(write, out, tmp_path):
    for mouse in "xy":
        (tmp_path / mouse).mkdir()
    inputs = write(**{"x/a": "1", "y/a": "22"})
    rows = run([*inputs, inputs[0]], out, workers=1)
    assert [(row["name"], row["letters"]) for row in rows] == [("x/a.txt", 1), ("y/a.txt", 2)]
    assert rows[0]["folder"] != rows[1]["folder"]


def test_a_cluster_of_two_workers_outlives_a_crash(write, out):
    distributed = pytest.importorskip("distributed")
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        address = cluster.scheduler_address
        inputs = write(a="one", b="crash", c="bad", d="four")
        rows = run(inputs, out, scheduler=address)
        assert [row.get("letters") for row in rows] == [3, None, None, 4]
        assert "crashed" in rows[1]["error"]
        assert (out / "d/copy.txt").read_text() == "four"
        assert run(inputs[::3], out, scheduler=address) == rows[::3]


def test_a_cluster_without_workers_is_given_up(write, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "WORKER_PATIENCE_S", 0.1)
    with (
        distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        pytest.raises(MarginscopeError, match="no worker"),
    ):
        run(write(a="one"), None, scheduler=cluster.scheduler_address)


def test_a_silent_scheduler_is_named(write, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler"):
            run(write(a="one"), None, scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_printing(capsys):
    good, bad = {"name": "a", "letters": 3}, {"name": "b", "error": "It is bad."}
    emit_rows([good, bad], str, as_json=True)
    printed = capsys.readouterr()
    assert json.loads(printed.out) == {"results": [good, bad], "failed": 1}
    assert "b: It is bad." in printed.err
    emit_rows([good], lambda row: f"{row['letters']} letters", as_json=False)
    assert capsys.readouterr().out == "a: 3 letters\n"
    with pytest.raises(InputError, match="No input"):
        emit_rows([bad, bad], str, as_json=True)
