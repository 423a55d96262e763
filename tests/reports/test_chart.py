import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kruskal

from pipeline.core.trial import Score, Trial
from pipeline.reports.chart import Axis
from pipeline.reports.search_figures import groups, importances

sizes = st.floats(1e-100, 1e100)
numbers = st.one_of(st.just(0.0), sizes, sizes.map(lambda size: -size), st.floats(1, 1.001))


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(numbers, min_size=1, max_size=5), st.sampled_from([True, False, None]))
def test_an_axis_holds_its_values_in_order_under_distinct_ticks(values, log):
    axis = Axis("", values, log)
    shares = axis.share(sorted(values))
    assert np.all((shares > 0) & (shares < 1)) and np.all(np.diff(shares) >= 0)
    places, texts = zip(*axis.ticks(), strict=True)
    assert 2 <= len(set(texts)) == len(texts) <= 10
    assert all(-1e-6 <= place <= 1 + 1e-6 for place in places)


@pytest.mark.parametrize(
    ("values", "log", "texts"),
    [
        ([0, 1e-4, 1], True, ["0", "10⁻⁴", "0.001", "0.01", "0.1", "1"]),
        ([-1, 1], False, ["−1", "−0.5", "0", "0.5", "1"]),
        ([0.1, 2], None, ["0.1", "0.2", "0.5", "1", "2"]),
        ([1e9 + 1, 1e9 + 4], False, [f"1,000,000,00{i}" for i in range(1, 5)]),
        ([0, 4e9], False, ["0", "10⁹", "2×10⁹", "3×10⁹", "4×10⁹"]),
    ],
)
def test_ticks_are_round(values, log, texts):
    assert [text for _, text in Axis("", values, log).ticks()] == texts


def test_importance_is_the_effect_size_of_kruskal_and_wallis():
    rng = np.random.default_rng(0)
    params = [
        {"strong": float(rng.random()), "weak": str(rng.choice(["a", "b"])), "idle": i % 3}
        for i in range(200)
    ]
    errors = np.array([(p["strong"] - 0.5) ** 2 + 0.04 * (p["weak"] == "a") for p in params])
    errors[:9] = np.inf  # diverged, and so tied
    scores = [Score(Trial(0, p), "complete", e) for p, e in zip(params, errors, strict=True)]
    found = importances(scores, ["idle", "weak", "strong"])
    assert list(found) == ["strong", "weak", "idle"] and found["idle"] < 0.02
    fifths = np.array_split(np.argsort([p["strong"] for p in params]), 5)
    H = kruskal(*(errors[fifth] for fifth in fifths)).statistic
    assert found["strong"] == pytest.approx((H - 5 + 1) / (200 - 5))


def test_groups_are_named_by_what_they_hold():
    index, names = groups([128, 16, 32, 16], 6)
    assert (index.tolist(), names) == ([2, 0, 1, 0], ["16", "32", "128"])
    assert groups(range(1, 10), 3)[1] == ["1 to 3", "4 to 6", "7 to 9"]
    assert groups(["none", 0.5, True], 2)[1] == ["0.5", "True", "none"]
