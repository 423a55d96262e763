"""Real services, started on loopback for these tests alone."""

import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

from pipeline.core.settings.services import DATABASES, checked_address
from pipeline.store.store import Store
from pipeline.tracking.catalog import open_sink
from tests.durability.conftest import briskly, finished, whole  # noqa: F401 (fixtures)
from tests.durability.harness import descendants, until

PASSWORD = "s3cr@t/p4ss"
INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def end(process):
    """The process that a fixture started, and its own children."""
    for child in descendants(process):
        try:
            child.kill()
        except psutil.NoSuchProcess:
            continue
    process.kill()
    process.wait()


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, free_port()
        self._user = {}
        if os.geteuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        self._run(
            "initdb",
            "-D",
            "data",
            "-U",
            "team",
            "--pwfile=password",
            "-A",
            "md5",
            "-N",
            "-E",
            "UTF8",
        )

    def _run(self, program, *words):
        command, env = [self._programs / program, *words], {"PGPASSWORD": PASSWORD, "LC_ALL": "C"}
        subprocess.run(
            command, cwd=self._folder, env=env, check=True, stdout=subprocess.DEVNULL, **self._user
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def database(self, name):
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "team", name)
        return f"postgresql://team:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"


@pytest.fixture(scope="session")
def postgres():
    if not INITDB:
        pytest.skip("PostgreSQL is not installed; .ci/run installs it")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        server = Postgres(Path(INITDB).resolve().parent, Path(folder))
        server.start()
        yield server
        if listening(server.port):
            server.crash()


@contextmanager
def mlflow_server(folder, database, *options):
    """Its port. `database` is an address, or None for a new file."""
    port = free_port()
    database = database or open_sink(Store.at(folder)).store.uri
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", database, *options]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | quiet, stdout=log, stderr=log
        )
    try:
        until(lambda: listening(port) or server.poll() is not None)
        assert server.poll() is None, (folder / "log").read_text()
        yield port
    finally:
        end(server)


@pytest.fixture(scope="session")
def mlflow_port(request, tmp_path_factory):
    """A team's server, on PostgreSQL where that is installed."""
    database = None
    if INITDB:
        address = request.getfixturevalue("postgres").database("team")
        database = checked_address(address, "", DATABASES)
    with mlflow_server(tmp_path_factory.mktemp("server"), database) as port:
        yield port
