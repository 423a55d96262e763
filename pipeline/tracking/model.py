"""The delivered model in MLflow's format."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.tracking.client import load_mlflow


def save_model(folder: Path, data: Path, loader: str, requirements: Sequence[str]) -> None:
    """An MLflow pyfunc model whose `loader` module reads plain files from `data`."""
    load_mlflow().pyfunc.save_model(
        str(folder), loader_module=loader, data_path=str(data), pip_requirements=list(requirements)
    )
