"""The main job, through the command line and a real MLflow store."""

import json
import shutil
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, pipeline, preprocessing

from pipeline import api
from pipeline.config.compose import compose
from pipeline.core import provenance
from pipeline.study import reproduce
from pipeline.study.plan import make_plan
from pipeline.tracking.database import load_mlflow
from tests.durability.harness import live_runs


def alter(occam, file, change):
    """Edits one of the JSON files of the store's only study, wherever its folder has it."""
    (folder,) = (occam.store / "studies").iterdir()
    for path in folder.rglob(file):
        change(stored := json.loads(path.read_text()))
        path.write_text(json.dumps(stored))


def at(*keys, change):
    """A change of the value that these keys lead to."""

    def apply(stored):
        holder = reduce(getitem, keys[:-1], stored)
        holder[keys[-1]] = change(holder[keys[-1]])

    return apply


@pytest.fixture
def table(tmp_path):
    """Writes a regression table and its test rows, and gives the overrides that read them."""

    def write(shift=0.0, test_noise=0.0, classes=None):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(3, [1, 10, 100], (120, 3)), columns=["a", "b", "c"])
        frame["y"] = frame.a**2 + frame.b + rng.normal(size=120) + shift
        frame.loc[90:, "y"] += test_noise * rng.normal(size=30)
        if classes:
            frame["y"] = pd.qcut(frame.y, len(classes), classes)
        frame[:90].to_csv(tmp_path / "rows.csv", index=False)
        frame[90:].to_csv(tmp_path / "test.csv", index=False)
        files = f"data.path={tmp_path / 'rows.csv'}", f"data.test_path={tmp_path / 'test.csv'}"
        return ["data=table", *files, "data.target=y"]

    return write


def test_every_trial_is_a_run_and_select_needs_only_the_database(occam, quick):
    result = occam("sweep", *quick, "trials=16", "pruner.keep=0.3")
    assert result["trials"] == 16
    assert result["statuses"]["pruned"] > 0
    runs = live_runs(occam.store, "trial", result["study"])
    assert len(runs) == 16
    for run in runs:
        assert {"depth", "width", "lam", "iterations", "lr"} <= set(run.data.params)
        assert {"E_in", "E_val", "E_out", "curve/E_in", "curve/E_out"} <= set(run.data.metrics)
    best = result["best"]
    assert result["rules"]["min"]["E_val"] == min(run.data.metrics["E_val"] for run in runs)
    winner = [*runs, *live_runs(occam.store, "path", result["study"])][best["trial"]]
    curve = occam.client().get_metric_history(winner.info.run_id, "curve/E_val")
    assert {point.step: point.value for point in curve}[best["step"]] == best["E_val"]
    (selection,) = live_runs(occam.store, "selection", result["study"])
    assert (selection.data.params["seed"], selection.data.params["validation.folds"]) == ("0", "5")
    assert selection.data.tags["occam.provenance.numpy"] == np.__version__
    assert {"startup", "sampling", "training", "tracking"} <= {
        key.removeprefix("seconds/") for key in selection.data.metrics
    }
    for folder in "artifacts", "studies":
        shutil.rmtree(occam.store / folder)
    assert occam("select") == result


def test_the_one_standard_error_rule_picks_the_same_in_select_and_in_a_sweep(occam):
    study = ["model=legendre", "space.order=12", "trials=24", "sampler=qmc", "lam_path=false"]
    lowest = occam("sweep", *study)["best"]
    simple = occam("select", "rule=one_se")
    within = [
        fit.score.trial.params["lam"]
        for fit in occam.record().result.trials
        if fit.score.E_val <= lowest["E_val"] + lowest["E_val_se"]
    ]
    assert simple["best"]["params"]["lam"] == max(within) > lowest["params"]["lam"]
    swept = occam("sweep", *study, "rule=one_se")
    assert (swept["best"], swept["final"]) == (simple["best"], simple["final"])


def test_changing_the_test_targets_changes_nothing_but_E_out(occam, quick, table):
    def chosen(noise):
        result = occam("sweep", *quick, *table(test_noise=noise))
        fits = occam.record().result.trials
        blind = [{k: v for k, v in fit.metrics.items() if "E_out" not in k} for fit in fits]
        verdicts = [found["ours_is"] for found in result["baselines"].values()]
        facts = result["best"]["trial"], result["final"]["E_val_corrected"], result["lam_range"]
        return result["final"]["E_out"], ([fit.score for fit in fits], blind, verdicts, facts)

    (before, choices), (after, same) = chosen(0.0), chosen(50.0)
    assert choices == same
    assert after > 5 * before


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc"])
def test_workers_and_extension_change_no_bit(occam, quick, sampler):
    study = [*quick, f"sampler={sampler}", "trials=11", "lam_path=false"]
    occam("sweep", *study, "workers=1", "name=one")
    occam("sweep", *study, "workers=2", "name=two", "trials=6")
    occam("sweep", *study, "workers=2", "name=two")
    one, two = ([*occam.record(name).result.trials] for name in ("one", "two"))
    assert one == two
    assert len({fit.score.trial.params["lam"] for fit in one}) == 11


def test_a_grid_runs_each_point_once_and_an_edge_is_pointed_out(occam):
    grid = ["model=legendre", "sampler=grid", "space.order=range(8,11)", "space.lam=30,100"]
    code, text, _ = occam.run("sweep", *grid)
    points = [tuple(sorted(f.score.trial.params.items())) for f in occam.record().result.trials]
    assert sorted(points) == [(("lam", lam), ("order", q)) for lam in (30, 100) for q in (8, 9, 10)]
    assert code == 0
    assert "space.lam=0.3,3.0,30.0,100.0" in text


def test_diverged_trials_fail_alone_unless_all_do(occam):
    sgd = ["model=plain_mlp", "model.optimizer=sgd", "sampler=grid", "space.depth=2"]
    sgd += ["space.width=8", "space.lam=0", "space.iterations=50"]
    result = occam("sweep", *sgd, "space.lr=1e4,0.1")
    assert result["statuses"] == {"complete": 1, "diverged": 1}
    runs = live_runs(occam.store, "trial", result["study"])
    assert {run.info.status for run in runs} == {"FAILED", "FINISHED"}
    assert occam("reproduce")["identical"]
    code, _, err = occam.run("sweep", *sgd, "space.lr=1e4,1e5")
    assert code == 1
    assert "All 2 trials diverged" in err


def test_ridge_is_scaled_and_scored_inside_each_fold(occam, table):
    study = [*table(), "model=linear", "sampler=grid", "space.lam=20"]
    result, data = occam("sweep", *study), make_plan(compose(study)).dataset
    ridge = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(20))

    def error(train, x, y):
        return np.mean((ridge.fit(data.x[train], data.y[train]).predict(x) - y) ** 2)

    folds = [error(train, data.x[val], data.y[val]) for train, val in data.partitions()]
    assert result["best"]["E_val"] == pytest.approx(np.mean(folds))
    assert result["final"]["E_out"] == pytest.approx(error(slice(None), data.test_x, data.test_y))


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_shifting_the_target_changes_no_error(occam, quick, table, model):
    study = quick if model == "mlp" else ["model=linear", "trials=4"]
    plain, shifted = (occam("sweep", *study, *table(shift))["best"] for shift in (0.0, 1e6))
    assert shifted["E_out"] == pytest.approx(plain["E_out"], rel=1e-3)


@pytest.mark.parametrize(
    ("model", "classes"),
    [("mlp", None), ("linear", None), ("mlp", ["low", "mid", "high"]), ("linear", ["no", "yes"])],
)
def test_predictions_have_the_reported_error_and_pyfunc_agrees(
    occam, quick, table, tmp_path, model, classes
):
    study = quick if model == "mlp" else ["model=linear", "trials=4"]
    final = occam("sweep", *study, *table(classes=classes))["final"]
    rows = pd.read_csv(tmp_path / "test.csv")
    rows[["c", "a", "b"]].to_csv(tmp_path / "new.csv", index=False, sep=";")
    occam("predict", tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    out = pd.read_csv(tmp_path / "out.csv")
    if classes:
        losses = -np.log([out[f"probability_{label}"][i] for i, label in enumerate(rows.y)])
        assert np.mean(out.prediction != rows.y) == final["error_rate_out"] < 0.4
    else:
        losses = (out.prediction - rows.y) ** 2
    assert losses.mean() == pytest.approx(final["E_out"], rel=1e-5)
    assert final["E_out_interval"][0] < final["E_out"] < final["E_out_interval"][1]
    (folder,) = occam.store.glob("artifacts/*/models/*/artifacts")
    served = load_mlflow().pyfunc.load_model(folder).predict(rows)
    pd.testing.assert_frame_equal(served, out, rtol=1e-5, atol=1e-6)
    assert not [path for path in folder.rglob("*") if path.suffix in (".pkl", ".pt")]


def test_a_timeout_ends_the_sweep_with_its_best_so_far(occam, quick):
    result = occam(
        "sweep",
        *quick,
        "space.iterations=2000000",
        "stopping.checkpoints=1000",
        "stopping.patience=1000",
        "timeout=0.1",
    )
    assert result["statuses"] == {"timed_out": 1}
    assert occam("reproduce")["identical"]


def test_reproduce_is_exact_and_leaves_the_store_alone(occam, quick):
    result = occam("sweep", *quick)
    files = {path: path.read_bytes() for path in occam.store.rglob("*") if path.is_file()}
    again = occam("reproduce")
    assert again["identical"]
    assert again["best"] == again["recorded"] == result["best"]
    assert again["final"]["E_out"] == result["final"]["E_out"]
    single = occam("reproduce", "--trial", 5)
    assert (single["identical"], single["best"]["trial"]) == (True, 5)
    assert occam.run("reproduce", "--trial", 99)[0] == 2
    assert files == {path: path.read_bytes() for path in occam.store.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("trials.json", at(3, "metrics", "E_out", change=lambda value: value * (1 + 1e-15))),
        ("trials.json", at(3, "score", "trial", "params", "lam", change=lambda _: 0.123)),
        ("trials.json", at(3, "score", "trial", "params", "width", change=lambda _: "wide")),
        ("trials.json", lambda trials: trials.pop(3)),
        ("trials.json", lambda trials: trials.pop(1)),
        ("result.json", at("settings", "model", "beta2", change=lambda _: 0.9)),
        ("result.json", at("evidence", "corrected", "mean", change=lambda _: 0.01)),
        (
            "result.json",
            at("winners", "path", "score", "trial", "params", "lam", change=lambda _: 0.01),
        ),
        ("result.json", at("winners", "path", "metrics", "E_val", change=lambda _: 0.01)),
        ("study.json", at("config", "seed", change=lambda _: 1)),
    ],
)
def test_reproduce_fails_on_a_record_that_was_tampered_with(occam, quick, file, change):
    occam("sweep", *quick, "trials=4", "lam_path=false")
    alter(occam, file, change)
    code, out, err = occam.run("reproduce")
    assert code == 1
    assert "NOT reproduced" in out or "record" in err


def test_changed_data_is_named_and_moved_data_can_be_pointed_to(occam, table, tmp_path):
    occam("sweep", *table(), "model=linear", "trials=4")
    shutil.copy(tmp_path / "rows.csv", tmp_path / "kept.csv")
    table(shift=1.0)
    code, _, err = occam.run("reproduce")
    assert (code, "The data has changed" in err) == (1, True)
    table()
    (tmp_path / "rows.csv").unlink()
    assert occam("reproduce", f"data.path={tmp_path / 'kept.csv'}")["identical"]


def test_under_other_libraries_reproduce_says_what_differs_and_uses_a_tolerance(
    occam, quick, monkeypatch
):
    occam("sweep", *quick)
    here = provenance.provenance()
    monkeypatch.setattr(reproduce, "provenance", lambda device: here | {"numpy": "9.9"})

    def as_elsewhere(fits):
        for fit in fits:
            fit["environment"] = "other"
            fit["metrics"]["E_out"] *= factor

    for factor, expected in (1.001, 0), (2, 1):  # noqa: B007 (as_elsewhere reads it)
        alter(occam, "trials.json", as_elsewhere)
        alter(occam, "result.json", lambda r: as_elsewhere([*r["path"], *r["winners"].values()]))
        code, out, _ = occam.run("reproduce", "--json")
        result = json.loads(out)
        assert (code, result["identical"], result["tolerance"]) == (expected, False, 0.1)
        assert result["environment"] == [f"numpy: was {here['numpy']}, now 9.9"]


def test_a_study_still_answers_and_predicts_after_it_was_extended(occam):
    rows, words = pd.DataFrame({"x": [0.5, -0.25]}), ["model=legendre", "seed=1", "name=s"]
    swept = api.sweep(settings=words, trials=1, store=str(occam.store))
    loaded, used = (api.load("s", occam.store) for _ in range(2))
    first, before = used.answer, used.predict(rows)
    longer = api.sweep(settings=words, trials=16, store=str(occam.store))
    assert not longer.predict(rows).equals(before)
    for study in swept, loaded, used:
        assert "Study s" in repr(study)
        predicted = study.predict(rows)
        answer, expected = (
            (first, before) if study is used else (longer.answer, longer.predict(rows))
        )
        assert study.answer == answer and predicted.equals(expected)
    assert (used.trials.stage == "search").sum() == used.answer["trials"] == 16
    assert used.predict(rows).equals(longer.predict(rows))
    assert used.reproduce()["identical"]


def test_a_study_never_takes_on_another_that_has_its_name(occam):
    words = ["model=legendre", "trials=2", "name=s", f"store={occam.store}"]
    study = api.sweep(settings=words)
    occam.client().delete_experiment("1")
    api.sweep(settings=[*words, "data=sine"])
    with pytest.raises(api.InputError, match="another study has its name"):
        study.predict(pd.DataFrame({"x": [0.5]}))
