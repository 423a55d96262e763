"""Checking a database's schema before MLflow opens it, since MLflow would migrate any it finds."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from pipeline.errors import InputError
from pipeline.tracking.client import load_mlflow


@cache
def revisions() -> list[str]:
    """The schema versions that the installed MLflow knows, from its own back to the first."""
    scripts = ScriptDirectory(Path(load_mlflow().__file__).parent / "store" / "db_migrations")
    return [script.revision for script in scripts.walk_revisions()]


def revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def check(found: str | None, place: str, migrate: Callable[[str], bool] | None = None) -> None:
    """Refuse any schema but the installed MLflow's, unless `migrate` takes on an older one."""
    current, *older = revisions()
    if found == current or (found in older and migrate and migrate(found)):
        return
    installed = f"MLflow {load_mlflow().__version__}"
    if found in older:
        raise InputError(
            f"{place} was made by an older MLflow than this {installed}. Occam migrates only a "
            "writable store that holds nothing but its own studies. Use an MLflow server in front "
            "of it, or back it up and run `mlflow db upgrade ADDRESS`, after which the older "
            "MLflow cannot open it."
        )
    raise InputError(
        f"{place} holds the tables of another program, or of a newer MLflow than this {installed}. "
        "Give an empty database, or upgrade MLflow."
    )
