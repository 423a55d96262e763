"""What every source of data delivers."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pipeline.data.splits import Units
from pipeline.model import Array
from pipeline.model.schema import Schema

Task = Literal["regression", "binary", "multiclass"]


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Raw rows with the test rows set apart."""

    label: str  # short and safe in a file name
    task: Task
    schema: Schema
    fingerprint: str
    x: Array  # the raw matrix of D_t ∪ D_v
    y: Array
    units: Units
    test_x: Array
    test_y: Array
    test_units: Units
    own_test: bool = False  # the user named the test rows, so they are never trained on
    test_is_new: Array | None = None  # False for copies of training rows; None if all are new
    weight: Array | None = None  # of each row of x, with mean 1; None where all count alike
    test_row_weight: Array | None = None  # on the same scale
    time: str | None = None  # the column that orders the split
    own_val: Array | None = None  # a mask of the rows that the user gave as D_v
    constant: tuple[str, ...] = ()  # columns left out for holding one value
    notes: list[str] = field(default_factory=list)
    truth: Callable[[Array], Array] | None = None  # the noiseless target of a raw matrix
    test_weight: Array | None = None
    noise_variance: float = 0.0
    balanced: bool = False  # whether its weights only even out the classes


_NONE = np.zeros(0)
NO_ROWS = Sample(
    label="own",
    task="regression",
    schema=Schema((), "", ()),
    fingerprint="none",
    x=_NONE,
    y=_NONE,
    units=Units(_NONE),
    test_x=_NONE,
    test_y=_NONE,
    test_units=Units(_NONE),
)


def fingerprint(parts: Iterable[Array | str]) -> str:
    """A short hash of arrays and words."""
    digest = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]
