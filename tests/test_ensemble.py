"""Greedy ensemble selection, and the delivered model that it makes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import pipeline
from benchmarks.untracked import study
from pipeline.core.scoring import Scorer
from pipeline.core.trial import Fit, Score, Trial
from pipeline.selection.answer import answer
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.ensemble import ROUNDS, select


def pool_of(residuals, split):
    y = np.concatenate([fold.val.y for fold in split.folds])
    blocks = np.concatenate([fold.val_block for fold in split.folds])
    fit = Fit(Score(Trial(0, {}), "complete", 1.0))
    return [
        replace(fit, predictions=(y + r)[None], block_losses=np.bincount(blocks, r**2)[None])
        for r in residuals
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_weights_are_those_of_plain_forward_selection(make_split, seed):
    rng, split = np.random.default_rng(seed), make_split(rows=90)
    residuals = rng.normal(size=90) + rng.normal(size=(8, 90)) * rng.uniform(0.3, 2, (8, 1))
    picks = []
    for _ in range(ROUNDS):
        errors = [np.mean(residuals[[*picks, i]].mean(axis=0) ** 2) for i in range(8)]
        picks.append(np.argmin(errors))
    found = select(pool_of(residuals, split), Scorer(split), Bootstrap(split.block_rows(), 0))
    assert found.shares.tolist() == (np.bincount(picks, minlength=8) / ROUNDS).tolist()
    assert found.error == pytest.approx(min(errors))


def test_the_bootstrap_removes_the_optimism_of_choosing_an_ensemble(make_split):
    split, raw, corrected = make_split(rows=60), [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        residuals = rng.normal(size=60) + rng.normal(size=(30, 60))
        found = select(
            pool_of(residuals, split), Scorer(split), Bootstrap(split.block_rows(), seed)
        )
        truth = 1 + found.shares @ found.shares
        raw.append(found.error / truth)
        corrected.append(found.held_out.mean() / truth)
    assert np.mean(raw) < 0.8
    assert np.mean(corrected) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("data", ["diabetes", "breast_cancer"])
def test_the_delivered_model_is_its_members_weighted_mean(quick, data):
    found = study([*quick, f"data={data}"])
    model, said = found.model, answer(found.result)
    members = said.final.members
    assert len(members) > 1 and sum(m.weight for m in members) == pytest.approx(1)
    x = np.random.default_rng(0).normal(size=(9, len(model.schema.columns)))
    model, link = replace(model, never_negative=False, temperature=1), model.values
    mean = sum(m.share * link(replace(model, members=[m]).outputs(x)) for m in model.members)
    np.testing.assert_allclose(link(model.outputs(x)), mean, rtol=1e-5)
    alone = answer(study([*quick, f"data={data}", "deliver=winner"]).result)
    assert [(m.trial, m.weight) for m in alone.final.members] == [(said.best.trial, 1)]


def test_a_stored_ensemble_predicts_as_its_module_and_has_its_E_out(occam):
    x = np.random.default_rng(0).normal(size=(260, 3))
    y = x[:, 0] * x[:, 1] + np.random.default_rng(1).normal(size=260)
    options = {"trials": 8, "workers": 1, "store": occam.store, "space": {"iterations": 60}}
    swept = pipeline.sweep(x[:200], y[:200], test=(x[200:], y[200:]), **options)
    loaded = pipeline.load(swept.name, store=occam.store)
    assert len(loaded.result.final.members) > 1
    predicted = loaded.predict(x[200:]).prediction
    assert np.mean((predicted - y[200:]) ** 2) == pytest.approx(loaded.result.final.E_out)
    in_torch = loaded.module()(torch.tensor(x[200:])).detach().ravel()
    np.testing.assert_allclose(in_torch, predicted, atol=1e-5)
    assert loaded.reproduce(x[:200], y[:200], test=(x[200:], y[200:]), workers=1)["identical"]


@pytest.mark.parametrize("words", [["rule=one_se", "space.iterations=20"], ["model=legendre"]])
def test_one_lams_model_is_delivered_where_that_was_asked_for(words):
    assert answer(study([*words, "trials=4"]).result).deliver == "winner"
    assert answer(study([*words, "trials=4", "deliver=ensemble"]).result).deliver == "ensemble"


def test_boosting_is_a_baseline_on_tables_and_wins_where_trees_should(occam, quick, tmp_path):
    x = np.random.default_rng(0).uniform(size=(900, 2))
    table = np.c_[x, 10.5 * (np.floor(5 * x[:, 0]) % 2) + x[:, 1]]
    np.savetxt(path := tmp_path / "steps.csv", table, delimiter=",", header="a,b,y", comments="")
    result = occam("sweep", "data=table", f"data.path={path}", "data.target=y", *quick)
    boosting, constant = (result["baselines"][name] for name in ("boosting", "constant"))
    assert boosting["ours_is"] == "worse" and boosting["E_out"] < constant["E_out"] / 10
    assert "boosting" not in occam("sweep", *quick)["baselines"]
