"""What MLflow holds of a user's objective, and reading it back with and without MLflow."""

import math
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.store import fields
from pipeline.store.store import Store
from pipeline.tracking import database
from pipeline.tracking.catalog import find, open_sink
from pipeline.tracking.database import load_mlflow
from tests.conftest import mlflow_client
from tests.durability.conftest import sink  # noqa: F401 (a fixture)
from tests.durability.harness import live_runs, optuna_study

ODD = {"score": 7.0, "seconds": 8.0, "status": 9.0, "space/x": 1.0, "low": -math.inf}


def awkward(x, kind, extra=0):
    if x == 0:
        raise ValueError("=no zero")
    return {"E_val": -x - extra, "by": "hand", "nan": math.nan, **ODD}


def sweep(store, **more):
    space = {"x": [0, 2, 16], "kind": ["a", "b"], "extra": [0.5, 0.25]}
    return pipeline.sweep(
        objective=awkward,
        space=space,
        when={"extra": {"kind": "b"}},
        settings=["sampler=grid", "direction=maximize", "workers=1", "name=study"],
        store=str(store),
        **more,
    )


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("objective"), tags={"team": "a", "n": 1}, note="x" * 6000)


@pytest.fixture
def copy(occam, swept):
    shutil.copytree(swept.store, occam.store, dirs_exist_ok=True)
    return occam


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"_x0a./ @:é\n", "_x2f_", " part "]), min_size=1).map("".join))
def test_any_name_becomes_a_key_that_mlflow_takes(name):
    load_mlflow().utils.validation._validate_metric_name(fields.escape(name))
    assert fields.decode(fields.encode({name: 1})) == {name: 1}


def test_export_and_optuna_hold_all_that_the_objective_gave(copy, swept, tmp_path):
    copy("export", "-o", tmp_path / "t.csv")
    frame = pd.read_csv(tmp_path / "t.csv")
    good, failed = frame[frame.x > 0], frame[frame.x == 0]
    assert failed.cause.str.contains("no zero").all() and set(failed.status) == {"failed"}
    assert frame.extra.isna().equals(frame.kind == "a")
    assert good.score.equals(-good.E_val) and (good.seconds < 8).all()
    names = "returned.score", "returned.seconds", "returned.status", "space/x", "low", "by"
    assert good[[*names]].drop_duplicates().to_numpy().tolist() == [[*ODD.values(), "hand"]]
    assert repr(pipeline.load(store=copy.store).answer) == repr(swept.answer)
    mirror = optuna_study(copy.store)
    assert (mirror.best_value, mirror.best_params) == (-2, {"x": 2, "kind": "a"})


def test_any_runs_id_finds_its_study_and_its_duration_is_its_training_time(copy, sink):  # noqa: F811
    store = Store.at(copy.store)
    for run in copy.client().search_runs(["1"]):
        found, of_run = find(store, run.info.run_id)
        trial = run.data.tags["occam.kind"] == "trial"
        number = int(run.data.tags["occam.trial"]) if trial else None
        assert (found.name, of_run) == ("study", number)
        if trial:
            duration = run.info.end_time - run.info.start_time
            assert duration == round(1000 * run.data.metrics["seconds"])
    code, _, err = copy.run("select", "0" * 32)
    assert code == 2 and "There is no study" in err


def test_a_finished_study_takes_new_tags_and_a_note(copy):
    (before,) = copy("studies")["studies"]
    assert (before["tags"], before["note"]) == ({"team": "a", "n": 1}, "x" * 6000)
    sweep(copy.store, tags={"team": "b"}, note="![a](b)")
    (after,) = copy("studies")["studies"]
    assert (after["tags"], after["note"]) == ({"team": "b", "n": 1}, "![a](b)")
    description = copy.client().get_experiment("1").tags[fields.NOTE]
    assert description.endswith("\n\n    ![a](b)") and "xx" not in description


def test_reading_commands_import_no_large_library(copy):
    script = f"""
import sys
from pipeline.cli.main import run
assert run(["studies", "store={copy.store}"]) == run(["select", "store={copy.store}"]) == 0
assert not {{"mlflow", "sqlalchemy", "optuna", "hydra", "pandas"}} & sys.modules.keys()
"""
    before = (copy.store / "mlflow.db").read_bytes()
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (copy.store / "mlflow.db").read_bytes() == before


def test_a_local_sweep_imports_neither_mlflow_nor_sqlalchemy(swept, occam, quick):
    """`swept` has left the empty database in the cache."""
    script = f"""
import sys
from pipeline.cli.main import run
for trials in 4, 8, 8:
    assert run(["sweep", *{quick}, f"trials={{trials}}", "name=study", "store={occam.store}"]) == 0
assert not {{"mlflow", "sqlalchemy", "alembic"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(live_runs(occam.store, "trial")) == 8


def test_a_damaged_copy_of_the_empty_database_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "__file__", str(tmp_path / "database.py"))
    open_sink(Store.at(tmp_path / "a"))
    (kept,) = tmp_path.glob("__pycache__/mlflow-*.empty")
    kept.write_bytes(kept.read_bytes()[:-9000])
    for name in "bc":
        open_sink(Store.at(tmp_path / name))
    assert (tmp_path / "c/mlflow.db").read_bytes() == (tmp_path / "b/mlflow.db").read_bytes()
    assert mlflow_client(tmp_path / "c").create_experiment("first") == "1"
