"""A quick version of benchmarks/verdicts.py, and the comparison that verdicts rest on."""

import numpy as np
import pytest

from benchmarks.untracked import study
from benchmarks.verdicts import PROBLEMS, given
from pipeline.reports.verdict import CLEAR_PATTERN, pattern
from pipeline.selection.answer import answer
from pipeline.selection.bootstrap import Bootstrap


def test_verdicts_are_right_on_problems_that_were_made_to_deserve_them():
    slow = ("network", "class")
    jobs = [(name, seed) for name in PROBLEMS for seed in range(2000, 2003)]
    jobs = [job for job in jobs if not any(word in job[0] for word in slow)]
    wrong = [job for job in jobs if given(job) != PROBLEMS[job[0]][0]]
    assert len(wrong) <= len(jobs) / 10, wrong


def test_noise_is_seldom_taken_for_a_pattern_however_it_is_spread():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        x = rng.normal(size=(60, 2))
        noise = rng.standard_t(2, 60) * np.exp(x[:, 0])
        found += [pattern(x, noise[None]), pattern(np.tile(x, (2, 1)), np.tile(noise, (1, 2)))]
    assert np.mean(np.array(found) > CLEAR_PATTERN) < 0.02


def test_a_rival_with_a_wild_fold_does_not_hide_that_the_winner_beats_a_constant():
    grid = ["model=legendre", "space.order=range(2,8)", "space.lam=0,0.01,1", "sampler=grid"]
    said = answer(study(grid).result)
    assert said.final.E_out < said.baselines["constant"].E_out / 3
    assert said.baselines["constant"].ours_is == "better"


@pytest.mark.parametrize("degrees", [1.5, 30])
def test_of_two_equal_models_with_heavy_tails_neither_is_often_called_better(degrees):
    rng, bootstrap, claims = np.random.default_rng(0), Bootstrap(np.ones(60), 0), 0
    for _ in range(100):
        losses = rng.standard_t(degrees, (2, 1, 60)) ** 2
        gain = bootstrap.gain(*(bootstrap.winners_errors([each]) for each in losses))
        claims += gain.low > 0 or gain.high < 0
    assert claims <= 5
