"""Inputs on which a figure, or a decision, once differed from the delivered model's."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import Ridge

import pipeline
from pipeline.core import scorers
from pipeline.core.metrics import TWINS, Predicted
from pipeline.core.own_metrics import measure_for
from pipeline.core.settings.loss import ScorerMetric
from pipeline.errors import InputError

RIDGE = {"model": "linear", "space": {"lam": 0.01}, "workers": 1}
LOGISTIC = RIDGE | {"space": {"lam": 0.01, "iterations": 200, "lr": 0.1}}


@pytest.fixture
def sweep(occam):
    return lambda rows, *words, **keys: pipeline.sweep(
        rows, "y", settings=words, store=occam.store, **keys
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def days(rng):
    """The target steps up after two thirds of the days."""
    rows = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=300), "a": rng.normal(size=300)}
    )
    rows["late"] = rows.index >= 200
    return rows.assign(y=50 + rows.a + 20 * rows.late + rng.normal(size=300))


def classes(rng, shares, labels, rows=1500):
    y = rng.choice(len(labels), rows, p=shares)
    x = rng.normal(size=(rows, len(labels))) + 1.2 * np.eye(len(labels))[y]
    return pd.DataFrame(x).add_prefix("x").assign(y=np.array(labels)[y])


@pytest.mark.parametrize("refit", ["auto", "true"])
def test_a_test_file_is_not_trained_on_and_all_earlier_rows_are(sweep, days, refit):
    network = (
        "trials=1",
        "space.iterations=400",
        "space.lam=0.01",
        "lam_path=false",
        "space.lr=0.02",
        "stopping=none",
    )
    study = sweep(days[:240], f"refit={refit}", *network, test=days[240:])
    other = sweep(days[:240], f"refit={refit}", *network, test=days[240:].assign(y=0))
    assert study.predict(days).equals(other.predict(days))
    rmse = sk.root_mean_squared_error(days.y[240:], study.predict(days[240:]).prediction)
    assert study.final["rmse_out"] == pytest.approx(rmse) and rmse < 6  # the folds' mean gets 16
    baselines = study.answer["baselines"]
    assert baselines["constant"]["E_out"] == pytest.approx(
        np.mean((days.y[240:] - days.y[:240].mean()) ** 2)
    )
    assert baselines["boosting"]["E_out"] < 4
    assert not study.answer["refit"] and "trained on all rows outside the test set" in repr(study)


def test_a_refit_reads_a_column_and_a_level_that_first_appear_late(sweep, rng, days):
    rows = days[["day", "a"]].assign(promo=(days.index >= 245) * rng.integers(0, 2, 300))
    rows["shop"] = np.where(
        (days.index >= 245) & (days.a > 0), "airport", rng.choice(["b", "c"], 300)
    )
    rows["y"] = 50 + 100 * rows.promo - 30 * (rows.shop == "airport") + rng.normal(size=300)
    study = sweep(rows, **RIDGE)
    new = rows[-3:].assign(promo=[0, 1, 0], shop=["b", "b", "airport"])
    predicted = study.predict(new, interval=0.9)
    assert predicted.prediction.tolist() == pytest.approx([50, 150, 20], abs=2)
    assert ((predicted.high - predicted.low).between(1, 10)).all()
    assert sweep(rows, **RIDGE).record.result.id == study.record.result.id
    assert study.reproduce(rows)["identical"]


def test_a_refit_learns_a_class_that_first_appears_late(sweep, days):
    rows = days[["day", "a"]].assign(y=np.where(days.a > 0, "up", "down"))
    rows.loc[280:, ["a", "y"]] = 6.0, "out"
    study = sweep(rows, "metric=balanced_error", **LOGISTIC)
    assert study.predict(rows[-1:]).prediction.tolist() == ["out"]
    assert study.evaluate(rows)["metrics"]["error_rate"] < 0.1


def test_validation_and_the_baselines_score_predictions_after_their_floor(sweep, rng):
    a = rng.normal(size=20_600)
    rows = pd.DataFrame({"a": a, "y": (50 * a + 5 * rng.normal(size=len(a))).clip(0)})
    study = sweep(rows[:600], "metric=mae", test=rows[600:], **RIDGE)
    truly = sk.mean_absolute_error(
        rows.y[600:],
        Ridge().fit(rows[["a"]][:600], rows.y[:600]).predict(rows[["a"]][600:]).clip(0),
    )
    low, high = study.answer["metric"]["corrected_interval"]
    assert low < truly < high
    assert study.answer["baselines"]["linear"]["E_out"] == pytest.approx(
        study.final["E_out"], rel=0.05
    )


def test_balanced_error_decides_by_factors_among_three_classes(sweep, rng):
    rows = classes(rng, [0.9, 0.06, 0.04], [*"abc"], 3000)
    plain, study = (sweep(rows, f"metric={m}", **LOGISTIC) for m in ("loss", "balanced_error"))
    assert study.final["balanced_error_out"] < 0.35 < 0.5 < plain.final["balanced_error_out"]
    predicted, factors = study.predict(rows), study.answer["metric"]["factors"]
    scores = predicted.filter(like="probability") * [*factors.values()]
    assert (scores.idxmax(axis=1) == "probability_" + predicted.prediction).all()


@pytest.mark.parametrize("labels", [["No", "Yes"], ["No", "Yes", "Later"]])
def test_predictions_follow_the_stated_costs(sweep, rng, labels):
    rows = classes(rng, [0.8, 0.2] if len(labels) == 2 else [0.6, 0.2, 0.2], labels, 6000)

    def cost(*words):
        study = sweep(rows[:1000], *words, test=rows[1000:], **LOGISTIC)
        wrong = study.predict(rows[1000:]).prediction != rows.y[1000:]
        return study.answer["metric"]["out"], np.mean(
            wrong * np.where(rows.y[1000:] == "Yes", 5, 1)
        )

    said, truly = cost("metric=cost", "metric.costs={Yes:5,No:1}")
    assert said == pytest.approx(truly) and truly < 0.85 * cost("metric=error_rate")[1]
    with pytest.raises(InputError, match="no class 'Ye'"):
        cost("metric=cost", "metric.costs={Ye:5}")


def test_costs_may_name_any_label(occam, sweep, rng):
    rows = classes(rng, [0.4, 0.3, 0.3], ["<=50K", ">50K.", "a b: c"], 200)
    typed = sweep(rows, "metric=cost", "metric.costs={>50K.:5, 'a b: c': 2}", **LOGISTIC)
    given = sweep(rows, metric={"kind": "cost", "costs": {">50K.": 5, "a b: c": 2}}, **LOGISTIC)
    assert typed.name == given.name and typed.reproduce(rows)["identical"]
    assert [*typed.answer["metric"]["factors"].values()] == pytest.approx([1 / 8, 5 / 8, 2 / 8])
    assert len(occam.client().search_runs(["1"], "tags.`occam.kind` = 'selection'")) == 1


@pytest.mark.parametrize(
    ("labels", "shares", "words", "positive"),
    [
        (["churn", "stay"], [0.35, 0.65], [], "churn"),
        ([0, 1], [0.25, 0.75], [], 1),
        (["No", "Yes"], [0.2, 0.8], [], "Yes"),
        (["churn", "stay"], [0.35, 0.65], ["data.positive=Stay"], "stay"),
    ],
)
def test_f1_is_of_the_positive_class_and_says_so(sweep, rng, labels, shares, words, positive):
    rows = classes(rng, shares, labels, 400)
    study = sweep(rows[:300], "metric=f1", *words, test=rows[300:], **LOGISTIC)
    f1 = sk.f1_score(rows.y[300:], study.predict(rows[300:]).prediction, pos_label=positive)
    assert study.answer["metric"]["out"] == pytest.approx(f1)
    assert f"Its F1 of {positive} is" in repr(study)


def missed_sales(y, predicted):
    return np.mean((y == "Yes") & (predicted < 0.5))


@pytest.mark.parametrize(
    ("metric", "truth"),
    [
        (
            "average_precision",
            lambda y, p: sk.average_precision_score(y == "bad", p.probability_bad),
        ),
        ("neg_log_loss", lambda y, p: -sk.log_loss(y, p.probability_good)),
        ("accuracy", lambda y, p: sk.accuracy_score(y, p.prediction)),
        (sk.get_scorer("recall"), lambda y, p: sk.recall_score(y, p.prediction, pos_label="bad")),
        (
            sk.make_scorer(sk.fbeta_score, beta=2, pos_label="good"),
            lambda y, p: sk.fbeta_score(y, p.prediction, beta=2, pos_label="good"),
        ),
        (
            sk.make_scorer(
                lambda y, given: np.mean((y == "bad") & (given != y)), greater_is_better=False
            ),
            lambda y, p: -np.mean((y == "bad") & (p.prediction != y)),
        ),
        (
            sk.average_precision_score,
            lambda y, p: sk.average_precision_score(y == "good", p.probability_good),
        ),
    ],
    ids=[
        "by name",
        "of probabilities",
        "of decisions",
        "object",
        "pos_label",
        "labels",
        "function",
    ],
)
def test_a_scorer_is_a_metric_and_shows_its_direction(sweep, rng, metric, truth):
    rows = classes(rng, [0.3, 0.7], ["bad", "good"], 400)
    study = sweep(
        rows[:300],
        "stopping.checkpoints=2",
        "validation=holdout",
        metric=metric,
        test=rows[300:],
        **LOGISTIC,
    )
    found, expected = study.answer["metric"], truth(rows.y[300:], study.predict(rows[300:]))
    assert found["maximize"] and found["out"] == pytest.approx(expected)
    assert study.evaluate(rows[300:])["metric"] == {
        k: pytest.approx(found[k]) for k in ("name", "out", "out_interval")
    }


@pytest.mark.parametrize("name", TWINS)
def test_a_scorers_twin_gives_its_value(name, rng):
    values, y = rng.normal(size=(1, 50)), rng.normal(size=50)
    if not name.startswith("neg_"):
        values, y = np.log(rng.dirichlet([1, 1], 50).T), (y > 0.5) * 1.0
    p, ours = (
        Predicted(values, y, rng.dirichlet(np.ones(50)) * 50),
        measure_for(ScorerMetric(name=name), False),
    )
    assert ours.show(ours.error(p)) == pytest.approx(scorers.score(sk.get_scorer(name), p, True))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"metric": missed_sales}, "y holds codes: 0 for No, 1 for Yes"),
        ({"metric": sk.roc_auc_score, "direction": "minimize"}, "Leave direction out"),
        ({"metric": "avrage_precision"}, "Did you mean.*average_precision"),
        ({"metric": "cost"}, "needs costs"),
        ({"data.positive": "Maybe"}, "no class 'Maybe'"),
    ],
)
def test_a_metric_that_cannot_choose_is_refused(sweep, rng, keys, cause):
    with pytest.raises(InputError, match=cause):
        sweep(classes(rng, [0.5, 0.5], ["No", "Yes"], 100), **keys, **LOGISTIC)


def test_weighted_figures_are_called_so(sweep, rng):
    rows = classes(rng, [0.5, 0.5], ["a", "b"], 200)
    study = sweep(rows.assign(w=1 + 4 * (rows.y == "a")), "data.weight=w", **LOGISTIC)
    assert "of the weighted test rows right" in repr(study) and "weighted log loss)" in repr(study)


def test_a_class_that_is_never_found_is_named(sweep, rng):
    rows = classes(rng, [0.17, 0.16, 0.16, 0.16, 0.16, 0.16, 0.03], [*"abcdef", "rare"])
    rows.iloc[:, :6] += 3 * (rows.y.to_numpy()[:, None] == [*"abcdef"])
    rows.loc[rows.y == "rare", "x0"] += 4.2
    shown = repr(sweep(rows.drop(columns="x6"), **LOGISTIC))
    assert "under a tenth of the rows of rare." in shown and "good fit" not in shown
    assert "metric=balanced_error" in shown


def test_listings_give_the_delivered_model_and_know_one_test_file(occam, sweep, days):
    studies = [sweep(days[first:240], "metric=mae", test=days[240:], **RIDGE) for first in (0, 50)]
    row = occam("studies")["studies"][0]
    assert row["delivered_E_out"] == studies[1].final["E_out"]
    assert f"delivered mae_out {studies[1].final['mae_out']:.4g}" in occam.run("studies")[1]
    assert occam("compare")["same_data"]


def test_evaluate_says_which_of_two_studies_is_better(occam, sweep, rng, tmp_path):
    rows = pd.DataFrame(rng.normal(size=(2300, 2)), columns=["a", "b"])
    rows["y"] = 10 + rows.a + 0.5 * rows.b + rng.normal(size=2300)
    rows[300:].to_csv(file := tmp_path / "new.csv", index=False)
    old = sweep(rows[:300].drop(columns="b"), "metric=mae", "name=old", **RIDGE)
    new = sweep(rows[:300], "metric=rmsle", "name=new", **RIDGE)
    found = occam("evaluate", "old", "new", file)
    errors = [(study.predict(rows[300:]).prediction - rows.y[300:]).abs() for study in (old, new)]
    gap, se = (errors[1] - errors[0]).agg(["mean", "sem"])
    assert (found["difference"]["better"], found["difference"]["by"]) == ("new", "mae")
    assert found["difference"]["mean"] == pytest.approx(gap)
    assert found["difference"]["interval"] == pytest.approx(
        [gap - 2 * se, gap + 2 * se], abs=se / 2
    )
    assert (
        "new is clearly better on these 2,000 rows" in occam.run("evaluate", "old", "new", file)[1]
    )
    assert new.evaluate(file, against=new)["difference"]["better"] is None

    ends = new.predict(rows[300:], interval=0.8)
    alone = new.evaluate(rows[300:][["a", "b"]].to_numpy(), rows.y[300:].to_numpy(), interval=0.8)
    assert alone["coverage"]["share"] == pytest.approx(
        rows.y[300:].between(ends.low, ends.high).mean()
    )
    assert alone["E_out"] == pytest.approx(found["studies"][1]["E_out"])
    with pytest.raises(InputError, match="lack the column 'y'"):
        new.evaluate(rows[["a", "b"]])


def test_cells_are_read_as_what_they_are(sweep, rng, tmp_path):
    count, day = rng.integers(0, 12, 200), pd.date_range("2014-05-01", periods=200)
    rows = pd.DataFrame(
        {"date": day.strftime("%Y%m%dT000000"), "count": [f"{c:02}" if c else "0" for c in count]}
    )
    rows = rows.assign(share=[f"{c}%" for c in rng.integers(1, 100, 200)], y=count)
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    study = sweep(file, "data.task=regression", **RIDGE)
    assert [column.kind for column in study._model.schema.columns] == ["date", "numeric", "numeric"]
    assert study.answer["refit"]  # so it was split by time
    for bare in 1, 2:
        with pytest.raises(InputError, match="not a number in '%'"):
            study.predict(rows[:1].assign(share=bare))
    with pytest.raises(InputError, match="holds 'True'"):
        study.predict(rows[:1].assign(count=True))

    rows.assign(y=np.array(["250.0", "250.00", "250.1"])[count % 3]).to_csv(file, index=False)
    assert sweep(file, "data.task=multiclass", **LOGISTIC).classes == ["250.0", "250.00", "250.1"]


def test_the_advice_for_a_stray_word_touches_only_its_column(sweep, rng):
    rows = pd.DataFrame(
        {"size": rng.normal(size=200).astype(str), "for": rng.choice(["Everyone", "Teen"], 200)}
    )
    rows["y"], rows.loc[7, "size"] = (
        5.0 * (rows["for"] == "Teen") + rng.normal(size=200),
        "Everyone",
    )
    with pytest.raises(InputError, match=r"data\.numeric"):
        sweep(rows, **RIDGE)
    assert sweep(rows, "data.numeric=size", **RIDGE).final["E_out"] < 2


def test_a_line_past_the_limit_is_refused_by_the_limit(sweep, tmp_path):
    (file := tmp_path / "long.csv").write_text("a,y\n" + "1" * 4_100_000 + ",2\n" + "1,2\n" * 20)
    with pytest.raises(InputError, match="over 4,000,000 characters"):
        sweep(file)


def test_y_may_merely_have_the_name_of_a_column(occam, rng):
    x, y = pd.DataFrame({"a": rng.normal(size=50)}), pd.Series(rng.normal(size=50), name="a")
    assert pipeline.sweep(x, y, store=occam.store, **RIDGE).columns == ["a"]


def test_an_estimator_passes_on_the_sweeps_warnings(rng):
    x, y = pd.DataFrame({"id": range(200), "a": rng.normal(size=200)}), rng.normal(size=200)
    y[:10] = -999
    with warnings.catch_warnings(record=True, action="always") as seen:
        pipeline.OccamRegressor(model="linear", trials=2, n_jobs=1).fit(
            x.assign(copy=y), y, np.ones(200)
        )
    said = " ".join(str(warning.message) for warning in seen)
    assert all(part in said for part in ("Left out: id", "often -999", "'copy' alone"))
    assert "occam" not in said


def test_many_classes_take_little_memory(sweep, rng):
    rows = pd.DataFrame(rng.normal(size=(2000, 10))).assign(y=[f"c{i % 150}" for i in range(2000)])
    tracemalloc.start()
    try:
        study = sweep(rows, "trials=4", "space.iterations=2", "lam_path=false", "timeout=1000")
        assert tracemalloc.get_traced_memory()[1] < 6e8 and len(study.classes) == 150
    finally:
        tracemalloc.stop()
