"""The answer claims no more than the rows and the record show."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pipeline.config.compose import compose
from pipeline.executors.local import InProcess, LocalExecutor
from pipeline.reports.sentences import lam_verdict
from pipeline.selection.answer import Lam
from pipeline.study import baselines
from pipeline.study.plan import make_plan
from pipeline.study.search import waves

PATH = ["model=legendre", "space.order=12", "sampler=grid", "space.lam=0.001,0.01,0.1,0.3,1"]


@pytest.fixture
def rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=[*"abcy"])
    frame.loc[0, ["a", "b", "c"]] = 2.0, -2.0, 0.0
    return frame


@pytest.fixture
def saved(tmp_path):
    def save(frame, test=None):
        words = ["data=table", "data.target=y", "workers=1"]
        for key, part in ("path", frame), ("test_path", test):
            if part is not None:
                part.to_csv(tmp_path / f"{key}.csv", index=False)
                words.append(f"data.{key}={tmp_path / key}.csv")
        return words

    return save


def test_one_group_gives_no_verdict_and_no_interval(occam, rows, saved):
    study = [*saved(rows.assign(site=np.arange(60) % 5)), "model=linear", "trials=8"]
    study += ["validation=holdout", "validation.group=site"]
    result = occam("sweep", *study)
    verdicts = {name: found["ours_is"] for name, found in result["baselines"].items()}
    assert verdicts == dict.fromkeys(("constant", "linear", "boosting"), "unclear")
    assert result["lam_range"] == [1e-4, 1e4]
    assert result["final"]["E_out_interval"] is None
    text = occam.run("select")[1]
    assert "the test rows give no interval" in text
    assert "exact" not in text.partition("Next:")[0]


def test_tikhonov_weighs_a_tables_columns_in_their_order(occam, rows, saved, tmp_path):
    rows["y"] += rows.a + rows.b + rows.c
    study = [*saved(rows, rows[:9] + 0.1), "model=linear", "model.scaling=none", "sampler=grid"]
    occam("sweep", *study, "space.lam=1", "regularizer=tikhonov", "regularizer.gamma=[0,900,1,30]")
    occam("predict", tmp_path / "path.csv", "-o", tmp_path / "out.csv")
    z = np.column_stack([np.ones(60), rows[["a", "b", "c"]]])
    w = np.linalg.solve(z.T @ z + np.diag([0, 900, 1, 30]), z.T @ rows.y)
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == pytest.approx(z @ w)


@pytest.mark.parametrize("classes", [False, True])
def test_test_rows_that_overflow_change_no_choice_and_reproduce(
    occam, quick, rows, saved, classes, tmp_path
):
    rows["y"] = np.where(rows.a > 0, "up", "down") if classes else rows.a + rows.y
    study = [*quick, "model=plain_mlp", "trials=2", "lam_path=false", "deliver=networks"]
    test = rows[50:].copy()
    before = occam("sweep", *study, *saved(rows[:50], test))
    test.loc[50:53, ["a", "b", "c"]] = 1e100 * np.sign(test.loc[50:53, ["a", "b", "c"]])
    after = occam("sweep", *study, *saved(rows[:50], test))
    assert after["final"]["E_val_corrected"] == before["final"]["E_val_corrected"]
    assert after["final"]["E_out"] is None or after["final"]["E_out"] > 1e30
    assert occam("reproduce")["identical"]
    code, _, err = occam.run("predict", tmp_path / "test_path.csv")
    assert (code, "no finite prediction for data row" in err) == (2, True)


def test_select_by_another_rule_says_which_model_predicts(occam):
    won = occam("sweep", *PATH)["best"]["trial"]
    simple = occam("select", "rule=one_se")
    assert simple["delivered_trial"] == won != simple["best"]["trial"]
    text = occam.run("select", "rule=one_se")[1]
    assert f"`predict` still uses the sweep's own winner, trial {won}." in text
    assert "Delivered model" not in text


def test_deleting_the_winning_run_leaves_one_answer(occam):
    swept, client = occam("sweep", *PATH), occam.client()
    experiment = client.get_experiment_by_name(swept["study"]).experiment_id
    (won,) = client.search_runs([experiment], "tags.`occam.winner` = 'true'")
    client.delete_run(won.info.run_id)
    assert occam("select") == occam("sweep", *PATH) == swept
    assert occam("studies")["studies"][0]["lam"] == swept["best"]["params"]["lam"]

    with closing(sqlite3.connect(occam.store / "mlflow.db")) as database, database:  # as by gc
        database.execute("DELETE FROM runs WHERE lifecycle_stage = 'deleted'")
    assert occam("select") == occam("sweep", *PATH) == occam("select") == swept


def test_test_rows_that_copy_training_rows_do_not_flatter_E_out(occam, rows, saved):
    rows["y"] += rows.a
    study = ["model=linear", "sampler=grid", "space.lam=0"]
    clean = occam("sweep", *study, *saved(rows[:12], rows[40:]))
    copied = occam("sweep", *study, *saved(rows[:12], pd.concat([rows[:5], rows[40:]])))
    assert (clean["test_copies"], copied["test_copies"]["share"]) == (None, 0.2)
    assert copied["final"] == clean["final"] and copied["best"] == clean["best"]
    z = np.column_stack([np.ones(60), rows[["a", "b", "c"]]])
    losses = (z @ np.linalg.lstsq(z[:12], rows.y[:12])[0] - rows.y) ** 2
    assert copied["test_copies"]["E_out_all_rows"] == pytest.approx(
        losses[[*range(5), *range(40, 60)]].mean()
    )
    assert "20% of the test rows copy training rows" in occam.run("select")[1]
    assert "Every test row copies" in occam.run("sweep", *study, *saved(rows[:12], rows[:5]))[1]


def test_refit_trains_on_every_row_and_changes_no_error(occam, rows, saved, tmp_path):
    study = [*saved(rows), "model=linear", "sampler=grid", "space.lam=0"]
    plain, again = occam("sweep", *study), occam("sweep", *study, "refit=true")
    assert again == plain | {"refit": True}
    occam("predict", tmp_path / "path.csv", "-o", tmp_path / "out.csv")
    z = np.column_stack([np.ones(60), rows[["a", "b", "c"]]])
    expected = z @ np.linalg.lstsq(z, rows.y)[0]
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == pytest.approx(expected)
    assert "The errors are of the model before that" in occam.run("select")[1]


def test_under_a_time_split_the_delivered_model_has_seen_the_latest_rows(occam, saved, tmp_path):
    rng = np.random.default_rng(0)
    days = pd.DataFrame(
        {"date": pd.date_range("2022-01-01", periods=530), "x": rng.normal(size=530)}
    )
    days["y"] = 10 + 5 * (days.index >= 380) + days.x + 0.3 * rng.normal(size=530)
    result = occam("sweep", *saved(days[:500]), "trials=8", "lam_path=false")
    assert result["refit"] and result["final"]["E_out"] > 15  # which had not seen the change
    days[500:].to_csv(tmp_path / "next.csv", index=False)
    occam("predict", tmp_path / "next.csv", "-o", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").prediction.mean() == pytest.approx(15, abs=1)
    assert occam("reproduce", "workers=1")["identical"]


@pytest.mark.parametrize(
    ("ends", "said"),
    [
        ([0.1, 1.0], "Anything from 0.1 to 1 validates about as well."),
        ([0.01, 2.0], "Anything below 2 validates about as well."),
        ([0.5, 10.0], "Anything above 0.5 validates about as well."),
        ([0.01, 10.0], "λ hardly matters here: anything from 0.01 to 10 validates about as well."),
        ([1.0, 1.0], "Its neighbours on the λ path are clearly worse."),
        ([0.1, 0.1], "λ 0.1 is best on the λ path."),
        ([2.0, 5.0], "Anything from 2 to 5 is best on the λ path."),
    ],
)
def test_a_bound_of_the_search_is_no_finding_and_a_beaten_lam_is_not_called_best(ends, said):
    lam = Lam(1.0, *(None if end in (0.01, 10.0) else end for end in ends))
    assert lam_verdict(SimpleNamespace(lam_range=ends, lam=lam, metric=None)) == said


@pytest.mark.parametrize(
    ("words", "idle"),
    [
        ("validation=holdout validation.folds=3", ["validation.folds"]),
        ("validation.share=0.3", ["validation.share"]),
        ("sampler=qmc sampler.startup=3 pruner=none", ["sampler.startup"]),
        ("stopping=none stopping.patience=3", ["stopping.patience"]),
        ("sampler=grid space.order=3 space.lam=1,2 trials=9", ["trials"]),
        ("validation.folds=3 pruner=none stopping=none sampler=random", []),
    ],
)
def test_a_setting_without_effect_is_pointed_out(caplog, words, idle):
    make_plan(compose(["model=legendre", *words.split()]))
    assert [said.partition(" has no effect")[0] for said in caplog.messages] == idle


def test_past_the_deadline_slow_baselines_and_boosting_are_left_out():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 60))).add_prefix("x")
    plan = make_plan(compose(["data=table", "data.target=x0"]), {"data": frame}, resume=False)
    found = baselines.start(plan, InProcess(), deadline=1.0)()
    assert [*found] == ["constant"]


def test_boosting_and_the_linear_baseline_reach_the_workers_before_the_search():
    plan = make_plan(compose(["data=diabetes", "trials=1", "workers=1"]), resume=False)
    with closing(LocalExecutor(1)) as executor:
        wait = baselines.start(plan, executor)
        next(waves(plan, executor))
    found = wait()  # with the worker gone
    assert len(found["linear"].fits) == len(baselines.RIDGE_LAMS)
    assert found["boosting"].fits[0].score.E_val < found["constant"].fits[0].score.E_val


def test_defaults_follow_rows_columns_and_classes():
    def resolved(rows, columns, classes):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
        frame["y"] = [f"k{c}" for c in rng.integers(classes, size=rows)]
        return make_plan(compose(["data=table", "data.target=y"]), {"data": frame}, False).settings

    small, wide, many = resolved(100, 3, 2), resolved(400, 60, 2), resolved(400, 3, 6)
    assert (small.trials, small.model.embedding, small.model.scaling) == (128, 4, "robust")
    assert (wide.trials, wide.model.embedding, wide.model.scaling) == (16, 2, "sparse")
    assert (wide.space["width"].values, many.space["width"].values) == ((16, 32, 64), (32, 64))
