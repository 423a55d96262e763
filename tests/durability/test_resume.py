"""Extending, refusing and deleting, and crashes placed at each write that matters."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest

from pipeline import api
from pipeline.executors.local import LocalExecutor
from pipeline.store.store import Store
from pipeline.tracking.client import Client
from tests.durability.harness import RIDGE, contents, optuna_study, until, waves


class Crash(BaseException):
    pass


def files(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def experiment(occam):
    return occam.client().get_experiment_by_name("study").experiment_id


def crash_after(monkeypatch, is_fatal):
    """The process dies, as it were, once MLflow has carried out a call."""
    call = Client._call

    def crashing(self, method, *args, **options):
        returned = call(self, method, *args, **options)
        if is_fatal(getattr(method, "__name__", None)):
            raise Crash
        return returned

    monkeypatch.setattr(Client, "_call", crashing)


def test_a_finished_study_answers_without_training(finished, whole, monkeypatch, caplog):
    monkeypatch.delattr(LocalExecutor, "run")
    mirror = (finished.store / "studies/study/optuna.log").read_bytes()
    assert finished("sweep", *RIDGE) == finished("sweep", *RIDGE, "trials=3") == finished("select")
    assert "already has 6 trials" in caplog.text
    assert (finished.store / "studies/study/optuna.log").read_bytes() == mirror
    assert contents(finished.store) == whole[1]


def test_an_extension_survives_a_crash_after_each_kind_of_write(occam, whole, monkeypatch):
    """It begins in the middle of a wave, and readers always get the old answer or the new."""
    answers = [occam("sweep", *RIDGE, "trials=1"), api.load(store=whole[0]).answer]
    assert answers[0]["best"] != answers[1]["best"]
    mirror = (occam.store / "studies/study/optuna.log").read_bytes()
    once = {"create_run": 1, "log_batch": 1, "delete_run": 1, "update_run": 2, "delete_tag": 1}
    left = Counter(once | {"set_terminated": 1, "set_tag": 1, "create_logged_model": 1})

    def is_fatal(method):
        left[method] -= 1
        return left[method] >= 0

    crash_after(monkeypatch, is_fatal)
    for _ in range(left.total()):
        with pytest.raises(Crash):
            occam("sweep", *RIDGE)
        assert occam("select") in answers
    assert occam("sweep", *RIDGE) == answers[1]
    assert contents(occam.store) == whole[1]
    assert len(find_record(Store.at(occam.store)).models()) == 1
    assert (occam.store / "studies/study/optuna.log").read_bytes().startswith(mirror)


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


@pytest.mark.parametrize("journal", ["kept", "lost"])
def test_other_settings_or_data_are_refused_and_nothing_changes(finished, journal):
    if journal == "lost":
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


def test_a_deleted_study_frees_its_name_whatever_step_crashes(finished, monkeypatch):
    old = experiment(finished)
    finished.client().delete_experiment(old)
    fatal = {"restore_experiment", "rename_experiment", "delete_experiment"}
    crash_after(monkeypatch, lambda method: method in fatal and not fatal.remove(method))
    for _ in range(3):
        with pytest.raises(Crash):
            finished("sweep", *RIDGE, "seed=1", "trials=2")
    assert finished("sweep", *RIDGE, "seed=1", "trials=2")["trials"] == 2
    assert len(contents(finished.store)["trials"]) == 2
    assert finished.client().get_experiment(old).lifecycle_stage == "deleted"
    assert len([*finished.store.glob("studies/study/deleted-*/wave-*.npz")]) == 3


def test_a_study_removed_by_mlflow_gc_frees_its_name(finished, monkeypatch):
    from click.testing import CliRunner
    from mlflow.cli import gc

    from tests.test_ui import serving

    finished.client().delete_experiment(experiment(finished))
    uri = Store.at(finished.store).uri
    with serving(finished.store) as (_, links), monkeypatch.context() as meanwhile:
        meanwhile.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{links['port']}")
        done = CliRunner().invoke(gc, ["--backend-store-uri", uri])
    assert not list(finished.store.rglob("MLmodel"))
    assert finished.client().get_experiment_by_name("study") is None, done.output
    assert finished("sweep", *RIDGE, "seed=1", "trials=2")["trials"] == 2
    assert len(contents(finished.store)["trials"]) == 2


def test_deleting_a_running_study_stops_it_clearly(occam):
    class Deleter(api.Observer):
        def progressed(self, progress):
            if progress.done == 3:
                until((occam.store / "studies/study/recorded.json").exists)
                occam.client().delete_experiment(experiment(occam))

    with pytest.raises(api.InputError, match="deleted or renamed while it ran"):
        api.sweep(settings=RIDGE, store=str(occam.store), observer=Deleter())


def test_one_journal_serves_two_databases(finished, whole, tmp_path, empty_database):
    trained, second = waves(finished.store), f"tracking.uri=sqlite:///{tmp_path}/mlflow.db"
    shutil.copy(empty_database, tmp_path)
    code, _, err = finished.run("sweep", *RIDGE, second, "seed=1")
    assert (code, "seed: was 0, now 1" in err) == (2, True)
    finished("sweep", *RIDGE, second)
    store = Store.at(finished.store, second.partition("=")[2])
    assert contents(store) == whole[1]
    store.client().delete_experiment(find_record(store).experiment.experiment_id)
    assert finished.run("sweep", *RIDGE, second, "seed=1")[0] == 2  # the first still has it
    assert waves(finished.store) == trained


def test_a_run_that_disagrees_with_the_journal_is_replaced(finished):
    """As when a damaged wave is trained again on another processor."""
    journal = Journal(finished.store / "studies/study")
    *_, before, last = journal.fits()
    score = replace(last.score, E_val=9.0)
    journal.append([before, replace(last, score=score, metrics=last.metrics | {"E_val": 9.0})])
    finished("sweep", *RIDGE, "trials=7")
    assert contents(finished.store)["trials"][5][3]["E_val"] == 9.0


def test_a_newer_format_is_refused_by_name(finished):
    finished.client().set_experiment_tag(experiment(finished), "occam.format", "99")
    for words in ["select"], ["reproduce"], ["sweep", *RIDGE]:
        code, _, err = finished.run(*words)
        assert (code, "Study study is stored in format 99" in err) == (2, True)
    (finished.store / "studies/study/study.json").write_text(json.dumps({"format": 98}))
    assert "format 98" in finished.run("sweep", *RIDGE)[2]


def test_a_fault_on_the_recording_thread_stops_the_sweep_and_loses_no_wave(
    occam, whole, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("pipeline.tracking.mlflow_copy.Writer.trial", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            occam("sweep", *RIDGE)
    trained = waves(occam.store)
    occam("sweep", *RIDGE)
    assert trained
    assert trained.items() <= waves(occam.store).items()
    assert contents(occam.store) == whole[1]
