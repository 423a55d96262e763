"""Running an overfitting experiment, and recording its tables and figures."""

import csv
import importlib
import math
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from pipeline.core.provenance import provenance
from pipeline.core.settings.check import flatten, plain
from pipeline.core.settings.experiments import Experiment
from pipeline.errors import InputError
from pipeline.experiments.result import Result, Table
from pipeline.reports import commands, style
from pipeline.reports.text import number
from pipeline.store import fields
from pipeline.store.store import Store, slug
from pipeline.tracking.catalog import open_sink

UNRECORDED = ("store", "tracking", "figures", "workers")  # none of which changes a result


def run_experiment(
    name: str, settings: Experiment, overrides: Sequence[str] = ()
) -> tuple[dict[str, Any], str]:
    """The result as plain values, and as text.

    Each call is one run of the MLflow experiment `experiment-NAME`, named after its `overrides`.
    """
    copies = Path(settings.figures).expanduser() if settings.figures else None
    if copies and copies.exists() and not copies.is_dir():
        raise InputError(f"figures={copies} is a file. Give a folder.")
    store = Store.at(settings.store, settings.tracking.uri)
    sink, title, tags = open_sink(store), f"experiment-{name}", {fields.KIND: "experiment"}
    store.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(store.folder / ".experiment.lock"):
        experiment, started = sink.open_experiment(title, tags), time.time()
    if experiment.tags.get(fields.KIND) != "experiment":
        raise InputError(f"{title} is the name of a study in this store. Give store=DIR.")
    result: Result = importlib.import_module(f"pipeline.experiments.{name}").run(settings)
    config = {k: v for k, v in plain(settings).items() if k not in UNRECORDED}
    metrics = {k: v for table in result.tables.values() for k, v in _metrics(table).items()}
    label = " ".join(word for word in overrides if re.split("[.=]", word.lstrip("+"))[0] in config)
    tags |= {fields.PROVENANCE + key: value for key, value in provenance().items()}
    label, params = label[: fields.LONGEST_NAME] or "defaults", fields.encode(dict(flatten(config)))
    with TemporaryDirectory() as draft:
        _write(result, Path(draft))
        run = fields.Run(label, tags, params, metrics, seconds=time.time() - started)
        (run,) = sink.add_runs(experiment, [run], Path(draft))
        folder = store.artifacts / slug(title) / run.id / "artifacts"
        if not folder.exists():  # a server has them, and the user needs them at hand
            shutil.copytree(draft, folder)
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
        "run_id": run.id,
    }
    parts = [table.text() for table in result.tables.values()] + list(result.notes)
    parts.append("\n  ".join(["Figures:", *map(str, figures)]))
    parts.append(f"In MLflow: {commands.command(store, 'ui', title)}")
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
