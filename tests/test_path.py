"""The λ path: how it chooses, what it records, and that the record is checked."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.untracked import study
from pipeline.core.settings.code import Code
from pipeline.core.settings.loss import CustomMetric
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Choice, Interval
from pipeline.core.trial import Trial
from pipeline.learners.learner import Limits
from pipeline.learners.mlp import MLP
from pipeline.learners.training.penalties import L2
from pipeline.selection.answer import answer
from pipeline.selection.lam_path import lam_of, points

FREE = ["trials=4", "space.depth=2", "space.width=32", "space.iterations=600", "space.lr=0.03"]
FREE += ["space.frequency=10", "data.n=60", "data.noise_variance=0.3", "model.copies=1"]


def path_runs(occam, name):
    client = occam.client()
    experiment = client.get_experiment_by_name(name).experiment_id
    runs = client.search_runs([experiment], "tags.`occam.kind` = 'path'")
    return sorted(runs, key=lambda run: float(run.data.params["lam"]))


def test_the_path_overfits_on_one_side_and_underfits_on_the_other():
    found = study(FREE).result
    free, best, stiff = (fit.metrics for fit in (found.path[0], found.best, found.path[-1]))
    assert free["E_in"] < best["E_in"] < stiff["E_in"]
    assert min(free["E_out"], stiff["E_out"]) > 1.2 * best["E_out"]
    bought = answer(found).regularisation
    assert bought.no_penalty == free["E_val"] > max(bought.early_stopping, bought.lam)
    assert {fit.score.step for fit in found.path} == {600}


def test_the_path_has_the_best_trials_settings_and_random_numbers():
    found = study([*FREE, "space.lam=0.01,0.1,1", "pruner=none"]).result
    leader = found.trials[answer(found).rules["min"].trial].score
    (twin,) = [f.score for f in found.path if lam_of(f) == leader.trial.params["lam"]]
    assert twin.trial.params == leader.trial.params
    assert twin.curve[: len(leader.curve)] == leader.curve


def test_the_rules_move_along_the_path_and_without_one_go_by_the_trials():
    found = study(FREE).result
    rules, numbers = answer(found).rules, [fit.score.trial.number for fit in found.path]
    assert answer(found).best == rules["path"]
    assert {rules["path"].trial, rules["one_se"].trial} <= set(numbers) and min(numbers) == 4
    lowest = min(found.path[1:], key=lambda fit: fit.score.E_val).score
    within = [f for f in found.path if f.score.E_val <= lowest.E_val + lowest.E_val_se]
    assert rules["one_se"].params["lam"] == max(map(lam_of, within))
    without = answer(study([*FREE, "lam_path=false"]).result)
    assert without.best == rules["min"] and without.regularisation is None


@pytest.mark.parametrize(
    ("dimension", "most", "expected"),
    [
        (Interval(low=0.01, high=1.0, log=True), 25, [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]),
        (Interval(low=1e-4, high=100.0, log=True), 7, [1e-4, 1e-3, 0.01, 0.1, 1, 10, 100]),
        (Choice(values=(3, 0, 0.125)), 7, [0, 0.125, 3]),
    ],
)
def test_the_paths_values_are_round_and_span_the_dimension(dimension, most, expected):
    assert points(dimension, most) == expected


def test_the_path_is_in_mlflow_and_the_export(occam, quick, tmp_path):
    result = occam("sweep", *quick)
    runs = path_runs(occam, result["study"])
    (starred,) = [run for run in runs if "occam.winner" in run.data.tags]
    assert float(starred.data.params["lam"]) == result["lam"]["best"]
    assert sum(run.data.metrics.get("share_lowest", 0) for run in runs) == pytest.approx(1)
    occam("export", "-o", tmp_path / "runs.csv")
    assert pd.read_csv(tmp_path / "runs.csv").stage.tolist() == ["search"] * 8 + ["path"] * len(
        runs
    )
    assert occam("select")["lam"] == result["lam"]

    occam.client().log_metric(runs[-1].info.run_id, "share_as_good", 0.5, step=1)
    assert occam("select") == result  # MLflow's runs are only a copy


def test_select_derives_the_range_from_the_recorded_path_and_reproduce_checks_it(occam, quick):
    result = occam("sweep", *quick)
    file = occam.store / "studies" / result["study"] / "result.json"
    stored = json.loads(file.read_text())
    for run in stored["path"][1:]:
        run["metrics"]["smooth_low"] = 0.0
    file.write_text(json.dumps(stored))
    assert occam("select")["lam_range"][1] == 10 > result["lam_range"][1]
    code, out, _ = occam.run("reproduce")
    assert code == 1 and "smooth_low" in out


def test_extending_a_study_replaces_its_path(occam, quick):
    name = occam("sweep", *quick)["study"]
    before = len(path_runs(occam, name))
    occam("sweep", *quick, "trials=12")
    numbers = [int(run.data.tags["occam.trial"]) for run in path_runs(occam, name)]
    assert numbers == [*np.arange(before) + 12]


def test_only_the_last_checkpoint_of_a_paths_run_calls_a_metric_for_each_block(make_split):
    calls = []

    def mae(y, predicted):
        calls.append(len(y))
        return np.abs(y - predicted).mean()

    split = replace(make_split(rows=18), metric=CustomMetric(source=Code("mae", mae)))
    learner = MLP(scaling="none").learner(L2(biases=False), Stopping(checkpoints=5))
    params = {"depth": 1, "width": 4, "lam": 0.1, "iterations": 50, "lr": 0.01}
    (searched,) = learner.fit([Trial(0, params)], split, Limits())
    assert calls.count(17) == 5 * 18
    calls.clear()
    (run,) = learner.fit([Trial(0, params, early=False)], split, Limits())
    assert calls.count(17) == 18
    assert run.score.curve == pytest.approx(searched.score.curve, rel=1e-12)
    assert (run.score.error, run.score.error_se) == (searched.score.error, searched.score.error_se)
    np.testing.assert_array_equal(run.block_losses, searched.block_losses)
