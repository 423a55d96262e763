"""A study of networks or trees gives the same trials, winner and errors on any processor."""

import hashlib
import json
import os
import platform
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from benchmarks.untracked import study
from pipeline.core.settings.search import Sampler
from pipeline.core.settings.space import Choice, Interval
from pipeline.core.trial import Score, Trial
from pipeline.data import targets
from pipeline.model import portable
from pipeline.search.study import Search
from pipeline.selection.answer import answer, to_json

ELSEWHERE = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Sandybridge",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
SHORT = ["trials=24", "space.iterations=tag(log,interval(50,150))"]
STUDIES = {
    "default": [],
    "sine": [*SHORT, "data=sine", "model=plain_mlp", "model.dropout=0.1", "sampler=qmc"],
    "classes": [*SHORT, "data=wine", "model.batch_size=32", "regularizer=weight_elimination"],
    "table": [*SHORT, "data=diabetes", "rule=one_se"],
    "ridge and trees": ["trials=2", "space.iterations=3", "data=diabetes", "model.search_copies=1"],
    "boosting": ["trials=2", "space.iterations=20", "data=iris", "model=boosting", "space.lam=0,1"],
}
# A change to the recipe, the trainer or the search changes these on every processor alike. Then
# record what `python -m tests.test_same_bits` prints.
RECORDED = {
    "default": [0.2, "cc971599a13c"],
    "sine": [0.1, "4015103e5b35"],
    "classes": [0.1, "bcd473726d9d"],
    "table": [10.0, "e0afd5585b24"],
    "ridge and trees": [0.001, "de1fc58f0aaa"],
    "boosting": [0.0, "c9d73d0aeb7e"],
    "proposals": "4d1222344e56",
}
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it imitates another x86 processor")


def digest(values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def proposals(space, multivariate=True):
    """Few distinct values give TPE many ties, among both its observations and its candidates."""
    search, every = Search(space, Sampler(multivariate=multivariate), 0), []
    for first in range(0, 160, 16):
        every += (wave := search.ask(range(first, first + 16)))
        search.tell([Score(Trial(0, p), "complete", abs(sum(p.values()) - 7.3)) for p in wave])
    return every


def results():
    found = {}
    for name, words in STUDIES.items():
        concluded = study(words)
        said = to_json(answer(concluded.result))
        fits = [*concluded.result.trials, *concluded.result.path]
        trials = [(fit.score.trial.params, fit.flat_metrics(), fit.curves) for fit in fits]
        weights = [member.weights["weights"].tolist() for member in concluded.model.members]
        found[name] = [said["best"]["params"]["lam"], digest([said, trials, weights])]
    few, whole = Choice(values=(1, 2, 3)), Interval(low=1, high=6, integer=True)
    searches = [proposals(dict.fromkeys("abc", d), both) for d in (few, whole) for both in (0, 1)]
    return found | {"proposals": digest(searches)}


def elsewhere(*words):
    command, root = [sys.executable, "-m", *map(str, words)], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, env=os.environ | ELSEWHERE, capture_output=True)
    return done.returncode, json.loads(done.stdout or done.stderr)


def test_this_processor_gives_the_recorded_bits():
    assert results() == RECORDED


@x86
def test_another_processor_gives_the_recorded_bits():
    assert elsewhere("tests.test_same_bits") == (0, RECORDED)


@x86
@pytest.mark.parametrize(("model", "tolerance"), [("mlp", 0), ("linear", 1e-6)])
def test_on_another_processor_reproduce_demands_equality(occam, quick, model, tolerance):
    occam("sweep", "data=diabetes", *(quick if model == "mlp" else ["model=linear", "trials=8"]))
    code, result = elsewhere("pipeline", "reproduce", f"store={occam.store}", "--json")
    assert (code, result["tolerance"]) == (0, 0 if result["identical"] else tolerance)
    assert result["identical"] or tolerance
    assert [change.partition(":")[0] for change in result["environment"]] == ["blas"]


def test_the_portable_functions_are_accurate():
    x = np.random.default_rng(0).uniform(-1, 1, 10_000)
    np.testing.assert_allclose(portable.exp(600 * x), np.exp(600 * x), rtol=1e-15)
    for positive in np.exp(600 * x), 1 + x / 1000:
        np.testing.assert_allclose(portable.log(positive), np.log(positive), rtol=1e-15)
    np.testing.assert_allclose(portable.sin_pi(3 * x), np.sin(3 * np.pi * x), atol=3e-15)
    np.testing.assert_allclose(portable.cos_pi(x), np.cos(np.pi * x), atol=1e-15)
    nodes, weights = np.polynomial.legendre.leggauss(256)
    np.testing.assert_allclose(targets.quadrature(), [nodes, weights / 2], atol=1e-14)


def test_weighted_sums_do_not_depend_on_the_order_of_adding():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(256, np.full(256, 1 / 256), 5).astype(float)
    values, order = rng.lognormal(0, 5, (3, 256)) * [[1e-200], [1], [1e200]], rng.permutation(256)
    sums = portable.weighted_sums(counts, values)
    assert np.array_equal(sums, portable.weighted_sums(counts[:, order], values[:, order]))
    exact = sum(Fraction(c) * Fraction(v) for c, v in zip(counts[0], values[1], strict=True))
    assert sums[0, 1] == pytest.approx(float(exact), abs=1e-11 * values[1].max())


if __name__ == "__main__":
    print(json.dumps(results()))
