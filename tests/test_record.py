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
from pipeline.tracking.database import load_mlflow
from tests.durability.harness import optuna_study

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


def test_any_runs_id_finds_its_study_and_its_duration_is_its_training_time(copy):
    store = Store.at(copy.store)
    for run in copy.client().search_runs(["1"]):
        found, trial = find_record(store, run.info.run_id), run.data.tags["occam.kind"] == "trial"
        number = int(run.data.tags["occam.trial"]) if trial else None
        assert (found.name, found.trial) == ("study", number)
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


def test_the_reader_answers_as_mlflow_does(copy):
    """If this finds MLflow's own client, add the new schema to reader.REVISIONS."""
    real, reader = copy.client(), Store.at(copy.store).reader()
    assert type(reader._client).__name__ == "Reader"
    first, second, *_ = (run.info.run_id for run in real.search_runs(["1"]))
    real.delete_run(second)
    real.log_metric(first, "best/E_val", 5.0, step=1)
    real.create_run("1", tags={fields.KIND: "trial"})
    real.delete_experiment(real.create_experiment("gone"))

    def of_run(run):
        keys = "run_id run_name experiment_id status start_time end_time lifecycle_stage"
        info = [getattr(run.info, key) for key in [*keys.split(), "artifact_uri"]]
        return info, run.data.tags, run.data.params, repr(sorted(run.data.metrics.items()))

    def of_experiment(found):
        keys = "experiment_id", "name", "lifecycle_stage", "creation_time", "tags"
        return found and [getattr(found, key) for key in keys]

    def answers(client):
        yield [*map(of_experiment, client.search_experiments())]
        yield [of_experiment(client.get_experiment_by_name(n)) for n in ("study", "gone", "no")]
        yield of_run(client.get_run(second))
        trials = "tags.`occam.kind` = 'trial' and attributes.status != 'RUNNING'"
        for query in "", trials, "attributes.status = 'FAILED'":
            for view, most in (1, 1), (1, 99), (2, 99), (3, 99):
                yield [*map(of_run, client.search_runs(["0", "1"], query, view, most))]

    assert [*answers(reader)] == [*answers(real)]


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


def test_a_damaged_copy_of_the_empty_database_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Store.at(tmp_path / "a").client(create=True)
    (kept,) = tmp_path.glob("occam/mlflow-*")
    kept.write_bytes(kept.read_bytes()[:-9000])
    Store.at(tmp_path / "b").client(create=True)
    client = Store.at(tmp_path / "c").client(create=True)
    assert (tmp_path / "c/mlflow.db").read_bytes() == (tmp_path / "b/mlflow.db").read_bytes()
    assert client.create_experiment("first") == "1"
