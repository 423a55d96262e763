"""A trained trial's members as ordinary torch modules, each from [rows, features]."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.core.custom import OwnModel
from pipeline.core.gradient import GradientModel
from pipeline.core.models import build_model
from pipeline.core.network import Network
from pipeline.settings.space import Params
from pipeline.split import Array
from pipeline.trial import Recipe, Weights


class Legendre(nn.Module):
    """L_1(x), ..., L_Q(x), by Bonnet's recursion."""

    def __init__(self, order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        terms = [torch.ones_like(x), x]
        for q in range(1, self.order):
            terms.append(((2 * q + 1) * x * terms[q] - q * terms[q - 1]) / (q + 1))
        return torch.cat(terms, dim=1)[:, 1 : self.order + 1]


class Waves(nn.Module):
    """x, followed by sin(ωx + φ) of its first features; ω and φ are [features, waves]."""

    def __init__(self, omega: Array, phi: Array) -> None:
        super().__init__()
        self.omega, self.phi = _parameter(omega), _parameter(phi)

    def forward(self, x: Tensor) -> Tensor:
        phase = x[:, : len(self.omega), None] * self.omega + self.phi
        return torch.cat([x, phase.sin().flatten(1)], dim=1)


def members(recipe: Recipe, params: Params, weights: Weights, features: int) -> list[nn.Module]:
    """Fold by fold, each copy. They give logits, or values before `weights`' scale and shift."""
    model = build_model(recipe)
    if isinstance(model, OwnModel):
        return model.modules(params, weights, features)
    if isinstance(model, GradientModel):
        net = model.network(params, features, *weights["layout"][0].tolist())
        return [_network(net, flat) for flat in weights["weights"].reshape(-1, net.size)]
    basis = [Legendre(int(params["order"]))] if "order" in params else []
    return [nn.Sequential(*basis, _linear(np.roll(w, -1)[None])) for w in weights["weights"]]


def _network(net: Network, flat: Array) -> nn.Module:
    layers: list[nn.Module] = [] if net.order is None else [Legendre(net.order)]
    matrices = [matrix[0] for matrix in net.matrices(flat[None])]
    if net.gates:
        matrices[0] = matrices[0] * net.gate_factors(flat[None])[0]
    *hidden, last = matrices
    if net.embedding and net.numeric:
        pairs = net.waves(flat[None])[0]
        layers.append(Waves(pairs[..., 0], pairs[..., 1]))
    for matrix in hidden:  # the stacked network's SiLU takes 2a
        silu = net.activation == "silu"
        layers += [_linear(2 * matrix), nn.SiLU()] if silu else [_linear(matrix), nn.ReLU()]
    return nn.Sequential(*layers, _linear(last))


def _linear(matrix: Array) -> nn.Linear:
    """From [fan-out, fan-in + 1], with the bias last. On `meta` it draws no random numbers."""
    layer = nn.Linear(1, len(matrix), device="meta")
    layer.in_features = matrix.shape[1] - 1
    layer.weight, layer.bias = _parameter(matrix[:, :-1]), _parameter(matrix[:, -1])
    return layer


def _parameter(values: Array) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(values.copy()))
