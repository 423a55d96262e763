"""No stale answer, no trial that affects another, and nothing that outlives the sweep."""

import math
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import pipeline
from pipeline.errors import InputError
from tests.test_objective import planned, searched


def command(folder, *words):
    return subprocess.Popen(
        [Path(sys.executable).with_name("occam"), "sweep", *words, "sampler=grid", "workers=1"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def swept(folder, *words):
    said = (process := command(folder, *words)).communicate()[0]
    assert process.returncode == 0, said
    return pipeline.load(store=folder / "mlruns")


INDIRECT = """
import importlib
from pathlib import Path

def train(x):
    Path("log.txt").write_text(str(x))
    return getattr(importlib.import_module("ne" + "ts"), "net")(x) + float(open("data.txt").read())
"""


def test_a_change_to_what_trials_imported_or_read_starts_another_study(tmp_path):
    (tmp_path / "own.py").write_text(INDIRECT)
    (nets := tmp_path / "nets.py").write_text("def net(x): return x")
    (data := tmp_path / "data.txt").write_text("10")
    words = tmp_path, "objective=own.py:train", "space.x=1,2"
    first = swept(*words)
    nets.write_text("def net(x):\n    return x  # as before")
    assert (swept(*words).name, first.best["E_val"]) == (first.name, 11)
    nets.write_text("def net(x): return -x")
    assert swept(*words).best["E_val"] == 8
    data.write_text("20")
    assert swept(*words).best["E_val"] == 18
    (copy := tmp_path / "copy").mkdir()
    (copy / "own.py").write_text(INDIRECT)
    (copy / "nets.py").write_text("def net(x): return 2 * x")
    assert swept(tmp_path, "objective=copy/own.py:train", "space.x=1,2").best["E_val"] == 22


def test_a_named_study_refuses_changed_files(tmp_path):
    (data := tmp_path / "data.txt").write_text("10")
    os.utime(data, (0, 0))
    options = {"space": {"x": [1]}, "name": "mine", "store": tmp_path / "store"}
    options["objective"] = lambda x: x + float(data.read_text())
    assert pipeline.sweep(**options).best["E_val"] == 11
    data.write_text("20")
    with pytest.raises(InputError, match=r"data\.txt"):
        pipeline.sweep(**options)


def test_a_tables_column_names_are_part_of_the_function():
    def reading(table):
        return lambda x: table.a.sum()

    tables = (pd.DataFrame([[1, 2]], columns=[*names]) for names in ("ab", "ba"))
    assert len({planned(reading(table)).identity for table in tables}) == 2


def test_failed_trials_are_tried_again(tmp_path):
    def needy(x):
        return -x if x == 1 else float((tmp_path / "needed").read_text()) - x

    options = {"space": {"x": [1, 2, 3]}, "sampler": "grid", "store": tmp_path / "store"}
    assert pipeline.sweep(objective=needy, **options).params == {"x": 1}
    (tmp_path / "needed").write_text("0")
    study = pipeline.sweep(objective=needy, **options)
    assert (study.params, study.answer["statuses"]) == ({"x": 3}, {"complete": 3})


PLAIN = """
import functools, multiprocessing, os

class Data:
    @functools.cached_property
    def size(self):
        return 3

def square(x):
    return x * x

def train(x):
    assert os.path.exists("own.py") and "LEFT" not in os.environ
    with multiprocessing.Pool(1) as pool:
        total = sum(pool.map(square, [x, Data().size]))
    os.chdir("/")
    os.environ["LEFT"] = "over"
    return total
"""


def test_what_runs_under_plain_python_runs_and_leaves_the_next_trial_alone(tmp_path):
    (tmp_path / "own.py").write_text(PLAIN)
    trials = swept(tmp_path, "objective=own.py:train", "space.x=1,2").trials
    assert sorted(trials.E_val) == [10, 13]


STUCK = """
import os, subprocess

def train(x):
    if x == 1:
        child = subprocess.Popen(["sleep", "600"])
        with open("pids", "w") as pids:
            print(os.getpid(), child.pid, file=pids)
        sum(range(10**15))  # in C, where Python handles no signal
    return x
"""


def have_ended(folder):
    processes = [
        psutil.Process(int(pid))
        for pid in (folder / "pids").read_text().split()
        if psutil.pid_exists(int(pid))
    ]
    alive = psutil.wait_procs(processes, 0)[1]
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def soon(condition):
    deadline = time.time() + 60
    while not condition():
        assert time.time() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL])
def test_nothing_outlives_the_sweep(tmp_path, how):
    (tmp_path / "own.py").write_text(STUCK)
    (pids := tmp_path / "pids").touch()
    with command(tmp_path, "objective=own.py:train", "space.x=1") as process:
        soon(pids.read_text)
        process.send_signal(how)
    soon(lambda: have_ended(tmp_path))


def test_a_trial_that_hangs_is_ended_by_either_limit(tmp_path):
    (tmp_path / "own.py").write_text(STUCK)
    trials = swept(tmp_path, "objective=own.py:train", "space.x=1,2", "trial_timeout=1").trials
    assert "trial_timeout=1" in trials.set_index("x").cause[1] and trials.E_val.min() == 2
    soon(lambda: have_ended(tmp_path))
    command(tmp_path, "objective=own.py:train", "space.x=1", "timeout=2").communicate(timeout=60)
    soon(lambda: have_ended(tmp_path))


@pytest.mark.parametrize(
    ("choices", "arrive"),
    [("1,0.5,1.0", [1, 0.5, 1.0]), ("[64],[64,32]", [[64], [64, 32]]), ("null,3", [None, 3])],
)
def test_choices_arrive_as_they_are_written(choices, arrive, occam):
    def said(x):
        return {"E_val": 0, "got": f"<{x!r}>"}

    study = pipeline.sweep(objective=said, space={"x": choices}, sampler="grid", store=occam.store)
    assert sorted(study.trials.got) == sorted(f"<{x!r}>" for x in arrive)


def test_false_is_no_error():
    assert searched(planned(lambda x: False, trials=1))[0].score.status == "failed"


def test_the_step_is_that_of_the_value_returned(occam):
    def wavering(trial):
        for step, value in enumerate([0.9, 0.1, 0.5, 0.7]):
            trial.report(value, step)
        return 0.7

    best = pipeline.sweep(objective=wavering, trials=1, store=occam.store).best
    assert (best["step"], best["E_val"], best.get("E_val_se")) == (3, 0.7, None)


def running_mean(x, trial):
    errors = [0.01 * (1 - x)] + [1 + x] * 9
    for count in range(1, 11):
        trial.report(mean := sum(errors[:count]) / count)
    return mean


def loss_and_accuracy(x, trial):
    for step in range(1, 11):
        trial.report(1 + x + 1 / step)
    return -x


@pytest.mark.parametrize(
    ("objective", "direction"), [(running_mean, "minimize"), (loss_and_accuracy, "maximize")]
)
def test_reports_that_mislead_do_not_prune_the_best(objective, direction):
    fits = searched(planned(objective, direction=direction, sampler="random", trials=32))
    best = sorted(fits, key=lambda fit: fit.score.trial.params["x"])[:4]
    assert [fit.score.status for fit in best] == ["complete"] * 4


def test_the_reports_map_is_of_the_settings_that_matter_with_short_labels(occam):
    def tuned(lr, l2, depth):
        return (math.log10(lr) + 2.5) ** 2 + 0.3 * (math.log10(l2) + 4) ** 2

    space = {"lr": "tag(log,interval(1e-5,1))", "l2": "tag(log,interval(1e-6,1e-2))"}
    pipeline.sweep(objective=tuned, space=space | {"depth": [1, 2]}, trials=48, store=occam.store)
    page = Path(occam("report")["report"]).read_text("utf-8")
    ends = [end for pair in re.findall(r">(\d\S*) to (\d[^\s<]*)<", page) for end in pair]
    assert "by lr × l2" in page and len(ends) >= 16
    assert all(len(end) <= 8 and "-" not in end for end in ends)
