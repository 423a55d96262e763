"""Extending, refusing and deleting, and crashes placed at each write that matters."""

import json
import shutil
import traceback
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline import api
from pipeline.executors.local import LocalExecutor
from pipeline.store import folder
from pipeline.store.store import Store
from pipeline.tracking.bulk import Bulk
from pipeline.tracking.database import load_mlflow
from tests.conftest import mlflow_client
from tests.durability.harness import (
    RIDGE,
    assert_tidy,
    contents,
    files,
    optuna_study,
    until,
    waves,
)

CLIENTS_WRITES = [
    *("create_experiment", "restore_experiment", "rename_experiment", "delete_experiment"),
    *("set_experiment_tag", "create_run", "log_batch", "set_terminated", "update_run", "set_tag"),
    *("delete_tag", "delete_run", "create_logged_model", "finalize_logged_model", "log_outputs"),
    "delete_logged_model",
]


class Crash(BaseException):
    pass


def experiment(occam):
    return occam.client().get_experiment_by_name("study").experiment_id


class Crashes:
    """The process dies, as it were, after the first write from each new place in the code."""

    def __init__(self, monkeypatch, sink):
        """The folder is written alike under both sinks, so only the quicker one crashes there."""
        self.places, self.armed = set(), False
        transaction = Bulk._transaction

        @contextmanager
        def crashing(*args):
            with transaction(*args) as database:
                yield database
                changed = database.total_changes
            if changed:
                self._after("transaction")

        monkeypatch.setattr(Bulk, "_transaction", crashing)
        writes = [(load_mlflow().MlflowClient, name) for name in CLIENTS_WRITES]
        if sink == "bulk":
            writes += [(folder, "write_whole"), (folder.record, "write_result"), (Path, "replace")]
        for owner, name in [*writes, (shutil, "copytree")]:
            monkeypatch.setattr(owner, name, self._crashing(getattr(owner, name), name))

    def _crashing(self, write, name):
        def crashing(*args, **options):
            returned = write(*args, **options)
            self._after(name)
            return returned

        return crashing

    def _after(self, write):
        callers = [
            (frame.f_code.co_name, line)
            for frame, line in traceback.walk_stack(None)
            if frame.f_globals["__name__"].startswith(("pipeline.tracking", "pipeline.store"))
            and not frame.f_globals["__name__"].endswith((".sync", ".files"))
        ]
        if self.armed and callers and (write, *callers) not in self.places:
            self.places.add((write, *callers))
            self.armed = False
            raise Crash

    def each(self, occam, *words):
        """Yields after each crash, every time in a new copy of the store."""
        original = occam.store
        while True:
            occam.store = shutil.copytree(original, original.with_name(str(len(self.places))))
            self.armed = True
            try:
                occam(*words)
            except Crash:
                yield
            else:
                self.armed = False
                return

    @property
    def seen(self):
        """The names of the writes, and of the functions that made them."""
        return {name for write, *callers in self.places for name in (write, *dict(callers))}


def test_a_finished_study_answers_without_training(finished, whole, monkeypatch, caplog):
    monkeypatch.delattr(LocalExecutor, "run")
    mirror = (finished.store / "studies/study/optuna.log").read_bytes()
    assert finished("sweep", *RIDGE) == finished("sweep", *RIDGE, "trials=3") == finished("select")
    assert "already has 6 trials" in caplog.text
    assert (finished.store / "studies/study/optuna.log").read_bytes() == mirror
    assert contents(finished.store) == whole[1]


def test_an_extension_survives_a_crash_after_each_write(occam, sink, tmp_path, monkeypatch):
    """It begins in the middle of a wave, and readers always get the old answer or the new."""
    words = ["sweep", *RIDGE, "trials=3", "space.order=range(1,12)"]
    words += ["space.lam=1,1000", "lam_path=true", "rule=min", "queue=[{order:1,lam:1000}]"]
    new, expected = occam(*words), contents(occam.store)
    occam.store = tmp_path / "short"
    old = occam(*words, "trials=1")
    assert old["best"] != new["best"]
    mirror, crashes = (
        (occam.store / "studies/study/optuna.log").read_bytes(),
        Crashes(monkeypatch, sink),
    )
    for _ in crashes.each(occam, *words):
        assert occam("select") in (old, new)
        (occam.store / "studies").rename(occam.store / "hidden")
        assert occam("select") in (old, new)  # as a colleague reads it
        (occam.store / "hidden").rename(occam.store / "studies")
        assert occam(*words) == new
        assert contents(occam.store) == expected
        assert_tidy(occam.store)
        assert (occam.store / "studies/study/optuna.log").read_bytes().startswith(mirror)
    steps = CLIENTS_WRITES[4:] if sink == "client" else ["append", "commit", "tidy", "transaction"]
    assert {*steps, "add_runs", "replace_model", "relabel", "delete_runs"} < crashes.seen


def test_trials_left_out_by_a_timeout_take_their_places_later(occam, whole, monkeypatch):
    def with_a_gap(*args):
        for fits in real(*args):
            yield [fit for fit in fits if fit.score.trial.number != 2]
            if fits[0].score.trial.number == 2:
                return

    from pipeline.study.sweep import waves as real

    with monkeypatch.context() as patch:
        patch.setattr("pipeline.study.sweep.waves", with_a_gap)
        assert occam("sweep", *RIDGE)["trials"] == occam("select")["trials"] == 3
    assert [trial.user_attrs["trial"] for trial in optuna_study(occam.store).trials] == [0, 1, 3]
    occam("sweep", *RIDGE)
    assert contents(occam.store) == whole[1]
    assert [trial.user_attrs["trial"] for trial in optuna_study(occam.store).trials] == [*range(6)]


@pytest.mark.parametrize("own_folder", ["kept", "lost"])
def test_other_settings_or_data_are_refused_and_nothing_changes(finished, own_folder):
    if own_folder == "lost":
        shutil.rmtree(finished.store / "studies")
    before, paths = files(finished.store), set(finished.store.rglob("*"))
    code, _, err = finished.run("sweep", *RIDGE, "seed=1")
    assert code == 2
    assert "seed: was 0, now 1" in err
    assert "the data: was" in err
    assert (files(finished.store), set(finished.store.rglob("*"))) == (before, paths)


def test_someone_elses_experiment_is_left_alone(occam):
    number = occam.client().create_experiment("study")
    code, _, err = occam.run("sweep", *RIDGE)
    assert (code, "is not an Occam study" in err) == (2, True)
    assert not occam.client().search_runs([number])
    assert not (occam.store / "studies").exists()


def test_a_deleted_study_frees_its_name_whatever_step_crashes(finished, sink, monkeypatch):
    old, words = experiment(finished), ["sweep", *RIDGE, "seed=1", "trials=2"]
    finished.client().delete_experiment(old)
    crashes = Crashes(monkeypatch, sink)
    for _ in crashes.each(finished, *words):
        assert finished(*words)["trials"] == 2
        assert len(contents(finished.store)["trials"]) == 2
        assert finished.client().get_experiment(old).lifecycle_stage == "deleted"
        assert len([*finished.store.glob("studies/study/deleted-*/wave-*.npz")]) == 3
        if "create_experiment" in crashes.seen:
            break
    steps = CLIENTS_WRITES[:4] if sink == "client" else ["set_aside", "rename_deleted"]
    assert {*steps, "create_experiment"} < crashes.seen


def test_a_study_removed_by_mlflow_gc_frees_its_name(finished, monkeypatch):
    from click.testing import CliRunner
    from mlflow.cli import gc

    from tests.test_ui import serving

    finished.client().delete_experiment(experiment(finished))
    uri = Store.at(finished.store).uri
    with serving(finished.store) as (_, links), monkeypatch.context() as meanwhile:
        meanwhile.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{links['port']}")
        done = CliRunner().invoke(gc, ["--backend-store-uri", uri])
    assert not list((finished.store / "artifacts").rglob("MLmodel"))
    assert finished.client().get_experiment_by_name("study") is None, done.output
    assert finished("sweep", *RIDGE, "seed=1", "trials=2")["trials"] == 2
    assert len(contents(finished.store)["trials"]) == 2


def test_deleting_a_running_study_stops_it_clearly(occam, sink):
    class Deleter(api.Observer):
        def progressed(self, progress):
            if progress.done == 3:
                until((occam.store / "studies/study/recorded.json").exists)
                occam.client().delete_experiment(experiment(occam))

    with pytest.raises(api.InputError, match="deleted or renamed while it ran"):
        api.sweep(settings=RIDGE, store=str(occam.store), observer=Deleter())


def test_one_folder_serves_two_databases(finished, whole, tmp_path):
    trained, second = waves(finished.store), f"tracking.uri=sqlite:///{tmp_path}/mlflow.db"
    code, _, err = finished.run("sweep", *RIDGE, second, "seed=1")
    assert (code, "seed: was 0, now 1" in err) == (2, True)
    finished("sweep", *RIDGE, second)
    store = Store.at(finished.store, second.partition("=")[2])
    assert contents(store) == whole[1]
    mlflow_client(store).delete_experiment("1")
    assert finished.run("sweep", *RIDGE, second, "seed=1")[0] == 2  # the first still has it
    assert waves(finished.store) == trained


def test_a_run_that_disagrees_with_the_folder_is_replaced(finished, sink):
    """As when a damaged wave is trained again on another processor."""
    own = Store.at(finished.store).study("study")
    *_, before, last = own.fits()
    score = replace(last.score, E_val=9.0)
    own.append([before, replace(last, score=score, metrics=last.metrics | {"E_val": 9.0})])
    finished("sweep", *RIDGE, "trials=7")
    assert contents(finished.store)["trials"][5][3]["E_val"] == 9.0


def test_a_newer_format_is_refused_by_name(finished):
    finished.client().set_experiment_tag(experiment(finished), "occam.format", "99")
    for words in ["select"], ["reproduce"], ["sweep", *RIDGE]:
        code, _, err = finished.run(*words)
        assert (code, "Study study is stored in format 99" in err) == (2, True)
    finished.client().set_experiment_tag(experiment(finished), "occam.format", "3")
    for name, newer in ("result.json", 98), ("study.json", 97):
        (finished.store / "studies/study" / name).write_text(json.dumps({"format": newer}))
        before = files(finished.store)
        for words in ["select"], ["sweep", *RIDGE]:
            code, _, err = finished.run(*words)
            assert (code, f"stored in format {newer}" in err) == (2, True)
        assert files(finished.store) == before
        assert [row["status"] for row in finished("studies")["studies"]] == ["needs a newer Occam"]


def test_a_fault_on_the_recording_thread_stops_the_sweep_and_loses_no_wave(
    occam, whole, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("pipeline.tracking.runs.trial_run", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            occam("sweep", *RIDGE)
    trained = waves(occam.store)
    occam("sweep", *RIDGE)
    assert trained
    assert trained.items() <= waves(occam.store).items()
    assert contents(occam.store) == whole[1]
