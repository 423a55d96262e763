import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from pipeline.reports.text import number

POLYNOMIAL = ["model=legendre", "sampler=grid"]
OWN = """
from torch import nn

def build(inputs, outputs, hidden, act):
    bend = nn.Tanh() if act == "tanh" else nn.ReLU()
    return nn.Sequential(nn.Linear(inputs, hidden), bend, nn.Linear(hidden, outputs))
"""


def test_a_network_gets_every_figure_and_the_answer_first(report, quick):
    answer, page = report(*quick, "trials=12", "space.width=4,8", "space.depth=1,2")
    assert page.figures == [
        *("validation", "lam-steps", "learning", "fit", "baselines"),
        *("map", "agreement", "progress", "importance"),
    ]
    best = answer["best"]
    assert f"The best λ is {number(best['params']['lam'])}" in page.parts["top"]
    for value in best["E_in"], best["E_val"], best["E_out"], answer["final"]["E_out"]:
        assert number(value) in page.parts["top"]
    assert f"stops at step {best['step']}" in page.parts["learning"]
    assert "E_val by depth × width" in page.parts["map"]
    assert number(answer["rules"]["min"]["E_val"]) in page.parts["map"]
    assert "with early stopping" in page.parts["validation"]
    assert f"{best['E_val']:.3g}" in page.parts["lam-steps"]
    assert len(page.source) < 80_000
    assert not {tag for _, tag, _ in page.elements} & {"script", "link", "img", "iframe"}
    assert not re.search(r"https?:|url\(|@import|src=", page.source)


def test_the_validation_curve_draws_the_path_and_the_page_has_one_lam(report, occam, tmp_path):
    _, page = report(
        *POLYNOMIAL, "data.n=40", "space.order=12", "space.lam=0,0.001,0.03,0.3,0.4,30"
    )
    occam("export", "-o", tmp_path / "trials.csv")
    trials = pd.read_csv(tmp_path / "trials.csv").query("stage == 'path'")
    lowest = trials.loc[trials.E_val.idxmin()]
    assert f"The best λ is {lowest.lam:g} " in page.parts["top"]
    assert "one-standard-error" not in page.source
    dots = [a for part, tag, a in page.elements if (part, tag) == ("validation", "circle")][:6]
    assert np.all(np.diff([float(dot["cx"]) for dot in dots]) > 0)  # λ = 0 has a place, too
    heights = [-float(dot["cy"]) for dot in dots]
    assert list(np.argsort(heights)) == list(np.argsort(trials.E_val))


@pytest.mark.parametrize(
    ("words", "heading", "figures"),
    [
        (["space.order=3,10", "space.lam=0.01,1"], "The best λ", "validation along-order"),
        (["space.order=10", "space.C=0.1,1,10"], "The best C is 10", "validation"),
        (["space.order=3,10", "space.lam=0"], "with λ fixed at 0", "along-order"),
        (["space.order=10", "sampler=qmc", "trials=3", "lam_path=false"], "best λ", "validation"),
        (["sampler=qmc", "trials=3", "lam_path=false"], "best λ", "along-lam along-order"),
        (["space.order=10", "space.lam=0,1", "data.noise_variance=0"], "λ is 0", "validation"),
    ],
)
def test_closed_forms(report, words, heading, figures):
    _, page = report(*POLYNOMIAL, *words)
    assert heading in page.parts["top"]
    assert set(page.figures) == {"fit", "baselines", "agreement", "progress", *figures.split()}


def test_one_trial(report):
    _, page = report(*POLYNOMIAL, "space.order=0", "space.lam=0")
    assert "One trial, at λ = 0" in page.parts["top"]
    assert page.figures == ["fit", "baselines"]


def test_diverged_trials_are_counted_and_explained(report, quick):
    answer, page = report(
        *quick, "data=xor", "model=plain_mlp", "model.optimizer=sgd", "space.lr=0.01,1e6"
    )
    count = answer["statuses"]["diverged"]
    assert f"Not shown: {count} trial" in page.parts["progress"]
    assert "Lower the top of space.lr" in page.parts["advice"]
    assert {"fit", "residuals"} <= set(page.figures)


def test_a_search_that_timed_out_says_so(report):
    answer, page = report("timeout=0.01", "space.width=8", "space.depth=1")
    assert answer["trials"] < 32 and "The timeout ended the search" in page.parts["advice"]


def test_custom_model_with_keys_of_its_own(report, tmp_path):
    (tmp_path / "net.py").write_text(OWN)
    _, page = report(
        *("model=custom", f"model.build={tmp_path / 'net.py'}:build", "sampler=grid"),
        *("space.hidden=2,4", "space.act=tanh,relu", "validation=holdout"),
        *("space.lam=0.1", "space.lr=0.01", "space.iterations=8"),
    )
    assert all(word in page.parts["map"] for word in ("hidden", "act", "tanh", "relu"))
    assert {"learning", "fit"} <= set(page.figures)


def table(folder, labels, target="y", shuffle_test=False):
    """Overrides for a table whose class follows its first column, with noise."""
    rng = np.random.default_rng(0)
    for name in "train", "test":
        kind = np.arange(180) % len(labels)
        x = {"<b>a</b>": kind + rng.normal(0, 0.6, 180), "b": rng.normal(size=180)}
        y = np.array(labels)[rng.permutation(kind) if shuffle_test and name == "test" else kind]
        pd.DataFrame(x | {target: y}).to_csv(folder / f"{name}.csv", index=False)
    files = f"data.path={folder / 'train.csv'}", f"data.test_path={folder / 'test.csv'}"
    model = "model=linear", "trials=2", "space.iterations=60"
    return "data=table", *files, f"data.target={target}", *model


def test_the_confusion_matrix_is_scikit_learns_and_words_stay_text(report, occam, tmp_path):
    labels, target = ['"><img src=x>', "<script>1</script>", "{{ 7*7 }}"], "</title><u>&y"
    _, page = report(*table(tmp_path, labels, target), "name=<em>it's</em>")
    assert not {tag for _, tag, _ in page.elements} & {"script", "img", "u", "em"}
    assert all(word in page.text for word in [*labels, target, "<em>it's</em>", "<b>a</b>"])

    occam("predict", tmp_path / "test.csv", "-o", tmp_path / "out.csv")
    actual, out = pd.read_csv(tmp_path / "test.csv")[target], pd.read_csv(tmp_path / "out.csv")
    cells = re.findall(r'<td class="cell[^>]*>(\d*)</td>', page.source)
    expected = confusion_matrix(actual, out.prediction, labels=labels)
    assert [int(cell or 0) for cell in cells] == expected.ravel().tolist()


def test_rare_classes_share_a_row(report, tmp_path):
    _, page = report(*table(tmp_path, [f"class {i:02}" for i in range(15)]))
    cells = re.findall(r'<td class="cell[^>]*>(\d*)</td>', page.source)
    assert (len(cells), sum(int(cell or 0) for cell in cells)) == (12 * 12, 180)
    assert "4 others" in page.parts["confusion"]


def test_advice_does_not_depend_on_the_test_rows(report, tmp_path):
    first, plain = report(*table(tmp_path, ["p", "q"]), "name=s")
    second, spoilt = report(*table(tmp_path, ["p", "q"], shuffle_test=True), "name=t")
    assert second["best"]["E_out"] > 1.5 * first["best"]["E_out"]
    before, after = (page.parts["advice"].split("The record")[0] for page in (plain, spoilt))
    assert before == after


@pytest.mark.parametrize(
    ("words", "verdict", "step"),
    [
        (["data.n=40", "space.order=15", "space.lam=0.01"], "It overfits", "Sweep it"),
        (["data.n=2000", "space.order=3,4", "space.lam=0"], "It may underfit", "space.order=4,8"),
        (["space.order=0", "space.lam=0"], "It underfits", "space.order=0,1"),
        (["data.n=2000", "space.order=10,40", "space.lam=0"], "No clear sign", "More rows"),
    ],
)
def test_verdicts_on_a_target_of_order_ten(report, words, verdict, step):
    _, page = report(*POLYNOMIAL, *words)
    assert page.parts["advice"].startswith(verdict)
    assert step in page.parts["advice"]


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
    monkeypatch.setattr("pipeline.reports.page.render", lambda found: 1 / 0)
    answer = occam("sweep", *POLYNOMIAL, "space.order=3", "space.lam=1")
    assert "without a report" in caplog.text
    assert occam("select")["best"] == answer["best"]
