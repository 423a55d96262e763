import re
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics

from pipeline.reports.text import number, short

POLYNOMIAL = ["model=legendre", "sampler=grid"]
OBJECTIVE = """
def train(trial, x, lam, momentum=0.0):
    if x > 3:
        raise ValueError("x is <u>too</u> large")
    value = momentum - (x - 1) ** 2
    for step in 1, 5, 20:
        trial.report(value - 1 / step, step)
    return {"E_val": value, "parameters": 100 * (x + 5)}

def plain(x):
    return x

def mean(fold, shift):
    return [fold.y_train.mean() + shift] * len(fold.x_predict)
"""


def test_a_network_gets_every_figure_and_the_answer_first(network):
    page, answer = network, network.answer
    assert page.figures == [
        *("baselines", "lam", "validation", "fit", "residuals", "columns", "learning"),
        *("lam-steps", "map", "front", "agreement", "progress", "importance"),
    ]
    best = answer.best
    predicted = page.conclusion.model.predict(page.test).prediction
    rmse = metrics.root_mean_squared_error(page.test.price, predicted)
    mae = metrics.mean_absolute_error(page.test.price, predicted)
    for said in page.parts["top"], page.terminal:
        assert f"The best λ is {number(best.params['lam'])}" in said
        assert f"misses price by {mae:,.0f} on average (MAE), with RMSE {rmse:,.0f}" in said
        assert all(number(best.metrics[key]) in said for key in ("E_in", "E_val", "E_out"))
    assert not re.search(r"\de\+", page.terminal + page.text.partition("Every setting")[0])
    assert len(page.terminal.splitlines()) <= 25
    assert page.parts["columns"].index("area") < page.parts["columns"].index("age")
    assert f"stops at step {best.step}" in page.parts["learning"]
    assert short(answer.rules["min"].metrics["E_val"]) in page.parts["map"]
    assert "with early stopping" in page.parts["validation"]
    assert short(best.metrics["E_val"]) in page.parts["lam-steps"]
    assert len(page.source) < 80_000
    assert not {tag for _, tag, _ in page.elements} & {"script", "link", "img", "iframe"}
    assert not re.search(r"https?:|url\(|@import|src=", page.source)


def test_the_validation_curve_draws_the_path_and_the_page_has_one_lam(report):
    page = report(*POLYNOMIAL, "data.n=40", "space.order=12", "space.lam=0,0.001,0.03,0.3,0.4,30")
    path = [fit.score for fit in page.conclusion.result.path]
    lowest = min(path, key=lambda score: score.E_val)
    assert f"The best λ is {lowest.trial.params['lam']:g} " in page.parts["top"]
    assert "one-standard-error" not in page.source
    dots = [a for part, tag, a in page.elements if (part, tag) == ("validation", "circle")][:6]
    assert np.all(np.diff([float(dot["cx"]) for dot in dots]) > 0)  # λ = 0 has a place, too
    heights = [-float(dot["cy"]) for dot in dots]
    assert list(np.argsort(heights)) == list(np.argsort([score.E_val for score in path]))


@pytest.mark.parametrize(
    ("words", "heading", "figures"),
    [
        ("space.order=3,10 space.lam=0.01,1", "The best λ", "lam validation along-order front"),
        ("space.order=10 space.C=0.1,1,10", "The best C is 10", "validation"),
        ("space.order=3,10 space.lam=0", "with λ fixed at 0", "along-order front"),
        ("space.order=10 sampler=qmc trials=3 lam_path=false", "best λ", "validation"),
        ("sampler=qmc trials=3 lam_path=false", "best λ", "along-lam along-order front"),
        ("space.order=10 space.lam=0,1 data.noise_variance=0", "λ is 0", "lam validation"),
    ],
)
def test_closed_forms(report, words, heading, figures):
    page = report(*POLYNOMIAL, *words.split())
    assert heading in page.parts["top"]
    assert set(page.figures) == {"fit", "baselines", "agreement", "progress", *figures.split()}


def test_one_trial(report):
    page = report(*POLYNOMIAL, "space.order=0", "space.lam=0")
    assert "One trial, at λ = 0" in page.parts["top"]
    assert page.figures == ["baselines", "fit"]


def test_an_objective_with_failures_text_keys_and_a_conditional_key(report, tmp_path):
    (tmp_path / "mine.py").write_text(OBJECTIVE)
    page = report(
        *(f"objective={tmp_path / 'mine.py'}:train", "direction=maximize", "sampler=grid"),
        *("space.x=-2,0,1,4", "space.lam=u,v", "space.momentum=0.25,0.5", "when.momentum.lam=v"),
        "pruner=none",
    )
    assert page.figures == ["learning", "map", "front", "progress", "importance"]
    assert "wins by the highest E_val" in page.terminal and "E_val 0.5\n" in page.terminal
    ranked = re.findall(r"<tbody.*?><tr><td>\d+</td><td>(.*?)</td>", page.source)
    assert [*map(float, ranked)] == [0.5, 0.25, 0, -0.5, -0.75, -1, -8.5, -8.75, -9]
    for said in page.parts["advice"], page.terminal:
        assert "3 trials failed, most often with: ValueError: x is <u>too</u> large" in said
    assert "occam predict" not in page.text + page.terminal


def test_an_objective_that_only_returns_a_number(report, tmp_path):
    (tmp_path / "mine.py").write_text(OBJECTIVE)
    page = report(f"objective={tmp_path / 'mine.py'}:plain", "space.x=-1,0,2", "sampler=grid")
    assert page.figures == ["along-x", "progress"] and "E_val -1\n" in page.terminal


def test_a_fold_function_is_compared_and_delivers_nothing(report, tmp_path):
    (tmp_path / "mine.py").write_text(OBJECTIVE)
    words = "data=sine", "space.shift=0,1", "sampler=grid", "metric=r2"
    page = report(f"objective={tmp_path / 'mine.py'}:mean", *words)
    assert page.advice.verdict == "It finds little to learn"
    assert number(page.answer.best.metrics["r2_val"]) in page.parts["leaders"]
    for said in page.text, page.terminal:
        assert "Your function" in said and "Its R² is" in said
        assert "Model" not in said and "occam predict" not in said


def test_the_classes_are_scikit_learns_and_words_stay_text(of_classes):
    labels, target = ['"><img src=x>', "<script>1</script>", "{{ 7*7 }}"], "</title><u>&E_val"
    page, test = of_classes(labels, "name=<em>it's</em>", target=target)
    assert not {tag for _, tag, _ in page.elements} & {"script", "img", "u", "em"}
    assert all(word in page.text for word in [*labels, target, "<em>it's</em>", "<b>a</b>"])
    assert "<th>E_in</th>" in page.source  # the column, which is no error

    pair = test[target], page.conclusion.model.predict(test).prediction
    cells = re.findall(r'<td class="cell[^>]*>(\d*)</td>', page.source)
    expected = metrics.confusion_matrix(*pair, labels=labels).ravel().tolist()
    assert [int(cell or 0) for cell in cells[:9]] == expected
    scores = metrics.precision_recall_fscore_support(*pair, labels=labels, average=None)
    for said in page.text, " ".join(page.terminal.split()):
        for label, precision, recall in zip(labels, *scores[:2], strict=True):
            assert f"{label} 33.3% {precision:.1%} {recall:.1%}" in said
        assert f"Always guessing {labels[0]} gets 33.3%" in said


def test_many_classes_are_all_listed_with_the_commonest_mistakes(fifteen):
    page, test = fifteen
    pairs = zip(test.y, page.conclusion.model.predict(test).prediction, strict=True)
    wrong = Counter(
        f"\u2068{actual}\u2069 → \u2068{given}\u2069" for actual, given in pairs if actual != given
    )
    shown = re.findall(r"<th>([^<]* → [^<]*)</th><td><div.*?</div>(\d+)", page.source)
    assert [(pair, int(count)) for pair, count in shown] == wrong.most_common(12)
    assert all(f"{label} 6.7%" in page.parts["classes"] for label in test.y)
    assert len(page.terminal.splitlines()) <= 25


def test_advice_does_not_depend_on_the_test_rows(of_classes):
    plain, spoilt = (of_classes(["p", "q"], "name=s", shuffle_test=s)[0] for s in (False, True))
    assert spoilt.answer.final.E_out > 1.5 * plain.answer.final.E_out
    assert plain.advice == spoilt.advice


def test_the_answer_names_a_copy_that_occam_report_can_restore(occam, tmp_path):
    _, out, _ = occam.run("sweep", *POLYNOMIAL, "space.order=3", "space.lam=1", "name=s")
    copy = occam.store / "studies" / "s" / "report.html"
    assert f"Report: {copy}" in out
    written = copy.read_bytes()
    copy.unlink()
    assert occam.run("report")[1].strip() == str(copy)
    occam("report", "s", "-o", tmp_path / "mine.html")
    assert copy.read_bytes() == (tmp_path / "mine.html").read_bytes() == written
    code, _, err = occam.run("report", "-o", tmp_path / "data.csv")
    assert code == 2 and "ends in .html" in err


def test_a_failed_report_does_not_cost_the_result(occam, monkeypatch, caplog):
    monkeypatch.setattr("pipeline.reports.page.render", lambda *_: 1 / 0)
    answer = occam("sweep", *POLYNOMIAL, "space.order=3", "space.lam=1")
    assert "without a report" in caplog.text
    assert occam("select")["best"] == answer["best"]
