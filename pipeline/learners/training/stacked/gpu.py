"""Sharing one card between the shapes of a wave. All but `lane`'s streams also runs on a CPU."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.core.trial import Fit, Trial
from pipeline.errors import InputError, OccamError
from pipeline.learners.training.job import Architecture
from pipeline.learners.training.stacked.modules import (
    VALUES_AT_ONCE,
    StackedForward,
    apply,
    tensors_of,
)
from pipeline.model import Array


def require_card() -> None:
    if not torch.cuda.is_available():
        raise InputError("device=cuda needs a GPU, and torch sees none. Use device=cpu.")


def lane(device: str, seed: int) -> Callable[[], AbstractContextManager[None]]:
    """Makes contexts in which torch uses one stream and one generator of their own."""
    if device != "cuda":
        return nullcontext
    require_card()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # or sums have no fixed order
    torch.set_deterministic_debug_mode("warn")
    torch.cuda.init()  # until then there are no default generators
    stream = torch.cuda.Stream()
    shared = torch.cuda.default_generators[torch.cuda.current_device()]
    own = torch.Generator("cuda").manual_seed(seed)

    @contextmanager
    def entered() -> Iterator[None]:
        theirs = shared.graphsafe_get_state()
        shared.graphsafe_set_state(own)
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            shared.graphsafe_set_state(theirs)

    return entered


def in_halves(fit: Callable[[Sequence[Trial]], list[Fit]], trials: Sequence[Trial]) -> list[Fit]:
    """Fits the trials together, or in as many parts as the card's memory needs."""
    try:
        return fit(trials)
    except (torch.OutOfMemoryError, OccamError) as failure:  # which blames a user's module
        if not isinstance(failure.__cause__ or failure, torch.OutOfMemoryError):
            raise
    if not (half := len(trials) // 2):
        raise OccamError(
            f"Trial {trials[0].number} alone does not fit in the GPU's memory. Lower "
            "model.batch_size, model.copies or the network's size, or use device=cpu."
        )
    torch.cuda.empty_cache()
    return in_halves(fit, trials[:half]) + in_halves(fit, trials[half:])


class DeviceForward(StackedForward):
    """Keeps the rows that it is given on the device, and takes a trial's members in one pass."""

    def __init__(self, architecture: Architecture, dtype: str, device: str) -> None:
        super().__init__(architecture, dtype, device)
        self._kept: dict[int, tuple[Array, Tensor]] = {}
        self._dtypes = {name: tensor.dtype for name, tensor in tensors_of(self._module).items()}
        self._stacks = True

    def _rows(self, x: Array) -> Tensor:
        if id(x) not in self._kept:
            self._kept[id(x)] = x, super()._rows(x)
        return self._kept[id(x)][1]

    def _one(self, tensors: dict[str, Tensor], x: Tensor) -> Tensor:
        module = partial(torch.func.functional_call, self._module, tensors)
        return apply(module, x, self._architecture.outputs).T

    @torch.no_grad()
    def _together(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        members = self._members(weights)
        every = torch.func.vmap(torch.func.vmap(self._one, (0, None)))
        views = self._architecture.views(members)
        tensors = {name: view.to(self._dtypes[name]) for name, view in views.items()}
        rows = pad_sequence([self._rows(x) for x in inputs], batch_first=True)
        at_once = 16 * VALUES_AT_ONCE // (self._architecture.units * members[..., 0].numel())
        outputs = torch.cat([every(tensors, x) for x in rows.split(max(64, at_once), 1)], -1)
        folds = zip(outputs.double().cpu().numpy(), inputs, strict=True)
        return [copies[..., : len(x)] for copies, x in folds]

    def __call__(self, weights: Array, inputs: Sequence[Array]) -> list[Array]:
        try:
            if self._stacks:
                with warnings.catch_warnings(action="ignore"):
                    return self._together(weights, inputs)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # vmap cannot do every module
            self._stacks = False
        return super().__call__(weights, inputs)
