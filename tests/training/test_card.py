"""What only a real GPU can show. `make check-gpu` runs this."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import pipeline
from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.errors import OccamError
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training.stacked import graphs
from pipeline.study.plan import make_plan
from tests.test_custom_code import PARAMS, Awkward, Recurrent, normed, planned
from tests.training.test_gpu import Drifting

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

EXACT = {"model.precision": "float64"}


def fits(plan, params, device):
    trials = [Trial(number, own) for number, own in enumerate(params)]
    return fit_stack(Stack(replace(plan.learner, device=device), trials), plan.split)


def assert_as_on_the_cpu(plan, params):
    for ours, theirs in zip(fits(plan, params, "cuda"), fits(plan, params, "cpu"), strict=True):
        np.testing.assert_allclose(ours.weights["weights"], theirs.weights["weights"], atol=1e-6)
        assert ours.metrics == pytest.approx(theirs.metrics, rel=1e-5)


@pytest.fixture
def recorded(monkeypatch):
    """The replays of the graphs that get captured."""
    replays, record = [], graphs._record
    monkeypatch.setattr(graphs, "_record", lambda step: replays.append(record(step)) or replays[-1])
    return replays


@pytest.mark.parametrize(
    ("build", "replayed"), [(normed, True), (Recurrent, True), (Awkward, False), (Drifting, False)]
)
def test_a_users_module_trains_as_on_the_cpu(build, replayed, recorded):
    assert_as_on_the_cpu(planned(model=build), [PARAMS, PARAMS | {"lam": 0.01}])
    assert len(recorded) == 2 * replayed


def network(width, iterations=30):
    return {"depth": 2, "width": width, "lam": 0.1, "lr": 0.01, "iterations": iterations}


def test_a_loss_that_checks_its_input_never_sees_nan(recorded):
    def loss(logs, classes):
        return nn.functional.binary_cross_entropy(
            logs[:, 1].exp(), classes.to(logs), reduction="none"
        )

    plan = make_plan(
        compose(values={"data": "breast_cancer", "model": "plain_mlp", "loss": loss} | EXACT)
    )
    assert_as_on_the_cpu(plan, [network(8)])
    assert len(recorded) == 1


def test_more_shapes_than_streams_may_end_at_different_steps():
    shapes = [network(4 + i, 20 if i < 32 else 200) for i in range(70)]
    assert_as_on_the_cpu(planned(model="plain_mlp"), shapes)


def test_dropout_repeats_and_each_step_draws_anew():
    def weights(dropout):
        trial = PARAMS | {"dropout": dropout, "iterations": 200}
        return fits(planned(model=normed), [trial], "cuda")[0].weights["weights"]

    np.testing.assert_array_equal(weights(0.3), weights(0.3))
    assert np.abs(weights(0.3) - weights(0.0)).max() > 0.01


def test_work_is_halved_until_it_fits_in_memory():
    plan, params = (
        planned(n=5000, model="plain_mlp", **{"model.batch_size": "full"}),
        [network(256, 4)],
    )
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    (alone,) = fits(plan, params, "cuda")
    share = torch.cuda.max_memory_reserved() / torch.cuda.mem_get_info()[1]
    try:
        torch.cuda.set_per_process_memory_fraction(1.5 * share)
        assert fits(plan, params * 16, "cuda")[0].metrics == pytest.approx(alone.metrics)
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(0.05 * share)
        with pytest.raises(OccamError, match="alone does not fit"):
            fits(plan, params, "cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("words", [[], ["data=wine", "model.precision=mixed"]], ids=str)
def test_a_sweep_reproduces_bit_for_bit_and_is_as_good_as_the_cpus(occam, words):
    on_cpu, on_card = (occam("sweep", *words, "trials=16", f"device={d}") for d in ("cpu", "cuda"))
    assert on_card["best"]["E_val"] == pytest.approx(on_cpu["best"]["E_val"], rel=0.15)
    assert occam("reproduce")["identical"]
    assert occam("reproduce", "--trial", 0)["reproduced"]


def test_a_model_from_the_card_predicts_what_its_test_error_says(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(900, 3)), columns=list("abc"))
    rows["y"] = np.sin(2 * rows.a) + rows.b * rows.c + 0.3 * rng.normal(size=900)
    rows[300:].to_csv(tmp_path / "data.csv", index=False)
    rows[:300].to_csv(tmp_path / "test.csv", index=False)
    files = f"data.path={tmp_path}/data.csv", f"data.test_path={tmp_path}/test.csv"
    words = "data=table", "data.target=y", *files, "trials=8", "deliver=winner", "refit=false"
    study = pipeline.sweep(settings=words, device="cuda", store=tmp_path / "store")
    error = np.mean((np.ravel(study.predict(rows[:300])) - rows.y[:300]) ** 2)
    assert error == pytest.approx(study.answer.final.E_out, rel=1e-4)
    assert error < 0.2
