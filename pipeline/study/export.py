"""The delivered model as one torch.nn.Module, with each member's imputation and scaling inside."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.data.encoder import CLIP, Encoder
from pipeline.data.schema import UNSEEN
from pipeline.study.delivered import Delivered, floored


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


class Ensemble(nn.Module):
    """[rows, columns] to values [rows], or to log probabilities [rows, classes]."""

    scale: Tensor
    shift: Tensor
    share: Tensor

    def __init__(self, model: Delivered) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(map(Features, model.encoders))
        self.members, self.classes = nn.ModuleList(), len(model.schema.classes)
        self.objective, self.never_negative = model.objective, model.never_negative
        self.folds: list[int] = []  # of each member
        count, numbers = len(model.encoders), []
        for part in model.parts:
            modules = model.recipe.learner.modules(part.params, part.weights, model.sizes)
            scale = part.weights.get("scale", np.ones(count))
            shift = part.weights.get("shift", np.zeros(count))
            folds = [i * count // len(modules) for i in range(len(modules))]
            numbers += [(scale[fold], shift[fold], part.share / len(modules)) for fold in folds]
            self.members.extend(modules)
            self.folds += folds
        for name, values in zip(("scale", "shift", "share"), np.array(numbers).T, strict=True):
            self.register_buffer(name, torch.tensor(values)[:, None, None])

    def forward(self, matrix: Tensor) -> Tensor:
        each, encoded = [], [encoder(matrix) for encoder in self.encoders]
        for member, fold in zip(self.members, self.folds, strict=True):
            x = encoded[fold].to(next(member.parameters()).dtype, copy=True)
            each.append(member(x).reshape(x.shape[0], self.classes or 1))
        outputs = torch.stack(each) * self.scale + self.shift
        if not self.classes:
            values = floored((outputs * self.share).sum(dim=0)[:, 0], self.never_negative)
            return self.objective.torch_link(values)
        return (outputs.log_softmax(dim=2) + self.share.log()).logsumexp(dim=0)


def as_module(model: Delivered) -> nn.Module:
    return Ensemble(model).eval()
