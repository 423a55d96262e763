"""What a standalone model asks of MLflow's scoring server. Occam itself never imports this."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST


def refusal(failure: Exception) -> Exception:
    """The server hides the message of any other kind of error from its client."""
    return MlflowException(str(failure), error_code=BAD_REQUEST)


def read_csv_with(read: Callable[[Any], Any], names: Sequence[str]) -> None:
    """The server reads the CSV cell None as missing and 007 as 7, and no setting stops that.

    So in a process that serves, `read` takes the requests for a model with these inputs.
    """
    server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
    if server is None:
        return
    usual = server.parse_csv_input

    def parse_csv_input(csv_input: Any, schema: Any = None) -> Any:
        if schema is None or schema.input_names() != list(names):
            return usual(csv_input, schema)
        try:
            return read(csv_input)
        except ValueError as failure:
            raise refusal(failure) from None

    server.parse_csv_input = parse_csv_input
