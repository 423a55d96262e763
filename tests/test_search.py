"""What the search proposes."""

from collections import Counter

import numpy as np
import pytest

from pipeline.core.settings.search import Sampler
from pipeline.core.settings.space import Choice, Interval
from pipeline.core.trial import Score, Trial
from pipeline.search.study import Search
from pipeline.search.tpe import PortableTPE

SPACE = {
    "depth": Interval(low=1, high=4, integer=True),
    "width": Choice(values=(64, 4, 256, 16, 8, 128, 32, 512)),
    "lam": Interval(low=1e-4, high=10.0, log=True),
}


def error(params):
    apart = params["depth"] - 2, np.log2(params["width"] / 32), np.log10(params["lam"] / 0.1)
    return float(np.sum(np.square(apart)))


@pytest.mark.parametrize("seed", range(5))
def test_the_first_wave_covers_every_depth_and_width_evenly(seed):
    wave = Search(SPACE, Sampler(), seed).ask(range(16))
    assert Counter(p["depth"] for p in wave) == dict.fromkeys(range(1, 5), 4)
    assert Counter(p["width"] for p in wave) == dict.fromkeys(SPACE["width"].values, 2)


def test_tpe_learns_and_takes_widths_in_their_order():
    def last_waves(kind, seed):
        search, every = Search(SPACE, Sampler(kind=kind), seed), []
        for first in range(0, 64, 16):
            every += (wave := search.ask(range(first, first + 16)))
            search.tell([Score(Trial(0, p), "complete", error(p)) for p in wave])
        return every[32:]

    tpe, random = ([p for s in range(6) for p in last_waves(kind, s)] for kind in ("tpe", "random"))
    assert np.mean([*map(error, tpe)]) < np.mean([*map(error, random)]) / 2
    widths = Counter(p["width"] for p in tpe)
    assert widths[16] + widths[64] > 3 * (widths[4] + widths[512])


def test_a_space_of_one_point_trains_once(occam):
    assert occam("sweep", "model=linear", "space.lam=0")["trials"] == 1


@pytest.mark.parametrize("multivariate", [True, False])
def test_ranking_once_a_wave_proposes_what_optunas_own_steps_do(multivariate, monkeypatch):
    space = {"a": Interval(low=0, high=1), "b": Interval(low=1, high=6, integer=True)}
    space["c"] = Choice(values=("x", "y"))

    def proposals():
        search, every = Search(space, Sampler(multivariate=multivariate), 0, {"b": {"c": "x"}}), []
        for first in range(0, 64, 16):
            every += (wave := search.ask(range(first, first + 16)))
            search.tell([Score(Trial(0, p), "complete", p["a"] + p.get("b", 3)) for p in wave])
        return every

    ours = proposals()
    monkeypatch.delattr(PortableTPE, "_sample")
    assert proposals() == ours


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc"])
def test_a_wave_that_trains_in_parts_gives_the_same_study(occam, quick, sampler, monkeypatch):
    found = []
    for name, share in ("whole", float("inf")), ("parts", 0):
        monkeypatch.setattr("pipeline.study.search.SLOW_SAMPLING", share)
        said = occam("sweep", *quick, f"sampler={sampler}", "trials=15", f"name={name}")
        found.append((said | {"study": ""}, [*occam.record(name).result.trials]))
    assert found[0] == found[1]
