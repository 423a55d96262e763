"""Reading the store's own database without MLflow, which takes a second to import."""

import math
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# MLflow's schemas for which tests/test_reader.py has compared this with MLflow's own client.
REVISIONS = ("a8f7c2d654e9",)
CLAUSE = re.compile(r"tags\.`([\w.]+)` = '(\w*)'|attributes\.status (!?=) '(\w+)'")
STAGES = {1: "= 'active'", 2: "= 'deleted'", 3: "NOT NULL"}  # by MLflow's ViewType
INFO = """run_uuid AS run_id, name AS run_name, CAST(experiment_id AS TEXT) AS experiment_id,
status, start_time, end_time, lifecycle_stage, artifact_uri"""


def address(path: Path) -> str:
    """A file that was left in WAL mode opens on a read-only disk only if SQLite is told so."""
    if os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
        return path.as_uri()
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=20)) as connection:
        connection.execute("PRAGMA schema_version")
        return path.as_uri()
    return f"{path.as_uri()}?immutable=1"


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(address(path), timeout=20, uri=True)


def revision(path: Path) -> str | None:
    """Of the database's schema, or None if it is not MLflow's."""
    with closing(connect(path)) as database:
        if not database.execute("PRAGMA table_info(alembic_version)").fetchone():
            return None
        return next((found for (found,) in database.execute("SELECT * FROM alembic_version")), None)


class Page(list[Any]):
    token = None  # there is no next one


class Reader:
    """Answers the calls that `Record` makes as MlflowClient would, and hands all others to it."""

    def __init__(self, path: Path, open_mlflow: Callable[[], Any]) -> None:
        self._path, self._mlflow = path, open_mlflow

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._mlflow(), name)

    def search_experiments(self, page_token: None = None) -> Page:
        return self._experiments("lifecycle_stage = 'active'")

    def get_experiment_by_name(self, name: str) -> Any:
        return next(iter(self._experiments("name = ?", name)), None)

    def get_run(self, run_id: str) -> Any:
        found = self._runs("run_uuid = ?", [run_id])
        return found[0] if found else self._mlflow().get_run(run_id)  # which says so

    def search_runs(
        self,
        experiment_ids: Sequence[str],
        filter_string: str = "",
        run_view_type: int = 1,
        max_results: int | None = None,
        page_token: None = None,
    ) -> Page:
        where = [f"experiment_id IN ({', '.join('?' * len(experiment_ids))})"]
        where, values = [*where, f"lifecycle_stage {STAGES[run_view_type]}"], [*experiment_ids]
        for clause in filter(None, filter_string.split(" and ")):
            if not (match := CLAUSE.fullmatch(clause)):
                raise ValueError(f"Only MLflow's own client can search by {clause}")
            key, value, comparison, status = match.groups()
            tag = "(SELECT value FROM tags WHERE key = ? AND run_uuid = runs.run_uuid) = ?"
            where.append(tag if key else f"status {comparison} ?")
            values += [key, value] if key else [status]
        return self._runs(" AND ".join(where), values, max_results or -1)

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        with closing(connect(self._path)) as database:
            database.row_factory = sqlite3.Row
            database.execute("BEGIN")
            yield database

    def _experiments(self, where: str, *values: str) -> Page:
        chosen = f"""SELECT CAST(experiment_id AS TEXT) AS experiment_id, name, lifecycle_stage,
        creation_time FROM experiments WHERE workspace = 'default' AND {where}
        ORDER BY creation_time DESC, experiments.experiment_id"""
        with self._snapshot() as database:
            tags = _pairs(database, "experiment_tags", "experiment_id", chosen, values)
            rows = database.execute(chosen, values)
            return Page(SimpleNamespace(**row, tags=tags[row["experiment_id"]]) for row in rows)

    def _runs(self, where: str, values: Sequence[str], limit: int = -1) -> Page:
        order = f"ORDER BY start_time DESC, run_uuid LIMIT {limit:d}"
        chosen = f"SELECT {INFO}, run_uuid FROM runs WHERE {where} {order}"
        with self._snapshot() as database:
            tables = {"tags": "tags", "params": "params", "metrics": "latest_metrics"}
            data = {k: _pairs(database, t, "run_uuid", chosen, values) for k, t in tables.items()}
            return Page(
                SimpleNamespace(
                    info=SimpleNamespace(**row),
                    data=SimpleNamespace(**{k: of[row["run_id"]] for k, of in data.items()}),
                )
                for row in database.execute(chosen, values)
            )


def _pairs(
    database: sqlite3.Connection, table: str, owner: str, chosen: str, values: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """The table's keys and values for each owner that the query `chosen` finds."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    nan = "is_nan" if table == "latest_metrics" else "0"
    query = f"SELECT {owner}, key, value, {nan} FROM {table} WHERE {owner} IN "
    for of, key, value, is_nan in database.execute(
        f"{query} (SELECT {owner} FROM ({chosen}))", values
    ):
        found[str(of)][key] = math.nan if is_nan else value
    return found
