"""A training step as a CUDA graph, which costs one launch instead of a hundred."""

import logging
import pickle
import random
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.func import debug_unwrap
from torch.overrides import TorchFunctionMode

Step = Callable[[], None]
READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__index__"}


def _constants(value: Any) -> Any:
    """The part of a value that a graph would freeze."""
    if isinstance(value, dict | list | tuple):
        return [_constants(part) for part in (value.values() if isinstance(value, dict) else value)]
    return value if isinstance(value, int | float | str) else None


class _Trace(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls: list[tuple[str, Any]] = []
        self._held: list[torch.Tensor] = []  # so that no new tensor gets the address of an old one

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((getattr(func, "__name__", ""), _constants([args, kwargs])))
        return func(*args, **kwargs or {})

    def note(self, module: torch.nn.Module, _: Any) -> None:
        tensors = [debug_unwrap(t) for t in vars(module).values() if torch.is_tensor(t)]
        tensors += [t for t in module.buffers(False) if debug_unwrap(t) is t]  # vmap's are copies
        self._held += tensors
        self.calls.append(("module", [_constants(vars(module)), [t.data_ptr() for t in tensors]]))


def repeats_itself(step: Step, device: str) -> bool:
    """Whether a replay would do what Python does: no reading of tensors, counting or drawing,
    and no new tensor in the place of one that a module holds."""

    def generators() -> bytes:
        host = torch.get_rng_state().numpy() if device == "cuda" else None
        return pickle.dumps([random.getstate(), np.random.get_state(), host])

    before, traces = generators(), [_Trace(), _Trace()]
    for trace in traces:
        with trace, torch.nn.modules.module.register_module_forward_pre_hook(trace.note):
            step()
    first, second = (trace.calls for trace in traces)
    return first == second and READS.isdisjoint(dict(first)) and generators() == before


def captured(step: Step, trusted: bool, device: str) -> Step:
    """The replay of `step` on the current stream, or else `step`. It takes a few steps itself."""
    step()  # the first one allocates, which a graph may not
    try:
        if trusted or repeats_itself(step, device):
            return _record(step)
    except torch.OutOfMemoryError:
        raise
    except Exception:  # a fault of the step's own shows again when it is taken plainly
        pass
    _warn_once()
    return step


def _record(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")  # a step that waits for the card fails here
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step()
    return graph.replay


@cache
def _warn_once() -> None:
    logging.getLogger(__name__).warning(
        "A training step cannot be replayed as a CUDA graph, so device=cpu may be faster."
    )
