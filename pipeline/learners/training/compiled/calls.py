"""How Python calls the kernel: with the addresses and shapes of arrays, as whole numbers."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.learners.training.compiled.layout import Layout
from pipeline.model import Array
from pipeline.model.network import Network

Kinds = Sequence[tuple[np.dtype[Any], int]]  # each array's dtype and number of dimensions

WORK: Kinds = [(array.dtype, array.ndim) for array in Layout(Network(1, 1), 1).new_work()]
_STATES, _MATRIX = (np.dtype(np.float32), 3), (np.dtype(np.float32), 2)
_BATCHES, _KEYS, _NUMBERS = (np.dtype(np.intp), 3), (np.dtype(np.intp), 1), (np.dtype(float), 1)
# The arguments of `kernel._train` after the work, by how often they change, and of `_predict`.
MEMBERS: Kinds = _STATES, _STATES, _MATRIX, _MATRIX, _NUMBERS, _NUMBERS
ROWS: Kinds = _BATCHES, _KEYS
STEPS: Kinds = (_MATRIX,)
TRAIN: Kinds = *MEMBERS, *ROWS, *STEPS
PREDICT: Kinds = _STATES, _MATRIX, _STATES


def described(kinds: Kinds, *arrays: Array) -> bytes:
    """For `entry.arrays_at`. The caller keeps the arrays alive for as long as it uses this."""
    numbers: list[int] = []
    for array, (dtype, dimensions) in zip(arrays, kinds, strict=True):
        if array.dtype != dtype or array.ndim != dimensions or not array.flags.c_contiguous:
            raise TypeError(f"the kernel takes contiguous {dtype} arrays of {dimensions} axes")
        numbers += array.ctypes.data, *array.shape
    return struct.pack(f"{len(numbers)}n", *numbers)
