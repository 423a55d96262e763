"""A real MLflow server and a real PostgreSQL, which go down in the middle of a sweep."""

import logging
import select
import socket
import socketserver
import sys
from contextlib import suppress
from threading import Thread
from urllib.parse import quote

import optuna
import pytest

from pipeline import api
from pipeline.core.settings.services import DATABASES, checked_address
from pipeline.errors import redact
from pipeline.executors.local import LocalExecutor
from pipeline.store.store import Store
from tests.durability.harness import RIDGE, contents, live_runs, result, start, until, waves
from tests.services.conftest import PASSWORD, free_port, mlflow_server
from tests.test_ui import browser, leads_to_the_model, page, shows_the_table  # noqa: F401

TOKEN = "t0ken-of-the-team"


class Line(socketserver.ThreadingTCPServer):
    """The network between a sweep and its server, which a test can cut."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.cut, self.lose_answer_to = port, False, None

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as far:
            losing = False
            for end in near, far:  # or each request waits 40 ms for an acknowledgement
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while True:
                source = select.select([near, far], [], [])[0][0]
                data = source.recv(65_536)
                if self.cut or not data or (losing and source is far):
                    return
                if self.lose_answer_to and self.lose_answer_to in data:
                    losing, self.lose_answer_to = True, None
                (far if source is near else near).sendall(data)


@pytest.fixture
def line(mlflow_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", TOKEN)
    with Line(mlflow_port) as relay:
        Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        relay.uri = f"http://team:{quote(PASSWORD, safe='')}@127.0.0.1:{relay.server_address[1]}"
        yield relay
        relay.shutdown()


class At(api.Observer):
    """Acts when so many trials are done."""

    def __init__(self, store, name, actions):
        self._connected, self._actions = store / "studies" / name / "recorded.json", actions

    def progressed(self, progress):
        until(self._connected.exists)
        self._actions.pop(progress.done, lambda: None)()


def assert_no_secret(store, *texts):
    held = [path.read_bytes() for path in store.rglob("*") if path.is_file()]
    for secret in PASSWORD, quote(PASSWORD, safe=""), TOKEN:
        assert not any(secret in text for text in texts)
        assert not any(secret.encode() in content for content in held)


def test_every_command_works_on_a_server(occam, whole, line, monkeypatch, tmp_path):
    occam.store, uri = tmp_path / "mine", f"tracking.uri={line.uri}"
    monkeypatch.setattr("pipeline.tracking.sync.SECONDS_FOR_LAST_TRIES", 5)
    line.lose_answer_to = b"runs/create"  # MLflow sends it again, and so makes two runs
    answer = occam("sweep", *RIDGE, uri)
    store = Store.at(occam.store, line.uri)
    assert contents(store) == whole[1]
    assert [path.name for path in occam.store.iterdir()] == ["studies"]
    assert_no_secret(occam.store, str(live_runs(store, "selection")), repr(store))
    (rows := tmp_path / "rows.csv").write_text("x\n0.5\n")

    def written():
        occam("export", "study", "-o", tmp_path / "trials.csv")
        assert occam("predict", "study", rows, "-o", tmp_path / "out.csv")["rows"] == 1
        occam("report", "study", "-o", tmp_path / "report.html")
        return [(tmp_path / name).read_bytes() for name in ("trials.csv", "out.csv", "report.html")]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", line.uri)
    expected = written()

    occam.store = tmp_path / "a colleague's"
    assert occam("select", "study") == occam("sweep", *RIDGE) == answer
    assert occam("reproduce", "study")["identical"]
    assert "study" in [row["study"] for row in occam("studies")["studies"]]
    assert occam("ui", "study")["url"].startswith(f"{store.place}/#/experiments/")
    assert written() == expected
    assert "seed: was 0, now 1" in occam.run("sweep", *RIDGE, "seed=1")[2]
    assert not occam.store.exists()
    assert occam("sweep", *RIDGE, "trials=7")["trials"] == 7
    assert len(contents(occam.store)["trials"]) == 7


def test_the_ui_of_a_server_on_postgres(occam, postgres, mlflow_port, page):  # noqa: F811
    uri = f"tracking.uri=http://127.0.0.1:{mlflow_port}"
    answer = occam("sweep", *RIDGE, "name=seen", uri)
    page.goto(occam("ui", "seen", uri)["table"])
    shows_the_table(page, answer)
    leads_to_the_model(page)


def test_the_record_catches_up_when_the_server_comes_back(occam, whole, line, caplog, monkeypatch):
    def fix():
        until(lambda: "the copies will catch up" in caplog.text)
        line.cut = False

    observer = At(occam.store, "back", {1: lambda: setattr(line, "cut", True), 5: fix})
    words = [*RIDGE, "name=back", f"tracking.uri={line.uri}", f"store={occam.store}"]
    api.sweep(settings=words, observer=observer)
    assert contents(Store.at(occam.store, line.uri), "back") == whole[1]


def test_a_server_that_stays_down_loses_nothing(occam, whole, line, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    observer = At(occam.store, "down", {1: lambda: setattr(line, "cut", True)})
    words = [*RIDGE, "name=down", f"tracking.uri={line.uri}"]
    with pytest.raises(Exception, match="All 6 trials are safe") as failure:
        api.sweep(settings=words, store=str(occam.store), observer=observer)
    line.cut, trained, mine = False, waves(occam.store, "down"), occam.store
    occam.store = tmp_path / "elsewhere"
    code, _, err = occam.run("sweep", *words)
    assert (code, "started from another store" in err) == (2, True)
    occam.store = mine
    occam("sweep", *words)
    occam.store = tmp_path / "elsewhere"
    occam("sweep", *words, "name=theirs", "trials=1")
    assert api.load(store=mine, uri=line.uri).name == "down"  # the latest of our own
    assert contents(Store.at(mine, line.uri), "down") == whole[1]
    assert waves(mine, "down") == trained
    assert_no_secret(mine, str(failure.value), caplog.text, err)


@pytest.mark.parametrize(
    "setting",
    [
        "tracking.uri=http://team:{secret}@127.0.0.1:{port}",
        "tracking.uri=postgresql://team:{secret}@127.0.0.1:{port}/db",
        "tracking.uri=postgresql://127.0.0.1:{port}/db?user=team&password={secret}",
        "tracking.optuna=postgresql://team:{secret}@127.0.0.1:{port}/db",
        "tracking.uri=postgresql://team:{raw}@127.0.0.1:{port}/db",
        "tracking.url=postgresql://team:{raw}@127.0.0.1:{port}/db",
        "tracking.uri=http://127.0.0.1:{port}/?api_key={secret}",
        "tracking.uri=postgresql://127.0.0.1:{port}/db?sslmode=require&sslpassword={secret}",
        "tracking.url=http://127.0.0.1:{port}/?a=1&sig={secret}",
        "tracking.uri=mlruns",
    ],
)
def test_a_bad_address_is_refused_before_anything_is_made(
    occam, setting, tmp_path, caplog, monkeypatch
):
    monkeypatch.delattr(LocalExecutor, "run")
    occam.store = tmp_path / "new"
    word = setting.format(secret=quote(PASSWORD, safe=""), raw=PASSWORD, port=free_port())
    code, out, err = occam.run("sweep", *RIDGE, word)
    assert code in (1, 2)
    assert not occam.store.exists()
    assert_no_secret(tmp_path, out, err, caplog.text, *occam.run("sweep", "--cfg", word)[1:])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at http://a:b@c@host/x failed", "at http://***@host/x failed"),
        ("postgresql://host/db?password=abc&user=me", "postgresql://host/db?password=***&user=me"),
        (
            "https://host/?api_key=abc&X-Sig=def failed",
            "https://host/?api_key=***&X-Sig=*** failed",
        ),
        ("http://host:5000, or mail me@example.org", "http://host:5000, or mail me@example.org"),
    ],
)
def test_redaction(text, shown):
    assert redact(text) == shown


def test_no_secret_is_printed_with_the_config_or_a_mistyped_option(occam, capsys):
    address = f"ray://127.0.0.1:1?key={TOKEN}"
    code, out, _ = occam.run("sweep", "--cfg", "executor=ray", f"executor.address={address}")
    assert (code, "key=***" in out) == (0, True)
    with pytest.raises(SystemExit):
        occam.run("studies", f"--uri=http://team:{TOKEN}@127.0.0.1:1")
    assert "--uri=http://***@127.0.0.1:1" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_plain_artifact_path_must_be_shared(occam, tmp_path, monkeypatch):
    """As on two machines, the path names one folder for the server and another for the client."""
    theirs, mine = tmp_path / "theirs", tmp_path / "mine"
    theirs.mkdir()
    mine.mkdir()
    root = "--no-serve-artifacts", "--default-artifact-root", "/proc/self/cwd/files"
    with mlflow_server(theirs, None, *root) as port:
        words = *RIDGE, f"tracking.uri=http://127.0.0.1:{port}"
        with monkeypatch.context() as apart:
            apart.chdir(mine)
            apart.delattr(LocalExecutor, "run")
            code, _, err = occam.run("sweep", *words)
        assert (code, "--artifacts-destination" in err) == (2, True), err
        assert not list(mine.iterdir())
        monkeypatch.chdir(theirs)
        assert occam("sweep", *words)["trials"] == 6
        assert list(theirs.glob("files/*/*/artifacts/model/MLmodel"))
        monkeypatch.chdir(mine)
        assert "does not share" in occam.run("sweep", *words, "trials=7")[2]
        assert not list(mine.iterdir())


def in_optuna(address, name):
    storage = checked_address(address, "", DATABASES)
    return [trial.value for trial in optuna.load_study(study_name=name, storage=storage).trials]


def test_two_sweeps_share_an_empty_postgres(occam, whole, postgres, tmp_path):
    uri, copy = postgres.database("shared"), postgres.database("shared_optuna")
    words = [*RIDGE, f"tracking.uri={uri}", f"tracking.optuna={copy}"]
    other = start(tmp_path / "other", "sweep", *words, "name=other")
    mine = start(occam.store, "sweep", *words)
    assert result(mine) | {"study": "other"} == result(other)
    assert contents(Store.at(occam.store, uri)) == whole[1]
    errors = [metrics["E_val"] for *_, metrics in whole[1]["trials"]]
    assert in_optuna(copy, "study") == in_optuna(copy, "other") == errors
    assert_no_secret(tmp_path)

    occam.store = tmp_path / "third"
    code, _, err = occam.run("sweep", *RIDGE, "seed=1", f"tracking.optuna={copy}")
    assert (code, "already has another study" in err, occam.store.exists()) == (2, True, False)
    code, _, err = occam.run("select", f"tracking.uri={uri.replace('p4ss', 'wrong')}")
    assert (code, "authentication failed" in err, "wrong" in err) == (1, True, False)


def test_a_postgres_that_crashes_loses_nothing(occam, whole, postgres, caplog):
    uri, copy = postgres.database("crashing"), postgres.database("crashing_optuna")
    words = [*RIDGE, f"tracking.uri={uri}", f"tracking.optuna={copy}"]
    observer = At(occam.store, "study", {3: postgres.crash})
    try:
        with pytest.raises(Exception, match="All 6 trials are safe") as failure:
            api.sweep(settings=words, store=str(occam.store), observer=observer)
    finally:
        postgres.start()
    trained = waves(occam.store)
    occam("sweep", *words)
    assert (contents(Store.at(occam.store, uri)), waves(occam.store)) == (whole[1], trained)
    assert in_optuna(copy, "study") == [metrics["E_val"] for *_, metrics in whole[1]["trials"]]
    assert_no_secret(occam.store, str(failure.value), caplog.text)
    assert "Traceback" not in caplog.text
