"""The model as MLflow loads and serves it. Occam itself never imports this module."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST

from . import cells
from .errors import InputError
from .model import Model, read


@dataclass(frozen=True)
class Served:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self.model.predict(rows, (params or {}).get("interval") or None)
        except InputError as failure:
            raise _refusal(failure) from None

    def read_csv(self, text: Any) -> pd.DataFrame:
        """With the cells that JSON would bring: labels as text, and numbers exactly."""
        columns = self.model.schema.columns
        texts = {c.name: "str" for c in columns if c.kind in ("categorical", "date")}
        missing = {c.name: [""] if c.name in texts else cells.COMMON_MISSING for c in columns}
        try:
            return pd.read_csv(
                text,
                dtype=texts,
                na_values=missing,
                keep_default_na=False,
                float_precision="round_trip",
                skip_blank_lines=len(columns) > 1,
            )
        except ValueError as failure:
            raise _refusal(failure) from None


def _refusal(failure: Exception) -> Exception:
    """The server hides the message of any other kind of error from its client."""
    return MlflowException(str(failure), error_code=BAD_REQUEST)


def _load_pyfunc(path: str) -> Served:
    """In a server, the model also takes over the reading of its own CSV requests.

    The server would read the cell None as missing and 007 as 7, and no setting stops that.
    """
    served = Served(Model.from_stored(*read(Path(path))))
    server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
    if server:
        usual, names = server.parse_csv_input, list(served.model.schema.inputs)

        def parse_csv_input(csv_input: Any, schema: Any = None) -> Any:
            ours = schema is not None and schema.input_names() == names
            return served.read_csv(csv_input) if ours else usual(csv_input, schema)

        server.parse_csv_input = parse_csv_input
    return served
