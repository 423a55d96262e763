"""Grids are for measuring: whole cells, their means over seeds, and tidy tables of them."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from benchmarks.untracked import study
from pipeline.config.compose import compose
from pipeline.core.settings.search import Pruner, Stopping
from pipeline.core.trial import Score, Trial
from pipeline.errors import InputError
from pipeline.learners.training.stopping import checkpoints, own_thresholds, pruning_thresholds
from pipeline.reports.seeds import over_seeds
from pipeline.study.plan import make_plan

NETWORKS = ["model=plain_mlp", "sampler=grid", "stopping=none", "data.n=20", "space.depth=1"]
NETWORKS += ["space.width=1,4,16", "space.lam=0,0.1,10", "space.iterations=100", "space.lr=0.05"]
NETWORKS += ["sampler.wave=4"]
RIDGE = ["model=legendre", "sampler=grid", "space.order=2,8", "space.lam=0.001,0.1,10", "workers=1"]


@pytest.mark.parametrize(
    ("words", "pruner"),
    [
        ([], Pruner()),
        (["pruner=quantile"], Pruner(kind="quantile", keep=0.75, warmup=0.2)),
        (["pruner.keep=0.5"], Pruner(kind="quantile", keep=0.5, warmup=0.2)),
        (["sampler=qmc"], Pruner(kind="quantile", keep=0.75, warmup=0.2)),
    ],
)
def test_a_grid_has_no_pruner_unless_one_is_asked_for(words, pruner):
    assert make_plan(compose([*NETWORKS, *words]), resume=False).settings.pruner == pruner


def test_a_grid_trains_and_exports_each_cell_once(occam, tmp_path):
    assert "pruned" in occam("sweep", *NETWORKS, "pruner=quantile")["statuses"]
    result = occam("sweep", *NETWORKS)
    occam("export", "-o", tmp_path / "cells.csv")
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert cells.groupby(["width", "lam"]).size().tolist() == [1] * 9
    assert set(zip(cells.status, cells.step, strict=True)) == {("complete", 100)}
    assert cells.E_val[cells.winner].tolist() == pytest.approx([result["best"]["E_val"]])
    assert "nearly all the steps" not in occam.run("select")[1]


def test_a_named_grid_that_was_pruned_stays_the_same_study(occam):
    first = occam("sweep", *NETWORKS, "pruner=quantile", "name=grid")
    assert occam("sweep", *NETWORKS, "name=grid") == first


def test_budgets_of_any_size_are_pruned_at_equal_shares():
    def score(budget):
        steps = tuple(checkpoints(budget, 24))
        trial, curve = Trial(0, {"iterations": budget}), tuple(1 - s / budget for s in steps)
        return Score(trial, "complete", 0, steps=steps, curve=curve)

    pruner, stopping = Pruner(kind="quantile", warmup=0.01), Stopping(checkpoints=24)
    for earlier, now in (50, 2000), (2000, 50):
        thresholds = pruning_thresholds([score(earlier)] * 4, pruner, stopping)
        own = own_thresholds(thresholds, {"iterations": now}, stopping)
        np.testing.assert_allclose(own[2:], score(now).curve[2:], atol=1 / 50)


def test_cells_over_seeds_are_what_pandas_makes_of_the_export(occam, tmp_path):
    words = "sweep", "-m", *RIDGE, "seed=0,1,2", "data.n=15,40", "name=g"
    summaries = occam(*words)["over_seeds"]
    assert occam("export", "g-*", "-o", tmp_path / "all.csv")["trials"] == 36
    table = pd.read_csv(tmp_path / "all.csv")
    assert list(table)[:4] == ["study", "data.n", "seed", "trial"]
    pd.testing.assert_frame_equal(
        pipeline.export("g-*", store=occam.store), table, check_dtype=False
    )
    for summary in summaries:
        own = table[table["data.n"] == int(summary["settings"]["data.n"])]
        cells = own.groupby(["order", "lam"])[["E_in", "E_val", "E_out"]]
        assert len(summary["cells"]) == 6 and "log10_lam" not in summary["mean"]
        for cell in summary["cells"]:
            place = cell["params"]["order"], cell["params"]["lam"]
            assert cell["mean"] == pytest.approx(cells.mean().loc[place].to_dict())
            assert cell["se"] == pytest.approx(cells.sem().loc[place].to_dict())
        best = [(cell["params"]["order"], cell["params"]["lam"]) for cell in summary["best_lam"]]
        assert best == cells.mean().E_val.groupby("order").idxmin().tolist()
    assert "The λ that validates best" in occam.run(*words)[1]


def test_a_lam_of_zero_is_counted_apart():
    results = [study([*RIDGE, "space.order=2", f"space.lam={lam}"]).result for lam in (0, 100)]
    (summary,) = over_seeds(results, [{"seed": "0"}, {"seed": "1"}])
    found = summary["lam_zero"], summary["mean"]["log10_lam"], summary["sd"]["log10_lam"]
    assert found == (1, 2, None)


def test_curves_have_a_row_for_each_checkpoint_of_any_kind_of_study(occam, quick, tmp_path):
    def objective(trial, deliver):
        for step in 1, 2, 3:
            trial.report(deliver / step, step, rate=0.5)
        return deliver / 3

    network = pipeline.sweep(settings=quick, store=occam.store)
    ridge = pipeline.sweep(settings=RIDGE, seed=1, store=occam.store)
    own = pipeline.sweep(
        objective=objective, space={"deliver": [3, 6]}, sampler="grid", store=occam.store
    )
    curves = pipeline.export([network, ridge, own], curves=True)
    of = dict(list(curves.groupby("study")))

    last = of[network.name].merge(network.trials[["trial", "step", "E_val"]], on=["trial", "step"])
    assert len(last) == len(network.trials) and last.E_val_x.equals(last.E_val_y)
    assert of[network.name].query("stage == 'path'").step.max() == 40
    assert of[ridge.name].E_out.tolist() == ridge.trials.E_out.tolist()
    rows = of[own.name][["trial.deliver", "step", "E_val", "rate"]].to_numpy().tolist()
    assert rows == [[value, step, value / step, 0.5] for value in (3, 6) for step in (1, 2, 3)]

    occam("export", "*", "--curves", "-o", tmp_path / "curves.parquet")
    assert pd.read_parquet(tmp_path / "curves.parquet").shape == curves.shape
    for missing in "nothing-*", []:
        with pytest.raises(InputError, match=r"no study|empty"):
            pipeline.export(missing, store=occam.store)


@pytest.mark.parametrize(("inputs", "exact"), [(1, True), (10, False)])
def test_E_out_is_called_exact_only_for_one_input(occam, inputs, exact):
    words = [f"data.inputs={inputs}", "model=linear", "trials=2", "workers=1"]
    found = pipeline.sweep(lambda x: np.sin(x.sum(axis=1)), settings=words, store=occam.store)
    assert ("E_out exact" in repr(found)) == (found.final["E_out_interval"] is not None) == exact
