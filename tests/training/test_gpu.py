"""The way that a GPU trains, run on the CPU, and on a card if there is one."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from pipeline.config.compose import compose
from pipeline.core import provenance
from pipeline.core.custom import blamed
from pipeline.core.settings.code import Code
from pipeline.errors import InputError, OccamError
from pipeline.learners.custom import CustomModel
from pipeline.learners.learner import Limits, Stack, fit_stack, group
from pipeline.learners.training import threads
from pipeline.learners.training.loop import finish
from pipeline.learners.training.stacked import graphs
from pipeline.learners.training.stacked.gpu import DeviceForward, in_halves
from pipeline.learners.training.stacked.modules import seeded
from pipeline.learners.training.stacked.trainer import StackedTrainer
from pipeline.study import resolve
from pipeline.study.baselines import RIDGE_LAMS, start
from pipeline.study.plan import make_plan
from pipeline.study.search import waves
from tests.training.test_trainers import RICH, learner, trials

WAVE = trials([(2, 6, 0.1, 70, 0.02), (1, 4, 0.0, 9, 0.05), (2, 6, 1, 20, 0.01)])


class Layer(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change, self.calls = change, 0

    def forward(self, x):
        return self.change(self, x)


def counting(layer, x):
    layer.calls += 1
    return x if layer.calls < 1000 else 2 * x


class Drifting(nn.Module):
    """Each step puts a new tensor in the place of its running mean."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer, self.mean = nn.Linear(inputs, outputs), 0.0

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.mean().detach()
        return self.layer(x)


LAYERS = {
    "batch norm": lambda: nn.BatchNorm1d(4),
    "dropout": lambda: nn.Dropout(0.5),
    "branch": lambda: Layer(lambda _, x: x if x.abs().max() < 99 else x.tanh()),
    "new tensor": lambda: Drifting(4, 4),
    "counter": lambda: Layer(counting),
    "draw": lambda: Layer(lambda _, x: x if random.random() < 2 else -x),
}


def custom(layer):
    def build(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 4), LAYERS[layer](), nn.Linear(4, outputs))

    how = {"scaling": "none", "precision": "float64", "batch_size": 7}
    return replace(learner(), model=CustomModel(source=Code("", build), **how))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("how", "classes"),
    [
        (learner(batch_size=7, optimizer="adamw"), 3),
        (learner(copies=2, **RICH), 0),
        (custom("batch norm"), 0),
        (custom("branch"), 3),
    ],
    ids=["plain", "mlp", "batch norm", "no vmap"],
)
def test_shapes_side_by_side_agree_with_each_trial_alone(make_split, how, classes, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    split, there = make_split(classes=classes), replace(how, device=device)
    together = there.side_by_side(Limits(), split, WAVE)
    for ours, alone in zip(together, fit_stack(Stack(how, WAVE), split), strict=True):
        np.testing.assert_allclose(ours.weights["weights"], alone.weights["weights"], atol=1e-6)
        assert ours.metrics == pytest.approx(alone.metrics)


@pytest.mark.parametrize("layer", ["batch norm", "branch"])
def test_checkpoints_send_rows_once_and_take_one_pass_where_vmap_can(make_split, layer):
    job = custom(layer)._job(WAVE[:1], make_split())
    forward, inputs = DeviceForward(job.architecture, "float64", "cpu"), [np.ones((2, 3))] * 3
    for _ in range(2):
        forward(job.start()[0], inputs)
    assert (len(forward._kept), forward._stacks) == (1, layer == "batch norm")


def test_a_gpu_takes_a_wave_as_one_stack_whose_runs_take_turns(make_split):
    assert group(replace(learner(), device="cuda"), WAVE, make_split()) == [WAVE]
    order = []

    def run(name, turns):
        for _ in range(turns):
            yield order.append(name)
        return [name]

    assert finish([run("a", 3), run("b", 1)], [torch.no_grad] * 2) == ["b", "a"]
    assert "".join(order) == "abaa"


@pytest.mark.parametrize("layer", [None, *LAYERS])
def test_only_a_step_that_python_has_no_part_in_is_replayed(make_split, layer, monkeypatch):
    monkeypatch.setattr(graphs, "_record", lambda step: "replay")
    how = custom(layer) if layer else learner(dropout=0.1, **RICH)
    step = StackedTrainer(how._job(WAVE[:1], make_split()))._take_step
    safe = layer in (None, "batch norm", "dropout")
    assert graphs.captured(step, False, "cpu") == ("replay" if safe else step)


def test_the_steps_before_a_capture_leave_the_weights_alone(make_split):
    trainer = StackedTrainer(learner()._job(WAVE[:1], make_split()))
    before = trainer.weights(0)
    trainer._take_step()
    np.testing.assert_array_equal(trainer.weights(0), before)


@pytest.mark.skipif(torch.cuda.is_available(), reason="capturing would work")
def test_a_capture_that_fails_leaves_plain_steps():
    assert graphs.captured(int, True, "cpu") is int


def test_running_out_of_memory_halves_the_work():
    def fit(part, room=2, failure=torch.OutOfMemoryError):
        with blamed("the module failed"):
            if len(part) > room:
                raise failure
        return [(trial.number, len(part)) for trial in part]

    assert in_halves(fit, WAVE) == [(0, 1), (1, 2), (2, 2)]
    with pytest.raises(OccamError, match="Trial 0 alone does not fit"):
        in_halves(lambda part: fit(part, 0), WAVE)
    with pytest.raises(InputError, match="ValueError"):
        in_halves(lambda part: fit(part, failure=ValueError), WAVE)


@pytest.fixture
def pretend_card(tmp_path, monkeypatch):
    """A machine whose NVIDIA driver lists a card."""
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA H100, 580.1'")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    provenance.card.cache_clear()
    yield
    provenance.card.cache_clear()


def test_provenance_names_the_card(pretend_card):
    assert provenance.provenance("cuda")["gpu"] == "NVIDIA H100, 580.1"
    assert "gpu" not in provenance.provenance("cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch would see the card")
def test_the_cards_worker_is_apart_and_says_when_torch_cannot_use_it(pretend_card, monkeypatch):
    monkeypatch.setattr(resolve, "version", lambda _: "2.13.0+cpu")
    with pytest.raises(InputError, match="torch sees none"):
        make_plan(compose(["device=cuda"]), resume=False)
    monkeypatch.setattr(resolve, "version", lambda _: "2.13.0")
    plan = make_plan(compose(["device=cuda", "workers=2"]), resume=False)
    with closing(plan.executor()) as executor:
        assert len(start(plan, executor)()["linear"].fits) == len(RIDGE_LAMS)
        assert not any(worker._process for worker in executor._on["cuda"]._workers)
        with pytest.raises(InputError, match="torch sees none"):
            next(waves(plan, executor))


def test_minibatches_do_not_depend_on_the_threads_that_draw_them(make_split, monkeypatch):
    job = learner(batch_size=7, copies=2)._job(WAVE[::2], make_split())
    expected = np.array([shuffle.draw(5 * 7) for shuffle in job.start()[1]])
    monkeypatch.setattr(threads, "available", lambda work: 3)
    drawn = StackedTrainer(job)._batches([1], 5).flatten(1).numpy()
    np.testing.assert_array_equal(drawn[6:], expected[6:])
    assert not drawn[:6].any()  # that trial has ended


def test_threads_that_seed_at_once_get_their_own_numbers_and_leave_the_callers():
    def draw(seed):
        with seeded(seed):
            time.sleep(0.01)
            return torch.rand(1).item()

    before = torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, range(4))) == list(map(draw, range(4)))
    assert torch.equal(before, torch.get_rng_state())
