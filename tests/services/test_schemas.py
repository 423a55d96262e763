"""Databases of other MLflow versions and other programs. Occam migrates only its own store."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy
from alembic.script import ScriptDirectory

from pipeline.core.settings.services import DATABASES, checked_address
from pipeline.store.store import Store
from pipeline.tracking.database import revisions
from tests.conftest import mlflow_client
from tests.durability.harness import RIDGE, contents

MIGRATION = """
import sqlalchemy
from alembic import op

revision, down_revision = "newer", {current!r}

def upgrade():
    op.add_column("runs", sqlalchemy.Column("added", sqlalchemy.Integer))
    {more}
"""


@pytest.fixture
def upgrade_mlflow(tmp_path, monkeypatch):
    """Gives the installed MLflow one more migration, which adds no table."""
    original = ScriptDirectory.__init__

    def with_it(self, folder, **options):
        places = [f"{folder}/versions", str(tmp_path / "versions")]
        original(self, folder, **options | {"version_locations": places})

    def upgrade(more=""):
        (tmp_path / "versions").mkdir()
        script = MIGRATION.format(current=revisions()[0], more=more)
        (tmp_path / "versions" / "newer.py").write_text(script)
        monkeypatch.setattr(ScriptDirectory, "__init__", with_it)
        revisions.cache_clear()

    yield upgrade
    revisions.cache_clear()


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


def run_sql(address, *statements):
    """The names of the tables, after the statements."""
    address = checked_address(address, "", DATABASES)
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
        return set(sqlalchemy.inspect(connection).get_table_names())


@pytest.fixture
def without_serving(monkeypatch):
    monkeypatch.setattr("pipeline.tracking.ui.serve", lambda *_: None)


def test_only_the_ui_migrates_its_own_store_and_after_a_backup(
    finished, upgrade_mlflow, without_serving, caplog
):
    database, newer = (
        finished.store / "mlflow.db",
        "INSERT INTO \"alembic_version\" VALUES('newer');",
    )
    upgrade_mlflow()
    assert finished("sweep", *RIDGE, "trials=7")["trials"] == finished("select")["trials"] == 7
    before = dump(database)
    assert newer not in before and not [*finished.store.glob("*.backup")]
    assert finished.run("ui", "port=0")[0] == 0
    (backup,) = finished.store.glob("*.backup")
    assert backup.name in caplog.text
    assert dump(backup) == before
    assert newer in dump(database)
    assert len(contents(finished.store)["trials"]) == 7
    assert finished("sweep", *RIDGE, "trials=8")["trials"] == 8
    assert len(contents(finished.store)["trials"]) == 8


def test_a_store_at_an_unknown_older_schema_is_migrated(
    finished, whole, upgrade_mlflow, monkeypatch
):
    monkeypatch.setattr("pipeline.tracking.catalog.REVISIONS", ())
    upgrade_mlflow()
    finished("sweep", *RIDGE)
    assert len([*finished.store.glob("*.backup")]) == 1
    assert contents(finished.store) == whole[1]


def test_a_migration_that_fails_changes_nothing(finished, upgrade_mlflow, without_serving):
    before = dump(finished.store / "mlflow.db")
    upgrade_mlflow("raise OSError('No space left on device')")
    assert "No space left" in finished.run("ui", "port=0")[2]
    assert finished("select")["trials"] == 6  # reading needs no migration
    assert dump(finished.store / "mlflow.db") == before


@pytest.mark.parametrize("whose", ["named by tracking.uri", "shared with other experiments"])
def test_another_sqlite_file_is_not_migrated(
    finished, whose, upgrade_mlflow, without_serving, tmp_path
):
    database, words = finished.store / "mlflow.db", []
    if "tracking.uri" in whose:
        finished.store, words = tmp_path / "other", [f"tracking.uri=sqlite:///{database}"]
    else:
        finished.client().create_experiment("a colleague's")
    before = database.read_bytes()
    upgrade_mlflow()
    for command in [["ui"], ["sweep", *RIDGE]] if words else [["ui"]]:
        code, _, err = finished.run(*command, *words)
        assert (code, "mlflow db upgrade" in err) == (2, True), err
    assert database.read_bytes() == before


def test_another_sqlite_file_keeps_its_journal_mode(finished, tmp_path):
    database, finished.store = finished.store / "mlflow.db", tmp_path / "other"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    finished("sweep", *RIDGE, "name=other", f"tracking.uri=sqlite:///{database}")
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_postgres_is_never_migrated(occam, postgres):
    address = postgres.database("older")
    uri = f"tracking.uri={address}"
    assert "There is no study" in occam.run("select", uri)[2]
    assert not run_sql(address)

    mlflow_client(Store.at(occam.store, address))
    version = "UPDATE alembic_version SET version_num = '{}'"
    # MLflow itself migrates any database that lacks one of its tables.
    tables = run_sql(address, "DROP TABLE jobs CASCADE", version.format(revisions()[1]))
    for command in ["studies"], ["sweep", *RIDGE]:
        code, _, err = occam.run(*command, uri)
        assert (code, "older MLflow" in err) == (2, True), err
    assert "Cannot use Optuna" in occam.run("sweep", *RIDGE, f"tracking.optuna={address}")[2]
    assert run_sql(address, version.format("unknown")) == tables
    assert "newer MLflow" in occam.run("studies", uri)[2]
    assert run_sql(address) == tables


def test_the_database_of_another_program_is_left_alone(occam, postgres, tmp_path):
    for address in postgres.database("shop"), f"sqlite:///{tmp_path}/shop.db":
        run_sql(address, "CREATE TABLE runs (distance INTEGER)")
        code, _, err = occam.run("sweep", *RIDGE, f"tracking.uri={address}")
        assert (code, "another program" in err) == (2, True), err
        assert run_sql(address) == {"runs"}
