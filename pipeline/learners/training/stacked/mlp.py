"""The built-in network. This is its definition, which the compiled kernel must follow."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.model.network import Network


def silu(a: Tensor) -> Tensor:
    """Of 2a, so that like ReLU it has slope 1 near 0."""
    return functional.silu(2 * a)


ACTIVATIONS = {"relu": torch.relu, "silu": silu}


class MLP(nn.Module):
    """Layers a = Wh + b, with an activation and dropout between them, and a linear output.

    The embedding appends sin(ωx + φ) to the inputs, several for each numeric feature. Gates
    multiply each input of the first layer, and its bias, by a learnt factor; as the penalty covers
    both, it can switch whole inputs off.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        with warnings.catch_warnings(action="ignore"):  # a polynomial of order 0 has no inputs
            self.layers = nn.ModuleList(nn.Linear(*fans) for fans in network.layers)
        self.activation, self.dropout = ACTIVATIONS[network.activation], nn.Dropout(network.dropout)
        self.gates = nn.Parameter(torch.ones(network.gate_count)) if network.gates else None
        sines = network.numeric, network.embedding
        self.omega = nn.Parameter(torch.zeros(sines)) if network.sines else None
        self.phi = nn.Parameter(torch.zeros(sines)) if network.sines else None

    def forward(self, x: Tensor) -> Tensor:
        if self.omega is not None and self.phi is not None:
            phase = x[:, : len(self.omega), None] * self.omega + self.phi
            x = torch.cat([x, phase.sin().flatten(1)], dim=1)
        first, *others = self.layers
        weight: Any = first.weight
        bias: Any = first.bias
        if self.gates is not None:
            weight, bias = weight * self.gates[:-1], bias * self.gates[-1]
        a = functional.linear(x, weight, bias)
        for layer in others:
            a = layer(self.dropout(self.activation(a)))
        return a


class LegendreFeatures(nn.Module):
    """L_1(x), ..., L_Q(x), by Bonnet's recursion."""

    def __init__(self, order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        terms = [torch.ones_like(x), x]
        for q in range(1, self.order):
            terms.append(((2 * q + 1) * x * terms[q] - q * terms[q - 1]) / (q + 1))
        return torch.cat(terms, dim=1)[:, 1 : self.order + 1]
