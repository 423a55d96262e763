"""Noisy draws of known targets, with test rows that make E_out exact."""

from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.core import custom
from pipeline.core.settings.data import CustomData, LegendreData, SyntheticData, XorData
from pipeline.data import targets
from pipeline.data.sample import Sample, fingerprint
from pipeline.data.splits import Units, stream
from pipeline.errors import InputError
from pipeline.model import Array
from pipeline.model.schema import Column, Schema


def draw(data: SyntheticData, seed: int) -> Sample:
    """y = f(x) + σε. The test rows are noiseless nodes of a quadrature over x."""
    inputs = data.inputs if isinstance(data, CustomData) else 1
    if isinstance(data, XorData):
        nodes, weights = np.array(targets.XOR_CORNERS), np.full(4, 0.25)
        x = nodes[np.arange(data.n) % 4]
    else:
        nodes, weights = _cubature(inputs)
        x = stream(seed, "x").uniform(-1, 1, (data.n, inputs))
    names = ["x"] if x.shape[1] == 1 else [f"x{i + 1}" for i in range(x.shape[1])]
    truth, arguments = partial(_target, data, seed), []
    if isinstance(data, CustomData):
        arguments = sorted(data.argument_values.items())
        data = replace(data, function=None)  # its digest counts, not the place of its file
    noise = stream(seed, "noise").standard_normal(data.n)
    return Sample(
        label=data.kind,
        task="regression",
        schema=Schema(tuple(map(Column, names)), "y", (*names, "y")),
        # Of the draws, not of y, whose last bits depend on the machine's linear algebra.
        fingerprint=fingerprint([repr(data), x, noise, *map(repr, arguments)]),
        x=x,
        y=truth(x) + np.sqrt(data.noise_variance) * noise,
        units=Units(np.arange(data.n)),
        test_x=nodes,
        test_y=truth(nodes),
        test_units=Units(np.arange(len(nodes))),
        own_test=True,
        truth=truth,
        test_weight=weights,
        noise_variance=data.noise_variance,
    )


def _target(data: SyntheticData, seed: int, x: Array) -> Array:
    """f(x), for [rows, inputs]."""
    if isinstance(data, XorData):
        return targets.xor(x)
    if isinstance(data, CustomData):
        return _custom_target(data, x)
    if isinstance(data, LegendreData):
        drawn = targets.legendre_coefficients(stream(seed, "target"), data.order, runs=1)
        return targets.legendre(drawn[0], x[:, 0])
    return targets.sine(x[:, 0])


def _custom_target(data: CustomData, x: Array) -> Array:
    with custom.blamed(f"{data.key}={data.named} failed"):
        y = np.asarray(custom.function(data)(x.copy()), dtype=float)
    if y.shape not in ((len(x),), (len(x), 1)) or not np.isfinite(y).all():
        found = f"shape {list(y.shape)}" if np.isfinite(y).all() else "NaN or infinity"
        raise InputError(
            f"{data.key}={data.named} must give one finite number for each row of x, which is "
            f"{list(x.shape)} in [−1, 1]; got {found}."
        )
    return y.ravel()


def _cubature(inputs: int) -> tuple[Array, Array]:
    """Nodes and weights for a mean over [−1, 1]^inputs: Gauss's for one input, else Sobol's."""
    if inputs == 1:
        nodes, weights = targets.quadrature()
        return nodes[:, None], weights
    from scipy.stats import qmc

    return 2 * qmc.Sobol(inputs, seed=0).random(2048) - 1, np.full(2048, 1 / 2048)
