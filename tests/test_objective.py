"""Sweeping the user's own training function."""

import decimal
import json
import shlex
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import pytest
from sklearn.linear_model import Ridge

import pipeline
from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.errors import InputError
from pipeline.executors.local import InProcess
from pipeline.learners.learner import Stack, fit_stack
from pipeline.selection.answer import answer
from pipeline.study.plan import make_plan
from pipeline.study.search import waves
from pipeline.study.sweep import untracked

EXAMPLES = Path(__file__).parents[1] / "examples"
X = {"x": "interval(-1,1)"}


def planned(objective, space=X, **values):
    values = {"objective": objective, "space": space, "workers": 1} | values
    return make_plan(compose([], values), resume=False)


def searched(plan, known=()):
    return [fit for wave in waves(plan, InProcess(), known) for fit in wave]


def bowl(x, trial, depth="any"):
    for step in range(1, 11):
        trial.report((x - 0.3) ** 2 + 1 / step, step, E_in=1 / step)
    noise = np.random.default_rng(trial.seed).random() + np.random.random()
    return {"E_val": (x - 0.3) ** 2 + 0.1, "E_out": noise, "val": {"top[5]": 2}, "said": depth}


def test_a_function_is_swept_recorded_extended_and_reproduced(occam, tmp_path):
    options = {"objective": bowl, "space": X | {"depth": ["deep", -1]}, "store": occam.store}
    pipeline.sweep(trials=12, **options)
    study = pipeline.sweep(trials=32, **options)
    assert study.params["x"] == pytest.approx(0.3, abs=0.1)
    assert (study.final, study.answer["lam"]) == (None, None)
    assert occam("select") == study.answer

    at_once = searched(planned(bowl, options["space"], trials=32))
    trials = study.trials
    assert trials.x.tolist() == [fit.score.trial.params["x"] for fit in at_once]
    assert trials.status.tolist() == [fit.score.status for fit in at_once]
    done = trials[trials.status == "complete"]
    assert 0 < len(done) < 32
    assert done.E_out.is_unique
    assert (done["val/top[5]"] == 2).all() and (done.seconds > 0).all()
    client = occam.client()
    experiment = client.get_experiment_by_name(study.name).experiment_id
    (won,) = client.search_runs([experiment], "tags.`occam.winner` = 'true'")
    curve = client.get_metric_history(won.info.run_id, "curve/E_in")
    assert {point.step: point.value for point in curve} == {step: 1 / step for step in range(1, 11)}

    assert study.reproduce()["identical"]
    code, _, err = occam.run("reproduce")
    assert (code, "imports nothing that a store names" in err) == (2, True)
    assert occam("export", "-o", tmp_path / "trials.csv")["trials"] == 32
    assert Path(occam("report")["report"]).stat().st_size


FAULTY = """
import os, sys

def train(how):
    print("noise on stdout")
    os.write(1, b"and below Python")
    if how == "raises":
        return 1 / 0
    if how == "dies":
        if not os.fork():
            sys.stdin.read(), __import__("time").sleep(600)
        os.kill(os.getpid(), 9)
    if how == "file":
        return float(open(os.environ["SCORE"]).read())
    return sys.exit(3) if how == "exits" else {"lost": float("nan"), "none": None}.get(how, 1.5)
"""


def test_a_trial_that_fails_costs_only_itself(occam, tmp_path, monkeypatch):
    (file := tmp_path / "faulty.py").write_text(FAULTY)
    words = [f"objective={file}:train", "sampler=grid"]
    answer = occam("sweep", *words, "space.how=raises,dies,exits,lost,none,works")
    assert (answer["statuses"], answer["best"]["E_val"]) == ({"complete": 1, "failed": 5}, 1.5)
    causes = pipeline.load(store=occam.store).trials.cause
    for cause, said in zip(
        causes, ["1 / 0", "SIGKILL", "SystemExit: 3", "nan", "None"], strict=False
    ):
        assert said in cause

    monkeypatch.setenv("SCORE", str(score := tmp_path / "score"))
    code, out, err = occam.run("sweep", *words, "space.how=file")
    assert (code, out, "Every trial failed" in err, "FileNotFoundError" in err) == (
        1,
        "",
        True,
        True,
    )
    assert "FileNotFoundError" in occam.run("select")[2]
    score.write_text("2")
    assert occam("sweep", *words, "space.how=file")["best"]["E_val"] == 2


def test_maximising_finds_what_minimising_the_negative_does():
    def hill(x, trial):
        for step in range(10):
            trial.report(step - (x - 0.3) ** 2)
            if trial.should_prune():
                raise optuna.TrialPruned
        return 9 - (x - 0.3) ** 2

    def valley(x, trial):
        for step in range(10):
            trial.report((x - 0.3) ** 2 - step)
        return (x - 0.3) ** 2 - 9

    up, down = searched(planned(hill, direction="maximize")), searched(planned(valley))
    assert [(f.score.trial, f.score.status, f.metrics["E_val"]) for f in up] == [
        (f.score.trial, f.score.status, -f.metrics["E_val"]) for f in down
    ]
    assert {fit.score.status for fit in up} == {"complete", "pruned"}
    best = answer(untracked(planned(hill, direction="maximize")).result).best
    assert best.metrics["E_val"] == pytest.approx(9, abs=0.01)


def test_a_long_curve_is_thinned():
    def chatty(x, trial):
        for step in range(100_000):
            trial.report(x, step)
        return x

    (fit,) = searched(planned(chatty, trials=1))
    assert len(fit.score.steps) < 500 and fit.score.steps[-1] > 97_000


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc", "grid"])
def test_conditional_keys_and_the_queue(sampler):
    def cost(kind, degree=None, scale=None):
        return len(kind) + (degree or 0) + (scale or 0)

    space = {"kind": ["poly", "rbf"], "degree": [2, 3], "scale": [1, 2]}
    values = {"when": {"degree.kind": "poly", "scale.degree": [3]}, "sampler": sampler}
    if sampler != "grid":
        values |= {"queue": [{"kind": "poly", "degree": 3.0}, {"kind": "rbf"}], "trials": 32}
    fits = searched(plan := planned(cost, space, **values))
    points = [json.dumps(fit.score.trial.params, sort_keys=True) for fit in fits]
    assert set(points) == {
        '{"kind": "rbf"}',
        '{"degree": 2, "kind": "poly"}',
        *(f'{{"degree": 3, "kind": "poly", "scale": {scale}}}' for scale in (1, 2)),
    }
    if sampler == "grid":
        assert len(points) == 4
    else:
        assert (points[0][:12], points[1]) == ('{"degree": 3', '{"kind": "rbf"}')
        assert searched(plan, [fit.score for fit in fits[:19]]) == fits[19:]


def test_a_fold_function_gets_the_errors_that_occams_own_model_does(occam):
    def ridge(fold, lam):
        return Ridge(lam).fit(fold.x_train, fold.y_train).predict(fold.x_predict)

    options = {"space": {"lam": [1, 100]}, "sampler": "grid", "store": occam.store}
    theirs = pipeline.sweep("diabetes", objective=ridge, **options)
    values = {"data": "diabetes", "model": "linear", "lam_path": False} | options
    ours = answer(untracked(make_plan(compose([], values), resume=False)).result)
    for key in "E_in", "E_val", "E_out":
        assert theirs.best[key] == pytest.approx(ours.best.metrics[key], rel=1e-4)
    assert theirs.final["E_val_corrected"] == pytest.approx(ours.final.E_val_corrected, rel=1e-4)
    assert theirs.final["E_out"] == pytest.approx(theirs.best["E_out"])
    assert theirs.answer["baselines"]["constant"]["ours_is"] == "better"
    assert theirs.reproduce()["identical"]
    assert pipeline.sweep("diabetes", objective=ridge, **options).answer == theirs.answer


def test_labels_in_place_of_probabilities_fail_with_the_cause():
    plan = planned(lambda fold: np.zeros(len(fold.x_predict)), {}, data="iris")
    assert "the probabilities of 3 classes" in searched(plan)[0].score.cause


@pytest.mark.parametrize(("name", "below"), [("boosting", 4000), ("torch_loop", 0.2)])
def test_the_examples_run_as_their_first_lines_say(name, below, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    command = (EXAMPLES / f"{name}.py").read_text().split('"""')[1].partition("occam sweep")[2]
    plan = make_plan(compose(shlex.split(command.replace("\\\\", ""))), resume=False)
    params = {"learning_rate": 0.05, "max_leaf_nodes": 4, "width": 32, "lr": 0.03, "decay": 1e-4}
    trial = Trial(0, {key: params[key] for key in plan.settings.space})
    (fit,) = fit_stack(Stack(plan.learner, (trial,)), plan.split)
    assert fit.metrics["E_in"] < fit.metrics["E_out"] < below


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"space": {}}, "needs x in every trial"),
        ({"space": X | {"dept": 1}}, "Did you mean 'depth'"),
        ({"data": "iris"}, "no argument `fold`"),
        ({"objective": lambda fold, x: 0}, "needs data"),
        ({"metric": "mae"}, "need data"),
        ({"queue": [{"x": 2}]}, "outside space.x"),
        ({"when": {"x.x": 0}}, "depends on itself"),
        ({"space": X | {"depth": [1, 2]}, "when": {"x.depth": 1}}, "needs x in every trial"),
        ({"space": X | {"depth": [1, 2]}, "when": {"x.depth": 3}}, "outside space.depth"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(values, said):
    with pytest.raises(InputError, match=said):
        planned(**{"objective": bowl} | values)


def test_pruned_trials_do_not_lure_the_search():
    def overfitting(x, trial):
        for step in range(10):
            trial.report(E_val := x * x + 0.1 * (step - 3) ** 2)
        return E_val

    late = searched(planned(overfitting, trials=64))[32:]
    assert np.median([abs(fit.score.trial.params["x"]) for fit in late]) < 0.25


SET_UP = """
import decimal
import numpy as np

decimal.getcontext().prec = 3
rng = np.random.default_rng(0)

def train(x):
    from parts import values
    return {"E_val": float(decimal.Decimal(1) / 3) + values.SHIFT, "drawn": rng.random()}
"""


def test_a_files_set_up_reaches_workers_and_no_state_passes_between_trials(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    (tmp_path / "own.py").write_text(SET_UP)
    (tmp_path / "pipeline.py").touch()
    identities = set()
    for shift in 0, 10:
        (tmp_path / "parts/values.py").write_text(f"SHIFT = {shift}")
        with decimal.localcontext():
            identities.add((plan := planned(f"{tmp_path / 'own.py'}:train", trials=3)).identity)
        del sys.modules["parts"], sys.modules["parts.values"]
    assert len(identities) == 2
    with closing(plan.executor()) as executor:
        (fits,) = waves(plan, executor)
    wanted = {"E_val": 10.333, "drawn": np.random.default_rng(0).random()}
    assert [fit.metrics for fit in fits] == [pytest.approx(wanted)] * 3
