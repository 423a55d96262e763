"""The delivered model as MLflow loads it, with numpy alone. `standalone.py` ships this module."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import cells, notes  # noqa: F401 (`predict` imports notes too late to be shipped)
from pipeline.split import Array
from pipeline.study.delivered import Delivered, Part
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
        return self.model.predict(rows, (params or {}).get("interval") or None)


def _load_pyfunc(path: str) -> Served:
    model = InNumpy.load(Path(path))
    if server := sys.modules.get("mlflow.pyfunc.scoring_server"):
        _keep_csv_cells(server, model)
    return Served(model)


def _keep_csv_cells(server: Any, model: Delivered) -> None:
    """MLflow's server reads the CSV cell None as missing and 007 as 7. No setting stops that."""
    usual, columns = server.parse_csv_input, model.schema.columns
    texts = {column.name: "str" for column in columns if column.kind in ("categorical", "date")}
    missing = {c.name: [""] if c.name in texts else cells.COMMON_MISSING for c in columns}

    def parse_csv_input(csv_input: Any, schema: Any = None) -> Any:
        named = schema is not None and schema.has_input_names()
        if named and schema.input_names() != list(missing):  # another model's request
            return usual(csv_input, schema)
        try:
            return pd.read_csv(
                csv_input,
                dtype=texts,
                na_values=missing,
                keep_default_na=False,
                float_precision="round_trip",
                skip_blank_lines=len(columns) > 1,
            )
        except ValueError:  # which MLflow reports in its own way
            return usual(StringIO(), schema)

    server.parse_csv_input = parse_csv_input
