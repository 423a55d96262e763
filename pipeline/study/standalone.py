"""The delivered model as an MLflow model that brings its own code, and needs no Occam."""

import hashlib
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.data.schema import Column, Schema
from pipeline.settings.code import Custom
from pipeline.study import delivered
from pipeline.study.delivered import Delivered
from pipeline.tracking.model import save_model

ROOT = Path(__file__).parents[1]
LOADER = "study.serving"
REQUIREMENTS = ("mlflow", "annotated-types", "numpy", "pandas", "pyarrow", "pydantic")
IMPORT = re.compile(r"^from pipeline\.?([\w.]*) import (\([^)]*|.*)", re.M)
PACKAGE = '''"""This model predicts with modules of Occam, from the archive beside this file."""

__path__ = [__file__.removesuffix(".py") + ".zip"]
'''


def write_model(model: Delivered, folder: Path) -> None:
    """A store holds none of the user's code, so a custom model names Occam's loader instead."""
    model.save(folder / "data" / "occam")
    loader, schema = delivered.__name__, model.schema
    if not isinstance(model.recipe.model, Custom):
        loader = f"{_write_code(folder / 'code')}.{LOADER}"
    kinds = {type(label) for label in schema.classes} or {float}
    outputs = {"prediction": kinds.pop() if len(kinds) == 1 else object}
    outputs |= {f"probability_{label}": float for label in schema.classes}
    params = {"interval": 0.0} if model.intervals and loader != delivered.__name__ else {}
    save_model(folder, loader, REQUIREMENTS, *_example(schema), outputs, params)


def _write_code(folder: Path) -> str:
    """Under a name that depends on the code, so that it shadows neither Occam nor another model."""
    sources: dict[str, str] = {}
    _gather(LOADER, sources)
    name = f"occam_{hashlib.sha256(repr(sources).encode()).hexdigest()[:12]}"
    folder.mkdir()
    (folder / f"{name}.py").write_text(PACKAGE)
    with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
        for file, source in sources.items():
            renamed = source.replace("from pipeline", f"from {name}")
            archive.writestr(zipfile.ZipInfo(file), renamed, zipfile.ZIP_DEFLATED)
    return name


def _gather(module: str, sources: dict[str, str]) -> None:
    """Adds the module, if there is one of this name, and all that importing it imports."""
    for file in module.replace(".", "/") + ".py", module.replace(".", "/") + "/__init__.py":
        if module and file not in sources and (ROOT / file).is_file():
            sources[file] = (ROOT / file).read_text("utf-8")
            _gather(module.rpartition(".")[0], sources)
            for parent, names in IMPORT.findall(sources[file]):
                for name in "", *re.findall(r"\b[a-z]\w*", names):
                    _gather(f"{parent}.{name}".strip("."), sources)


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
    return {"boolean": True, "date": "2000-01-01"}.get(column.kind, next(iter(column.levels), None))
