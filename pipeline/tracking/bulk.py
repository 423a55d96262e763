"""The store's own SQLite file, written without MLflow and many times as fast.

tests/test_sinks.py holds this equal to `client.py`, as MLflow's client reads them.
"""

import math
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path
from typing import Any
from uuid import uuid4

from pipeline.store import fields
from pipeline.store.fields import Run
from pipeline.store.store import slug
from pipeline.tracking.database import connect
from pipeline.tracking.sink import SCHEME, Experiment, LoggedModel, Sink, guarded

REVISIONS = ("a8f7c2d654e9",)  # of MLflow's schema, for which that test has passed
ROWS_AT_ONCE = 64  # any SQLite takes 999 values in a statement
NAME, READY = "mlflow.runName", 2
COLUMNS = {
    "experiments": "name, artifact_location, lifecycle_stage, creation_time, last_update_time",
    "experiment_tags": "experiment_id, key, value",
    "runs": """run_uuid, experiment_id, name, status, start_time, end_time, artifact_uri,
        lifecycle_stage, user_id, source_type, source_name, entry_point_name, source_version""",
    "tags": "run_uuid, key, value",
    "params": "run_uuid, key, value",
    "metrics": "run_uuid, key, value, is_nan, timestamp, step",
    "latest_metrics": "run_uuid, key, value, is_nan, timestamp, step",
    "logged_models": """model_id, experiment_id, name, artifact_location, creation_timestamp_ms,
        last_updated_timestamp_ms, status, lifecycle_stage, source_run_id""",
    "logged_model_tags": "model_id, experiment_id, tag_key, tag_value",
    "logged_model_metrics": """model_id, experiment_id, run_id, metric_name, metric_value,
        metric_timestamp_ms, metric_step""",
    "inputs": "input_uuid, source_type, source_id, destination_type, destination_id",
}
Rows = dict[str, list[tuple[Any, ...]]]  # by table


class Bulk(Sink):
    @contextmanager
    def _transaction(self, begin: str = "BEGIN IMMEDIATE") -> Iterator[sqlite3.Connection]:
        with guarded(self.store), closing(connect(self.store.database)) as database, database:
            database.execute(begin)
            yield database

    def experiments(self, name: str | None = None) -> list[Experiment]:
        chosen = "FROM experiments WHERE workspace = 'default' AND name = coalesce(?, name)"
        query = "SELECT experiment_id, name, lifecycle_stage, creation_time, artifact_location"
        with self._transaction("BEGIN") as database:
            tags = _pairs(database, "experiment_tags", "experiment_id", chosen, [name])
            rows = database.execute(f"{query} {chosen}", [name]).fetchall()
        return [
            Experiment(str(number), own, stage == "active", created, location, tags[number])
            for number, own, stage, created, location in rows
        ]

    def create_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        row, now = (name, f"{SCHEME}/{slug(name)}", "active"), _now()
        with self._transaction() as database:
            _insert(database, {"experiments": [(*row, now, now)]}, "INSERT")
            (number,) = database.execute("SELECT last_insert_rowid()").fetchone()
            _insert(database, {"experiment_tags": [(number, *tag) for tag in tags.items()]})

    def rename_deleted(self, experiment: Experiment, name: str) -> None:
        query = "UPDATE experiments SET name = ?, last_update_time = ? WHERE experiment_id = ?"
        with self._transaction() as database:
            database.execute(query, (name, _now(), experiment.id))

    def set_tags(self, experiment: Experiment, tags: Mapping[str, str]) -> None:
        with self._transaction() as database:
            _insert(database, {"experiment_tags": [(experiment.id, *tag) for tag in tags.items()]})

    def runs(self, experiment: Experiment, kind: str | None = None) -> list[Run]:
        chosen, given = "FROM runs WHERE experiment_id = ?", [experiment.id]
        if kind:
            chosen += " AND ? = (SELECT value FROM tags WHERE key = ? AND run_uuid = runs.run_uuid)"
            given += [kind, fields.KIND]
        query = "SELECT run_uuid, name, status, start_time, artifact_uri, lifecycle_stage"
        with self._transaction("BEGIN") as database:
            tables = "tags", "params", "latest_metrics"
            tags, params, metrics = (_pairs(database, t, "run_uuid", chosen, given) for t in tables)
            rows = database.execute(f"{query} {chosen} ORDER BY start_time", given).fetchall()
        return [
            Run(name, tags[n], params[n], metrics[n], status, n, start, uri, stage == "active")
            for n, name, status, start, uri, stage in rows
        ]

    def find_run(self, run_id: str) -> tuple[str, dict[str, str]] | None:
        chosen = "FROM runs WHERE run_uuid = ?"
        with self._transaction("BEGIN") as database:
            row = database.execute(f"SELECT experiment_id {chosen}", [run_id]).fetchone()
            tags = _pairs(database, "tags", "run_uuid", chosen, [run_id])
        return (str(row[0]), tags[run_id]) if row else None

    def add_runs(
        self, experiment: Experiment, runs: Iterable[Run], files: Path | None = None
    ) -> list[Run]:
        rows: Rows = defaultdict(list)
        stored = []
        for run in runs:
            number, now = uuid4().hex, _now()
            location = f"{experiment.location}/{number}/artifacts"
            stored.append(run := replace(run, id=number, started=now, artifacts=location))
            about = run.name, run.status, now, now + round(1000 * run.seconds), location, "active"
            rows["runs"].append((number, experiment.id, *about, "unknown", "UNKNOWN", "", "", ""))
            rows["tags"] += [(number, *tag) for tag in (run.tags | {NAME: run.name}).items()]
            rows["params"] += [(number, *param) for param in run.params.items()]
            _add_points(rows, run)
        with self._transaction() as database:
            for run in stored:
                if files:
                    self._copy_to(run.artifacts, files)
            _insert(database, rows)
        return stored

    def relabel(self, run: Run, name: str, tags: Mapping[str, str | None]) -> None:
        with self._transaction() as database:
            database.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", (name, run.id))
            _insert(database, {"tags": [(run.id, *tag) for tag in {**tags, NAME: name}.items()]})
            database.execute("DELETE FROM tags WHERE run_uuid = ? AND value IS NULL", [run.id])

    def delete_runs(self, runs: Iterable[Run]) -> None:
        query = """UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = :now,
        status = replace(status, 'RUNNING', 'KILLED'), end_time = coalesce(end_time, :now)
        WHERE run_uuid = :run"""
        if rows := [{"now": _now(), "run": run.id} for run in runs]:
            with self._transaction() as database:
                database.executemany(query, rows)

    def replace_model(self, experiment: Experiment, model: LoggedModel) -> None:
        number, now, source, last = f"m-{uuid4().hex}", _now(), model.source, model.runs[-1]
        ids, location = (number, experiment.id), f"{experiment.location}/models/{number}/artifacts"
        rows: Rows = defaultdict(list)
        rows["logged_models"] = [(*ids, "model", location, now, now, READY, "active", source.id)]
        rows["logged_model_tags"] = [(*ids, *tag) for tag in model.tags.items()]
        for key, value in model.metrics.items():
            held = None if math.isnan(value) else _stored(value)[0]
            rows["logged_model_metrics"].append((*ids, last.id, key, held, last.started, 0))
        for run in model.runs:
            rows["inputs"].append((uuid4().hex, "RUN_OUTPUT", run.id, "MODEL_OUTPUT", number))
        _add_points(rows, replace(last, metrics=model.metrics, curves={}))
        delete = """UPDATE logged_models SET lifecycle_stage = 'deleted',
        last_updated_timestamp_ms = ? WHERE lifecycle_stage = 'active' AND model_id IN
        (SELECT model_id FROM logged_model_tags WHERE experiment_id = ? AND tag_key = ?)"""
        with self._transaction() as database:
            self._copy_to(location, model.folder)
            database.execute(delete, (now, experiment.id, fields.SELECTION))
            _insert(database, rows)


def _now() -> int:
    return time.time_ns() // 1_000_000


def _stored(value: float) -> tuple[float, bool]:
    """The value and `is_nan`, as MLflow keeps them."""
    if math.isfinite(value):
        return value, False
    return (0.0, True) if math.isnan(value) else (math.copysign(sys.float_info.max, value), False)


def _add_points(rows: Rows, run: Run) -> None:
    for key, curve in run.points.items():
        points = [(run.id, key, *_stored(v), run.started, step) for step, v in curve.items()]
        rows["metrics"] += points
        rows["latest_metrics"] += points[-1:]


def _insert(database: sqlite3.Connection, rows: Rows, verb: str = "INSERT OR REPLACE") -> None:
    """Many rows in a statement, as each one has to win back the GIL from the search."""
    for table, values in rows.items():
        marks = f"({', '.join('?' for _ in COLUMNS[table].split(','))})"
        for some in batched(values, ROWS_AT_ONCE):
            query = f"{verb} INTO {table} ({COLUMNS[table]}) VALUES "
            database.execute(query + ", ".join([marks] * len(some)), [*chain.from_iterable(some)])


def _pairs(
    database: sqlite3.Connection, table: str, owner: str, chosen: str, given: list[Any]
) -> dict[Any, dict[str, Any]]:
    """The table's keys and values for each owner that the clause `chosen` finds."""
    found: dict[Any, dict[str, Any]] = defaultdict(dict)
    nan = "is_nan" if table == "latest_metrics" else "0"
    query = f"SELECT {owner}, key, value, {nan} FROM {table} WHERE {owner} IN "
    for of, key, value, is_nan in database.execute(f"{query}(SELECT {owner} {chosen})", given):
        found[of][key] = math.nan if is_nan else value
    return found
