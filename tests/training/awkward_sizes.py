"""The kernel's gradients and predictions against torch's, at sizes that fill no vector or tile.

python -m tests.training.awkward_sizes      prints a digest of all that the kernel computed
"""

import hashlib

import numpy as np
import torch

from pipeline.core.losses import loss_function
from pipeline.core.split import Fold, Rows, Split
from pipeline.core.trial import Trial
from pipeline.learners.mlp import MLP
from pipeline.learners.training.compiled.trainer import CompiledForward, CompiledTrainer
from pipeline.learners.training.job import Job
from pipeline.learners.training.penalties import L2
from pipeline.learners.training.stacked.modules import member

SIZES = [1, 2, 3, 4, 5, 7, 15, 16, 17, 31, 33, 47, 63, 65, 81, 127, 129, 145, 257]


def check(rng, precision):
    rows, features, width = (int(size) for size in rng.choice(SIZES, 3))
    classes, numeric = int(rng.choice([0, 0, 2, 4, 5, 17, 70])), int(rng.integers(features + 1))
    x = rng.uniform(-1, 1, (rows, features)).astype(np.float32)
    data = Rows(x, rng.integers(classes or 3, size=rows).astype(float))
    zeros = np.zeros(rows, int)
    split = Split((Fold(data, data, data, zeros),), None, classes, numeric, 1, zeros)
    model = MLP(
        activation="silu" if precision == "mixed" else rng.choice(["relu", "silu"]),
        embedding=int(rng.integers(3)),
        gates=bool(rng.integers(2)),
        **{"optimizer": "sgd", "scaling": "none", "batch_size": "full", "precision": precision},
    )
    params = {"depth": int(rng.integers(4)), "width": width, "lam": 0, "lr": 1, "iterations": 1}
    net = model.architecture(params, split.sizes)
    trainer = CompiledTrainer(Job(net, model, L2(), split, (Trial(0, params),), 0), net)
    before = trainer.weights(0)
    trainer.advance([0], 0, 1)
    step, (predicted,) = before[0] - trainer.weights(0)[0], CompiledForward(net)(before, [x])

    module = member(net, before[0].astype(float))
    outputs = module(torch.tensor(x).double()).T
    loss_function(classes).torch_losses(outputs, torch.tensor(data.y)).mean().backward()
    np.testing.assert_allclose(predicted[0], outputs.detach(), atol=1e-5, err_msg=str(net))
    for name, ours in net.views(step).items():
        theirs = module.get_parameter(name).grad
        tolerance = 0.03 * theirs.abs().max().item() * (precision == "mixed") + 1e-5
        np.testing.assert_allclose(ours, theirs, atol=tolerance, err_msg=f"{name} of {net}")
    return step.tobytes() + predicted.tobytes()


def digest():
    rng = np.random.default_rng(0)
    exact = b"".join(check(rng, "float32") for _ in range(150))
    for _ in range(60):
        check(rng, "mixed")
    return hashlib.sha256(exact).hexdigest()[:16]


if __name__ == "__main__":
    print(digest())
