"""The files that make a folder an MLflow model.

`mlflow.pyfunc.save_model` would load the model to try its example, which takes seconds.
"""

import json
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import yaml

TYPES = {float: "double", int: "long", bool: "boolean", str: "string", object: "any"}


def save_model(
    folder: Path,
    loader: str,
    requirements: Sequence[str],
    example: Mapping[str, Any],
    named: bool,
    outputs: Mapping[str, type],
    params: Mapping[str, float],
) -> None:
    """Around `data/occam` and any `code`. Inputs have the type `any`, as raw cells do.

    MLflow would refuse a column of integers for a `double`, and one of numbers for a `string`.
    """
    signature = {
        "inputs": [
            {"type": "any", "name": name if named else None, "required": True} for name in example
        ],
        "outputs": [
            {"type": TYPES[kind], "name": name, "required": True} for name, kind in outputs.items()
        ],
        "params": [
            {"name": k, "type": "double", "default": v, "shape": None} for k, v in params.items()
        ],
    }
    python = platform.python_version()
    flavor = {
        "loader_module": loader,
        "data": "data/occam",
        "code": "code" if (folder / "code").exists() else None,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": python,
    }
    model = {
        "flavors": {"python_function": flavor},
        "mlflow_version": version("mlflow"),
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
    pins = [f"{name}=={version(name)}" for name in requirements]
    row = {"data": [[*example.values()]]} | ({"columns": [*example]} if named else {})
    conda = {
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": pins}],
    }
    files = {
        "MLmodel": yaml.safe_dump(model),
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
    for name, text in files.items():
        (folder / name).write_text(text)
