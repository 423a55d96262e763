"""The delivered model as one torch.nn.Module, with each member's imputation and scaling inside."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.learners.gradient import TrainedNetworks
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.stacked.mlp import LegendreFeatures
from pipeline.learners.training.stacked.modules import member
from pipeline.model import Weights
from pipeline.model.encoder import CLIP, Encoder
from pipeline.model.model import Member, Model
from pipeline.model.predictors import Trees
from pipeline.model.schema import UNSEEN


class Features(nn.Module):
    """`Encoder.transform` in torch: from the raw matrix to one member's features."""

    slot: Tensor
    kind: Tensor
    known: Tensor
    numbers: Tensor
    clip: Tensor

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        layout, kinds = encoder.layout, {"missing": 1, "level": 2, "other": 3}
        # [features, codes], with a last column for every code beyond
        known = torch.zeros(len(layout), 2 + max(max(f.codes, default=0) for f in layout)).bool()
        for row, feature in zip(known, layout, strict=True):
            row[list(feature.codes)] = True
        numbers = [
            [f.fill, f.centre, f.gain, UNSEEN if f.share is None else f.share] for f in layout
        ]
        self.register_buffer("slot", torch.tensor([f.slot for f in layout]))
        self.register_buffer("kind", torch.tensor([kinds.get(f.reads, 0) for f in layout]))
        self.register_buffer("known", known)
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.float64).T)
        self.register_buffer("clip", torch.tensor([f.clip for f in layout]))

    def forward(self, matrix: Tensor) -> Tensor:
        (fill, centre, gain, share), cells = (
            self.numbers,
            matrix[:, self.slot].to(self.numbers.dtype),
        )
        missing = cells.isnan()
        codes = cells.detach().nan_to_num(0).clamp(0, self.known.shape[1] - 1).long()
        listed = self.known.gather(1, codes.T).T
        values = torch.where(self.kind > 1, listed == (self.kind == 2), cells)
        values = torch.where(missing, fill, torch.where(cells == UNSEEN, share, values))
        z = (torch.where(self.kind == 1, missing, values) - centre) * gain
        return torch.where(self.clip, z / torch.hypot(torch.ones_like(z), z / CLIP), z)


class BoostedTrees(nn.Module):
    """One fold of `predictors.Trees` in torch. Its output has no gradient with respect to x."""

    leaf: Tensor
    feature: Tensor
    threshold: Tensor
    shift: Tensor

    def __init__(self, trees: Weights) -> None:
        super().__init__()
        self.values, self.scale = (
            nn.Parameter(torch.tensor(trees["weights"])),
            float(trees["scale"]),
        )
        for key in "leaf", "feature":
            self.register_buffer(key, torch.tensor(trees[key].T.astype(np.int32)))
        self.register_buffer("threshold", torch.tensor(trees["threshold"].T.copy()))
        self.register_buffer("shift", torch.tensor(trees["shift"]))

    def forward(self, x: Tensor) -> Tensor:
        leaves, outputs = (
            torch.zeros_like(x[:, self.feature[0]], dtype=torch.int32),
            len(self.shift),
        )
        for j in range(len(self.leaf)):
            moves = (leaves == self.leaf[j]) & (x[:, self.feature[j]] > self.threshold[j])
            leaves = torch.where(moves, j + 1, leaves)
        values = self.values.to(self.shift.dtype).gather(1, leaves.T.long()).T
        sums = torch.unflatten(values, 1, (-1, outputs if outputs > 2 else 1)).sum(dim=1)
        return nn.functional.pad(sums, (int(outputs == 2), 0)) * self.scale + self.shift


class Ensemble(nn.Module):
    """[rows, columns] to values [rows], or to log probabilities [rows, classes]."""

    scale: Tensor
    shift: Tensor
    share: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(map(Features, model.encoders))
        self.members, self.classes = nn.ModuleList(), len(model.schema.classes)
        self.link, self.never_negative = model.link, model.never_negative
        self.temperature = model.temperature
        self.inputs: list[tuple[int, slice]] = []  # each member's fold, and its features
        count, numbers = len(model.encoders), []
        for part in model.members:
            modules = _modules(part)
            scale = part.weights.get("scale", np.ones(count))
            shift = part.weights.get("shift", np.zeros(count))
            if isinstance(part.predictor, Trees):  # which scale their own outputs
                scale, shift = np.ones(count), np.zeros(count)
            folds = [i * count // len(modules) for i in range(len(modules))]
            numbers += [(scale[fold], shift[fold], part.share / len(modules)) for fold in folds]
            self.members.extend(modules)
            self.inputs += [(fold, slice(*part.features)) for fold in folds]
        for name, values in zip(("scale", "shift", "share"), np.array(numbers).T, strict=True):
            self.register_buffer(name, torch.tensor(values)[:, None, None])

    def forward(self, matrix: Tensor) -> Tensor:
        each, encoded = [], [encoder(matrix) for encoder in self.encoders]
        for network, (fold, features) in zip(self.members, self.inputs, strict=True):
            x = encoded[fold][:, features].to(next(network.parameters()).dtype, copy=True)
            each.append(network(x).reshape(x.shape[0], self.classes or 1))
        outputs = torch.stack(each) * self.scale + self.shift
        if not self.classes:
            values = (outputs * self.share).sum(dim=0)[:, 0]
            return self.link.torch_link(values.clamp(min=0) if self.never_negative else values)
        mean = (outputs.log_softmax(dim=2) + self.share.log()).logsumexp(dim=0)
        return (mean / self.temperature).log_softmax(dim=1)


def _modules(part: Member) -> list[nn.Module]:
    """Fold by fold, each copy in torch. They give outputs before any scale and shift."""
    predictor, weights = part.predictor, part.weights["weights"]
    if isinstance(predictor, Trees):
        folds = range(len(weights))
        return [BoostedTrees({k: v[fold] for k, v in part.weights.items()}) for fold in folds]
    if isinstance(predictor, TrainedNetworks):
        with predictor.model.blamed(part.params, predictor.sizes):
            net = predictor.model.architecture(part.params, predictor.sizes)
            modules = [member(net, flat) for flat in weights.reshape(-1, net.size)]
    else:  # a closed form, whose intercept comes first
        modules = [member(Trainable(len(flat) - 1, 1), np.roll(flat, -1)) for flat in weights]
    if predictor.order is None:
        return modules
    return [nn.Sequential(LegendreFeatures(predictor.order), module).eval() for module in modules]


def as_module(model: Model) -> nn.Module:
    return Ensemble(model).eval()
