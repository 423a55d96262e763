"""The model as MLflow loads and serves it. Occam itself never imports this module."""

import csv
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST

from .errors import InputError
from .matrix import as_frame, raw_matrix
from .model import Model, read
from .review import doubts


@dataclass(frozen=True)
class Served:
    model: Model
    in_server: bool  # whose client sees no log

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        schema = self.model.schema
        try:
            table = self.model.predict(rows, (params or {}).get("interval") or None)
        except InputError as failure:
            raise _refusal(failure) from None
        if self.in_server and table.attrs["notes"]:
            said = doubts(schema, raw_matrix(schema, as_frame(rows)))
            return table.assign(warning=said) if any(said) else table
        return table

    def read_csv(self, text: Any) -> pd.DataFrame:
        """Every cell as it is written. One row too short or too long refuses them all."""
        if not (lines := [*csv.reader(text, skipinitialspace=True)]):
            raise _refusal("No columns were sent. Send a header, and then the rows.")
        header, *rows = lines
        rows = [row or [""] for row in rows if row or len(header) == 1]
        for number, row in enumerate(rows, 1):
            if len(row) < len(header) or any(cell.strip() for cell in row[len(header) :]):
                said = f"Data row {number} has {len(row)} fields, and the header has {len(header)}"
                raise _refusal(f"{said}. Give each row a cell for each column.")
        header[:1] = [name.removeprefix("\ufeff") for name in header[:1]]
        if header in rows:
            raise _refusal(f"Data row {rows.index(header) + 1} repeats the header. Remove it.")
        frame = pd.DataFrame([row[: len(header)] for row in rows], columns=header, dtype="str")
        return _once_each(frame.mask(frame == ""), self.model)

    def read_json(self, given: Any, orient: str, usual: pd.DataFrame) -> pd.DataFrame:
        """`usual` is MLflow's frame, in which a null turns a column's long ids into floats."""
        if orient == "split" and len({*map(len, given["data"]), usual.shape[1]}) > 1:
            raise _refusal("The rows differ in length. Give each row a cell for each column.")
        cells = pd.DataFrame(given["data"] if orient == "split" else given, dtype=object)
        for place, (_, column) in enumerate(usual.items()):
            if column.dtype == "float64" and column.abs().max() >= 2**53:
                usual.isetitem(place, cells.iloc[:, place].map(str, na_action="ignore").to_numpy())
        return _once_each(usual, self.model)


def _once_each(frame: pd.DataFrame, model: Model) -> pd.DataFrame:
    for name in frame.columns[frame.columns.duplicated()].intersection([*model.schema.inputs]):
        raise _refusal(f"The rows have two columns named {name!r}. Remove or rename one.")
    return frame.loc[:, ~frame.columns.duplicated()]


def _refusal(failure: object) -> Exception:
    """The server hides the message of any other kind of error from its client."""
    return MlflowException(str(failure), error_code=BAD_REQUEST)


def _load_pyfunc(path: str) -> Served:
    """In a server, the model also takes over the reading of its own requests.

    The server would read the cell None as missing and 007 as 7, and no setting stops that.
    """
    server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
    served = Served(Model.from_stored(*read(Path(path))), in_server=bool(server))
    if server:
        from_csv, from_json = server.parse_csv_input, server.dataframe_from_parsed_json

        def ours(schema: Any) -> bool:
            return schema is not None and schema.input_names() == list(served.model.schema.inputs)

        def parse_csv_input(csv_input: Any, schema: Any = None) -> Any:
            return served.read_csv(csv_input) if ours(schema) else from_csv(csv_input, schema)

        def dataframe_from_parsed_json(given: Any, pandas_orient: str, schema: Any = None) -> Any:
            usual = from_json(given, pandas_orient, schema)
            return served.read_json(given, pandas_orient, usual) if ours(schema) else usual

        server.parse_csv_input = parse_csv_input
        server.dataframe_from_parsed_json = dataframe_from_parsed_json
    return served
