"""Functions that were written for Optuna, several objectives, and what a trial logs or leaves."""

import runpy
import shlex
from pathlib import Path

import numpy as np
import optuna

import pipeline
from tests.conftest import ROOT


def branching(trial):
    assert isinstance(trial, optuna.Trial) and trial is pipeline.current_trial()
    total = trial.suggest_float("lr", 1e-4, 1, log=True)
    for layer in range(trial.suggest_int("layers", 1, 3)):
        total += abs(trial.suggest_int(f"units_{layer}", 4, 64, step=4) - 32)
    if trial.suggest_categorical("shape", [(1, 2), None, "wide"]) == (1, 2):
        total += 5
    trial.set_user_attr("seen", len(trial.study.get_trials(states=[1])))
    for step in range(5):
        trial.report(total + 1 / (1 + step), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return total


def test_an_optuna_objective_gives_one_result_on_any_workers_and_when_extended(tmp_path):
    one = pipeline.sweep(objective=branching, trials=32, workers=1, store=tmp_path / "one")
    pipeline.sweep(objective=branching, trials=16, workers=2, store=tmp_path / "two")
    two = pipeline.sweep(objective=branching, trials=32, workers=2, store=tmp_path / "two")
    assert one.trials.drop(columns="seconds").equals(two.trials.drop(columns="seconds"))
    trials = one.trials
    assert set(trials.status) == {"complete", "pruned"}
    assert (trials.units_2.notna() == (trials.layers == 3)).all()
    assert trials.seen.max() > 8
    assert one.reproduce()["identical"]


def test_the_example_runs_as_its_first_lines_say_and_under_optuna_gives_that_value(occam):
    file = ROOT / "examples/optuna_objective.py"
    command = file.read_text().split('"""')[1].partition("occam sweep")[2]
    occam("sweep", *shlex.split(command.replace("examples/", f"{ROOT}/examples/")), "trials=8")
    study, objective = pipeline.load(store=occam.store), runpy.run_path(file)["objective"]
    assert objective(optuna.trial.FixedTrial(study.params)) == study.best["E_val"] > 0.95


def test_several_objectives_give_the_front_that_optuna_finds_among_the_same_trials(occam):
    def both(trial):
        x, y = trial.suggest_int("x", 0, 5), trial.suggest_float("y", 0, 3)
        return x, 2 * x - (y - 1) ** 2

    directions = ["minimize", "maximize"]
    study = pipeline.sweep(objective=both, direction=directions, trials=24, store=occam.store)
    theirs = optuna.create_study(directions=directions)
    for values in study.trials[["values_0", "values_1"]].to_numpy():
        theirs.add_trial(optuna.create_trial(values=[*values]))
    front = sorted(theirs.best_trials, key=lambda trial: trial.values[0])
    assert sorted(study.answer["front"]) == sorted(trial.number for trial in front)
    assert study.best["trial"] == front[0].number
    assert "Pareto front" in occam.run("select")[1]
    assert "Pareto front" in Path(occam("report")["report"]).read_text()


def logging_to_mlflow(x, trial):
    import mlflow
    from sklearn.linear_model import Ridge

    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    mlflow.set_experiment("theirs")
    with mlflow.start_run():
        Ridge(x).fit(np.eye(3), [0, 1, 2])
    mlflow.sklearn.autolog(disable=True)
    for step in range(3):
        mlflow.log_metric("loss", x * step, step)
    mlflow.set_tag("note", f"of {x}")
    mlflow.log_text(f"text of {x}", "notes/a.txt")
    (trial.folder / "weights.txt").write_text(str(x))
    return x


def test_what_a_trial_logs_lands_in_its_own_run(occam, tmp_path, monkeypatch, own_workers):
    monkeypatch.chdir(tmp_path)
    options = {"space": {"x": [1, 2]}, "sampler": "grid", "workers": 1, "store": occam.store}
    study, client = pipeline.sweep(objective=logging_to_mlflow, **options), occam.client()
    experiment = client.get_experiment_by_name(study.name).experiment_id
    for x in 1, 2:
        (run,) = client.search_runs([experiment], f"params.alpha = '{x}'")
        assert run.data.tags["note"] == f"of {x}" and "training_score" in run.data.metrics
        history = client.get_metric_history(run.info.run_id, "loss")
        assert sorted((point.step, point.value) for point in history) == [
            (0, 0),
            (1, x),
            (2, 2 * x),
        ]
        files = occam.store / "artifacts" / run.info.artifact_uri.removeprefix("mlflow-artifacts:/")
        assert (files / "notes/a.txt").read_text() == f"text of {x}"
        assert (files / "weights.txt").read_text() == str(x)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
