"""The delivered model as MLflow loads it, with numpy alone. `standalone.py` ships this module."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import cells, notes  # noqa: F401 (`predict` imports notes too late to be shipped)
from pipeline.errors import InputError
from pipeline.split import Array
from pipeline.study.delivered import Delivered, Part
from pipeline.tracking.server import read_csv_with, refusal
from pipeline.training.numpy_forward import forward


class InNumpy(Delivered):
    def fold_outputs(self, part: Part, inputs: Sequence[Array]) -> Array:
        if self.recipe.learner.exact:
            return super().fold_outputs(part, inputs)
        model: Any = self.recipe.model
        network, folds = model.architecture(part.params, self.sizes), []
        stored = (part.weights[key] for key in ("weights", "scale", "shift"))
        for x, weights, scale, shift in zip(inputs, *stored, strict=True):
            x = model.features(x, part.params).astype(weights.dtype)
            copies = [forward(network, own, x) for own in weights.reshape(-1, network.size)]
            folds.append(self.objective.ensemble(np.array(copies)) * scale + shift)
        return np.array(folds)


@dataclass(frozen=True)
class Served:
    model: Delivered

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self.model.predict(rows, (params or {}).get("interval") or None)
        except InputError as failure:
            raise refusal(failure) from None

    def read_csv(self, text: Any) -> pd.DataFrame:
        """With the cells that JSON would bring: labels as text, and numbers exactly."""
        columns = self.model.schema.columns
        texts = {c.name: "str" for c in columns if c.kind in ("categorical", "date")}
        missing = {c.name: [""] if c.name in texts else cells.COMMON_MISSING for c in columns}
        return pd.read_csv(
            text,
            dtype=texts,
            na_values=missing,
            keep_default_na=False,
            float_precision="round_trip",
            skip_blank_lines=len(columns) > 1,
        )


def _load_pyfunc(path: str) -> Served:
    served = Served(InNumpy.load(Path(path)))
    read_csv_with(served.read_csv, served.model.schema.inputs)
    return served
