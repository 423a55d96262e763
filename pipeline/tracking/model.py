"""The delivered model as an MLflow model that brings its own code, and needs no Occam.

`mlflow.pyfunc.save_model` would load the model to try its example, which takes seconds.
"""

import hashlib
import io
import json
import platform
import zipfile
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import yaml

from pipeline.model.model import Model
from pipeline.model.schema import Column, Schema

SOURCE = Path(__file__).parents[1] / "model"
TYPES = {float: "double", int: "long", bool: "boolean", str: "string", object: "any"}
# MLflow would put a folder of modules on sys.path, where they would hide others.
PACKAGE = """
# The package's other modules are in the archive beside this file.
__path__ = [__file__.removesuffix(".py") + ".zip"]
"""


def write_model(model: Model, folder: Path) -> None:
    model.save(folder / "data" / "occam")
    name, archive = _code()
    (folder / "code").mkdir()
    initial = (SOURCE / "__init__.py").read_bytes()  # Python does not run the archive's own
    (folder / "code" / f"{name}.py").write_bytes(initial + PACKAGE.encode())
    (folder / "code" / f"{name}.zip").write_bytes(archive)
    for file, text in _descriptions(model, f"{name}.serving").items():
        (folder / file).write_text(text)


@cache
def _code() -> tuple[str, bytes]:
    """The package `model`, named by its digest so that it shadows no other model's."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for file in sorted(SOURCE.glob("*.py")):
            archive.writestr(zipfile.ZipInfo(file.name), file.read_bytes(), zipfile.ZIP_DEFLATED)
    return f"occam_{hashlib.sha256(content.getvalue()).hexdigest()[:12]}", content.getvalue()


@cache
def _requirements() -> dict[str, str]:
    return {name: version(name) for name in ("mlflow", "numpy", "pandas", "pyarrow")}


def _descriptions(model: Model, loader: str) -> dict[str, str]:
    """MLflow's own files. Inputs have the type `any`, as raw cells do.

    MLflow would refuse a column of integers for a `double`, and one of numbers for a `string`.
    """
    classes, (example, named) = model.schema.classes, _example(model.schema)
    kinds = {type(label) for label in classes} or {float}
    outputs = {"prediction": kinds.pop() if len(kinds) == 1 else object}
    outputs |= {f"probability_{label}": float for label in classes}
    interval = {"name": "interval", "type": "double", "default": 0.0, "shape": None}
    signature = {
        "inputs": [
            {"type": "any", "name": name if named else None, "required": True} for name in example
        ],
        "outputs": [
            {"type": TYPES[kind], "name": name, "required": True} for name, kind in outputs.items()
        ],
        "params": [interval] if model.intervals else [],
    }
    python = platform.python_version()
    flavor = {
        "loader_module": loader,
        "data": "data/occam",
        "code": "code",
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": python,
    }
    described = {
        "flavors": {"python_function": flavor},
        "mlflow_version": _requirements()["mlflow"],
        "model_uuid": uuid4().hex,
        "utc_time_created": str(datetime.now(UTC).replace(tzinfo=None)),
        "signature": {key: json.dumps(part) if part else None for key, part in signature.items()},
        "saved_input_example_info": {
            "artifact_path": "input_example.json",
            "serving_input_path": "serving_input_example.json",
            "type": "dataframe",
            "pandas_orient": "split",
        },
    }
    pins = [f"{name}=={pinned}" for name, pinned in _requirements().items()]
    row = {"data": [[*example.values()]]} | ({"columns": [*example]} if named else {})
    conda = {
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": pins}],
    }
    return {
        "MLmodel": yaml.safe_dump(described),
        "requirements.txt": "\n".join([*pins, ""]),
        "python_env.yaml": yaml.safe_dump(
            {
                "python": python,
                "build_dependencies": ["pip"],
                "dependencies": ["-r requirements.txt"],
            }
        ),
        "conda.yaml": yaml.safe_dump({"name": "mlflow-env", **conda}),
        "input_example.json": json.dumps(row),
        "serving_input_example.json": json.dumps({"dataframe_split": row}),
    }


def _example(schema: Schema) -> tuple[dict[str, Any], bool]:
    """A made-up row, and whether its columns go by name. Those of an array go by position."""
    row = {column.name: _cell(column) for column in schema.columns}
    *inputs, last = schema.names
    if last == schema.target and inputs == [str(place) for place in range(len(inputs))]:
        return {name: row.get(name, 0) for name in inputs}, False
    return row, True


def _cell(column: Column) -> Any:
    if column.kind == "numeric":
        middle = float(f"{np.mean(column.span or 0):.2g}")
        return f"{middle:g} {column.unit}" if column.unit else middle
    return {"boolean": True, "date": "2000-01-01"}.get(
        column.kind, next(iter(column.levels + column.words), None)
    )
