"""LightGBM, which grows the trees, through its C interface.

Its Python package would import scikit-learn, which takes each worker as long as the trees of a
small table do.
"""

import ctypes
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import OccamError
from pipeline.model import Array, Weights

FLOAT32, FLOAT64 = 0, 1  # its codes for them
# One thread and one way of counting, so that the trees depend on nothing but the rows and the seed.
ALWAYS: dict[str, Any] = {
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
ALWAYS |= {"use_missing": False, "boost_from_average": False, "metric": "none"}
TREE = re.compile(
    r"^split_feature=(.*)\n.*\nthreshold=(.*)\n.*\nleft_child=(.*)\n.*\nleaf_value=(.*)", re.M
)

Slopes = Callable[[Array], tuple[Array, Array]]  # of a loss at [outputs, rows], and its curvatures


@cache
def _library() -> Any:
    """It needs OpenMP, which a slim system lacks and torch brings."""

    def found(package: str, pattern: str) -> list[Path]:
        spec = find_spec(package)
        return sorted(Path(str(spec.origin)).parent.glob(pattern)) if spec else []

    try:
        for file in *found("torch", "lib/libgomp.so*"), *found("torch", "lib/libomp.dylib"):
            ctypes.CDLL(str(file), ctypes.RTLD_GLOBAL)
        library = ctypes.CDLL(str(found("lightgbm", "[lb]i[bn]/lib_lightgbm.*")[0]))
    except (OSError, IndexError) as failure:
        raise OccamError(f"LightGBM cannot be loaded: {failure}. Install it again.") from None
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: Any) -> None:
    given = (ctypes.c_void_p(a.ctypes.data) if isinstance(a, np.ndarray) else a for a in arguments)
    if getattr(_library(), f"LGBM_{name}")(*given):
        raise OccamError(f"LightGBM failed: {_library().LGBM_GetLastError().decode().strip()}")


class Booster:
    """Grows trees from the outputs `start`, on an objective of LightGBM's or else on `slopes`."""

    def __init__(
        self,
        x: Array,
        y: Array,
        weight: Array | None,
        start: Array,
        settings: Mapping[str, Any],
        slopes: Slopes | None = None,
    ) -> None:
        self._data, self._handle = ctypes.c_void_p(), ctypes.c_void_p()
        self._slopes, self._leaves, self._taken = slopes, int(settings["num_leaves"]), 0
        self._outputs = np.repeat(start[:, None], len(x), axis=1)
        said = " ".join(f"{key}={value}" for key, value in (ALWAYS | dict(settings)).items())
        x, text = np.ascontiguousarray(x, np.float32), said.encode()
        _call("DatasetCreateFromMat", x, FLOAT32, *x.shape, 1, text, None, ctypes.byref(self._data))
        for name, values in (b"label", y), (b"weight", weight):
            if values is not None:
                _call("DatasetSetField", self._data, name, np.float32(values), len(x), FLOAT32)
        starts = self._outputs
        _call("DatasetSetField", self._data, b"init_score", starts, starts.size, FLOAT64)
        _call("BoosterCreate", self._data, text, ctypes.byref(self._handle))

    def grow(self) -> None:
        """One tree for each output. If none finds a split, none is added."""
        finished = ctypes.byref(ctypes.c_int())
        if self._slopes is None:
            return _call("BoosterUpdateOneIter", self._handle, finished)
        _call("BoosterGetPredict", self._handle, 0, ctypes.byref(ctypes.c_int64()), self._outputs)
        slopes = (np.ascontiguousarray(part, np.float32) for part in self._slopes(self._outputs))
        return _call("BoosterUpdateOneIterCustom", self._handle, *slopes, finished)

    def new_trees(self, count: int) -> Weights:
        """Those grown since the last call, as `model.trees` has them, filled up to `count`."""
        size = ctypes.c_int64(2**16 + count * (512 + 256 * self._leaves))
        room = 0
        while room < size.value:
            text = ctypes.create_string_buffer(room := size.value)
            asked = self._handle, self._taken, -1, 0, ctypes.c_int64(room), ctypes.byref(size)
            _call("BoosterSaveModelToString", *asked, text)
        found = TREE.findall(text.value.decode())
        self._taken += len(found) // len(self._outputs)

        # A smaller tree is padded with splits that no row passes.
        feature, threshold, left, values = table = np.zeros((4, count, self._leaves))
        threshold[:], left[:] = np.inf, -1
        for place, lines in enumerate(found):
            for part, numbers in zip(table, map(str.split, lines), strict=True):
                part[place, : len(numbers)] = numbers
        # A split keeps its leaf's number on the left, where a negative child is the leaf ~child.
        leaf, trees = left.astype(int), np.arange(count)
        for split in reversed(range(self._leaves - 1)):
            child = leaf[:, split]
            leaf[:, split] = np.where(child < 0, ~child, leaf[trees, child.clip(0)])
        below = threshold.astype(np.float32)
        below = np.where(below > threshold, np.nextafter(below, -np.inf), below)
        return {
            "weights": np.ldexp(np.rint(np.ldexp(values, 32)), -32).astype(np.float32),
            "leaf": leaf[:, :-1].astype(np.min_scalar_type(self._leaves - 1)),
            "feature": feature[:, :-1].astype(np.int32),
            "threshold": below[:, :-1],
        }

    def close(self) -> None:
        _call("BoosterFree", self._handle)
        _call("DatasetFree", self._data)
