"""Running an overfitting experiment, and recording its tables and figures."""

import csv
import importlib
import math
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.errors import InputError
from pipeline.experiments.result import Result, Table
from pipeline.reports import commands, style
from pipeline.reports.text import number
from pipeline.settings.check import flatten, plain
from pipeline.settings.experiments import Experiment
from pipeline.tracking.experiment import ExperimentWriter
from pipeline.tracking.provenance import provenance
from pipeline.tracking.store import Store

UNRECORDED = ("store", "tracking", "figures", "workers")  # none of which changes a result


def run_experiment(
    name: str, settings: Experiment, overrides: Sequence[str] = ()
) -> tuple[dict[str, Any], str]:
    """The result as plain values, and as text. The run is named after its `overrides`."""
    copies = Path(settings.figures).expanduser() if settings.figures else None
    if copies and copies.exists() and not copies.is_dir():
        raise InputError(f"figures={copies} is a file. Give a folder.")
    store = Store.at(settings.store, settings.tracking.uri)
    writer = ExperimentWriter(store, name)
    result: Result = importlib.import_module(f"pipeline.experiments.{name}").run(settings)
    config = {k: v for k, v in plain(settings).items() if k not in UNRECORDED}
    metrics = {k: v for table in result.tables.values() for k, v in _metrics(table).items()}
    label = " ".join(word for word in overrides if re.split("[.=]", word.lstrip("+"))[0] in config)
    with TemporaryDirectory() as draft:
        _write(result, Path(draft))
        run_id, folder = writer.log(
            label or "defaults", dict(flatten(config)), metrics, provenance(), Path(draft)
        )
    figures = [folder / f"{key}.png" for key in result.figures]
    if copies:
        copies.mkdir(parents=True, exist_ok=True)
        figures = [shutil.copyfile(path, copies / path.name) for path in figures]
    values = {
        "experiment": name,
        "settings": config,
        **{key: table.rows for key, table in result.tables.items()},
        "notes": list(result.notes),
        "figures": list(map(str, figures)),
        "run_id": run_id,
    }
    parts = [table.text() for table in result.tables.values()] + list(result.notes)
    parts.append("\n  ".join(["Figures:", *map(str, figures)]))
    parts.append(f"In MLflow: {commands.command(store, 'ui', writer.name)}")
    return values, "\n\n".join(parts)


def _write(result: Result, folder: Path) -> None:
    for key, table in result.tables.items():
        with (folder / f"{key}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, table.rows[0])
            writer.writeheader()
            writer.writerows(table.rows)
    with style.applied():
        for key, draw in result.figures.items():
            style.save(draw(), folder / f"{key}.png")


def _metrics(table: Table) -> dict[str, float]:
    """The printed rows' numbers, under keys such as `E_val/k 5`."""
    metrics = {}
    for row in table.shown:
        label = " ".join(f"{key} {number(row[key])}" for key in table.keys)
        label = label.replace(",", "").replace("+", "")  # which MLflow refuses in a key
        for column, value in row.items():
            if column not in table.keys and isinstance(value, int | float) and math.isfinite(value):
                metrics[f"{column}/{label}"] = float(value)
    return metrics
