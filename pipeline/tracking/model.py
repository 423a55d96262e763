"""The files that make a folder an MLflow model.

`mlflow.pyfunc.save_model` would load the model to try its example, which takes seconds.
"""

import json
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from pipeline.tracking.client import load_mlflow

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
    load_mlflow()
    from mlflow.models import Model, ModelSignature

    signature = {
        "inputs": [
            {"type": "any", "name": name if named else None, "required": True} for name in example
        ],
        "outputs": [{"type": TYPES[kind], "name": name} for name, kind in outputs.items()],
        "params": [{"name": k, "type": "double", "default": v} for k, v in params.items()],
    }
    model = Model(
        signature=ModelSignature.from_dict({k: json.dumps(v) for k, v in signature.items() if v}),
        saved_input_example_info={
            "artifact_path": "input_example.json",
            "serving_input_path": "serving_input_example.json",
            "type": "dataframe",
            "pandas_orient": "split",
        },
    )
    python = platform.python_version()
    model.add_flavor(
        "python_function",
        loader_module=loader,
        data="data/occam",
        code="code" if (folder / "code").exists() else None,
        env={"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        python_version=python,
    ).save(folder / "MLmodel")
    pins = [f"{name}=={version(name)}" for name in requirements]
    row = {"data": [[*example.values()]]} | ({"columns": [*example]} if named else {})
    conda = {
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": pins}],
    }
    files = {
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
