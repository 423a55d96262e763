"""Metrics against scikit-learn's, and the choices that they drive."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import pipeline
from pipeline.config.compose import compose
from pipeline.core.metrics import MEASURES, Predicted, by_class
from pipeline.core.scoring import Scorer
from pipeline.errors import InputError
from pipeline.selection.answer import answer
from pipeline.study.plan import make_plan
from pipeline.study.sweep import untracked

SMALL = ["trials=6", "space.iterations=60", "space.width=8", "model.copies=1", "workers=1"]


def classified(classes, rng, rows=300):
    y = rng.choice(classes, rows, p=np.arange(classes, 0, -1) / sum(range(classes + 1)))
    odds = np.exp((rng.normal(size=(classes, rows)) + (np.arange(classes)[:, None] == y)).round())
    return np.log(odds / odds.sum(axis=0)), y


def truth(name, values, y, weight):
    options, two, given = {"sample_weight": weight}, len(values) == 2, values.argmax(axis=0)
    if name == "auc":
        scores = [values[1] - values[0]] if two else values
        sides = zip(range(two, len(values)), scores, strict=True)
        return np.mean([sk.roc_auc_score(y == c, s, **options) for c, s in sides])
    return {
        "rmse": lambda: sk.root_mean_squared_error(y, values[0], **options),
        "mae": lambda: sk.mean_absolute_error(y, values[0], **options),
        "r2": lambda: sk.r2_score(y, values[0], **options),
        "rmsle": lambda: sk.root_mean_squared_log_error(y, values[0], **options),
        "error_rate": lambda: sk.zero_one_loss(y, given, **options),
        "balanced_error": lambda: 1 - sk.balanced_accuracy_score(y, given, **options),
        "f1": lambda: sk.f1_score(y, given, average="binary" if two else "macro", **options),
    }[name]()


CASES = [(name, 0) for name in ("rmse", "mae", "r2", "rmsle")]
CASES += [(n, c) for n in ("auc", "error_rate", "balanced_error", "f1") for c in (2, 4)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "classes"), CASES)
def test_a_metric_and_each_rows_influence_are_scikit_learns(name, classes, weighted):
    rng, measure = np.random.default_rng(0), MEASURES[name]
    y = rng.gamma(2, size=300)
    values, y = classified(classes, rng) if classes else ((y + rng.random(300))[None], y)
    weight = rng.gamma(2, size=300) if weighted else np.ones(300)
    predicted = Predicted(values, y, weight / weight.mean() if weighted else None)
    losses = measure.losses(predicted)
    assert measure.show(losses.mean()) == pytest.approx(truth(name, values, y, weight), rel=1e-9)
    assert measure.error(predicted) == pytest.approx(losses.mean())
    # Counting some rows a little more moves the mean of the rows' losses as it moves the metric.
    # R² is left out, as it keeps the variance of all rows.
    counts = 1 + 1e-4 * rng.normal(size=300)
    moved = measure.show(np.average(losses, weights=counts)) - measure.show(losses.mean())
    truly = truth(name, values, y, weight * counts) - truth(name, values, y, weight)
    assert name == "r2" or moved == pytest.approx(truly, rel=0.01)


def test_precision_and_recall_are_scikit_learns():
    values, y = classified(4, np.random.default_rng(1))
    found = by_class(Predicted(values, y))
    precision, recall, _, rows = sk.precision_recall_fscore_support(
        y, values.argmax(axis=0), average=None
    )
    for key, wanted in ("precision", precision), ("recall", recall), ("share", rows / 300):
        assert [found[f"{key}/{c}"] for c in range(4)] == pytest.approx(wanted)


def test_the_absolute_error_on_a_synthetic_target_includes_its_noise():
    split = make_plan(compose(["data=sine", "data.noise_variance=4", "loss=absolute"])).split
    found = Scorer(split).held_out(split.folds[0].test.y[None])
    assert found.E_out == pytest.approx(2 * np.sqrt(2 / np.pi), rel=0.01)
    assert found.metrics["rmse_out"] == pytest.approx(2)
    assert found.metrics["r2_out"] == pytest.approx(0.5 / 4.5)


def test_the_users_metric_needs_no_weights_on_a_synthetic_target():
    values = {"metric": lambda y, predicted: np.mean((y - predicted) ** 2)}
    split = make_plan(compose(["data=sine"], values)).split
    found = Scorer(split).held_out(0 * split.folds[0].test.y[None])
    assert found.metrics["custom_out"] == pytest.approx(0.6, rel=0.01)


def rare(seed, rows=500):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    sick = rng.random(rows) < 1 / (1 + np.exp(3 - 1.5 * frame.a))
    return frame.assign(y=np.where(sick, "sick", "well"))


def concluded(frames, *words, **values):
    settings = compose(["data=table", "data.target=y", *SMALL, *words], values)
    return untracked(make_plan(settings, frames, resume=False))


def answered(frames, *words, **values):
    return answer(concluded(frames, *words, **values).result)


def test_a_threshold_is_chosen_stored_and_used(occam):
    train, test = rare(0), rare(1, 2000)
    options = {"test": test, "settings": SMALL, "store": occam.store, "metric": "f1"}
    swept = pipeline.sweep(train, "y", **options)
    study = pipeline.load(store=occam.store)
    assert study.answer == swept.answer
    found, predicted = study.answer["metric"], study.predict(test)
    sick = predicted.prediction == "sick"
    assert sick.equals(predicted.probability_well <= found["threshold"])
    assert found["out"] == pytest.approx(sk.f1_score(test.y == "sick", sick))
    assert found["out"] > sk.f1_score(test.y == "sick", predicted.probability_sick > 0.5)
    assert found["corrected_interval"][0] < found["out"] < found["corrected_interval"][1]
    auc = sk.roc_auc_score(test.y == "sick", predicted.probability_sick)
    assert study.final["metrics"]["auc"] == study.final["auc_out"] == pytest.approx(auc)
    assert study.final["classes"][0]["recall"] == pytest.approx(sick[test.y == "sick"].mean())
    assert study.reproduce(train, "y", test=test)["identical"]


def test_the_metric_drives_stopping_and_selection_and_test_rows_do_not():
    train, words = rare(0), ["metric=auc", "rule=min"]
    results = [concluded({"data": train, "test": rare(seed)}, *words).result for seed in (1, 2)]
    (one, other), fits = map(answer, results), results[0].trials
    for fit in fits:
        assert fit.metrics["auc_val"] == pytest.approx(1 - min(fit.score.curve))
        assert fit.metrics["E_val"] == fit.curves["E_val"][fit.score.steps.index(fit.score.step)]
    best = max(fits, key=lambda fit: fit.metrics["auc_val"])
    assert one.best.trial == best.score.trial.number
    assert one.final.members == other.final.members
    unseen = {"out": None, "out_interval": None}
    assert replace(one.metric, **unseen) == replace(other.metric, **unseen)


def test_the_users_metric_chooses_as_the_same_built_in_one():
    frames, words = {"data": rare(0, 200)}, ["stopping.checkpoints=2", "lam_path=false", "rule=min"]

    def pairs(y, chance):
        return np.mean(chance[y == 1][:, None] > chance[y == 0])

    ours = answered(frames, *words, metric="auc")
    theirs = answered(frames, *words, metric=pairs, direction="maximize")
    assert (theirs.best.trial, theirs.best.step) == (ours.best.trial, ours.best.step)
    assert theirs.best.metrics["custom_val"] == pytest.approx(ours.best.metrics["auc_val"])
    assert theirs.metric.corrected == pytest.approx(ours.metric.corrected, abs=0.04)
    widths = [np.ptp(said.metric.corrected_interval) for said in (ours, theirs)]
    assert 0.5 < widths[0] / widths[1] < 2


def test_one_of_scikit_learns_metrics_is_taken_as_it_is():
    words = ["data=diabetes", "model=linear", "trials=4", "lam_path=false", "workers=2"]
    ours, theirs = (
        answer(untracked(make_plan(compose([*words, f"metric={name}"]), resume=False)).result)
        for name in ("mae", "sklearn.metrics:mean_absolute_error")
    )
    assert theirs.metric.out == pytest.approx(ours.metric.out)


def test_balanced_classes_leave_precision_a_share_of_rows():
    test = rare(1, 2000)
    found = concluded({"data": rare(0), "test": test}, "data.weight=balanced", "lam_path=false")
    sick, said = test.y == "sick", found.model.predict(test).prediction == "sick"
    row = answer(found.result).final.classes[0]
    assert (row.share, row.precision) == pytest.approx((sick.mean(), sick[said].mean()))


def test_r2_is_corrected_as_the_squared_error_is_even_on_a_few_rows():
    table = pd.DataFrame({"x": [*np.linspace(0, 1, 11), 3]})
    table["y"] = table.x + np.random.default_rng(0).normal(0, 0.2, 12)
    frames = {"data": table, "test": table + 0.01}
    r2, rmse = (answered(frames, f"metric={m}").metric.corrected for m in ("r2", "rmse"))
    assert 1 - r2 == pytest.approx(rmse**2 / table.y.var(ddof=0))


def test_a_polynomial_reaches_a_quantile_of_a_large_target():
    x = np.random.default_rng(0).uniform(0, 9, 400)
    table = pd.DataFrame(
        {"x": x, "y": 5000 + 100 * x + np.random.default_rng(1).normal(0, 50, 400)}
    )
    words = "data=table data.target=y model=legendre loss=quantile loss.level=0.9 workers=1"
    plan = make_plan(
        compose([*words.split(), "space.order=1", "space.lam=0"]), {"data": table}, False
    )
    below = table.y < untracked(plan).model.predict(table).prediction
    assert below.mean() == pytest.approx(0.9, abs=0.04)


def test_choosing_among_models_of_noise_earns_no_auc():
    rng, raw, corrected = np.random.default_rng(0), [], []
    for seed in range(6):
        frame = rare(seed, 120).assign(y=rng.integers(2, size=120))
        found = concluded({"data": frame}, "metric=auc", "lam_path=false", f"seed={seed}")
        raw.append(1 - found.result.evidence.raw)
        corrected.append(answer(found.result).metric.corrected)
    assert abs(np.mean(corrected) - 0.5) < 0.05
    assert np.mean(raw) > np.mean(corrected) + 0.02


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("data=iris metric=mae", "does not fit a target of classes"),
        ("metric=auc", "does not fit a target of numbers"),
        ("metric=error_rate", "does not fit a target of numbers"),
        ("metric=rmsle", "must not be negative"),
        ("direction=maximize", "Occam knows the direction"),
        ("metric=math:sqrt", "metric=math:sqrt failed"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_training(words, said):
    with pytest.raises(InputError, match=said):
        make_plan(compose(words.split()), resume=False)
