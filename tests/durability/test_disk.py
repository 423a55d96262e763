"""Torn files, full and read-only disks, too little memory, and stores that move."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from wsgiref.util import setup_testing_defaults

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.executors.local import LocalExecutor
from pipeline.store.folder import Folder
from tests.durability.harness import RIDGE, assert_tidy, contents, files, optuna_study, waves


def tear(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_torn_files_are_made_good(finished, whole, caplog):
    folder, sound = finished.store / "studies/study", waves(finished.store)["wave-0000000.npz"]
    for name in "study.json", "labels.json", "recorded.json", "wave-0000004.npz", "optuna.log":
        tear(folder / name)
    (folder / "optuna.log.lock").touch()
    (finished.store / "mlflow.db").write_bytes(b"")
    assert "seed: was 0, now 1" in finished.run("sweep", *RIDGE, "seed=1")[2]
    finished("sweep", *RIDGE)
    assert "wave-0000004.npz was damaged" in caplog.text
    assert contents(finished.store) == whole[1]
    assert waves(finished.store)["wave-0000000.npz"] == sound


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=[*HealthCheck])
@given(share=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_a_damaged_wave_never_gives_wrong_values(whole, tmp_path, share, cut):
    content = bytearray((whole[0] / "studies/study/wave-0000000.npz").read_bytes())
    (tmp_path / "wave-0000000.npz").write_bytes(content)
    expected = repr([*Folder(tmp_path, "study").fits()])
    content[place := int(share * len(content))] ^= 0x10
    (tmp_path / "wave-0000000.npz").write_bytes(content[:place] if cut else content)
    assert repr([*Folder(tmp_path, "study").recover()]) in ("[]", expected)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "torn": tear,
    "overwritten": lambda path: path.write_bytes(b"no database" * 999),
}


def read_in_every_way(occam, folder):
    (rows := folder / "rows.csv").write_text("x\n0.5\n")
    written = [["export", "-o", folder / "t.csv"], ["report", "-o", folder / "r.html"]]
    written += [["predict", rows, "-o", folder / "p.csv"]]
    said = [occam(*words) for words in (["select"], ["studies"], ["compare"], *written)]
    assert occam("reproduce")["identical"]
    return said, [words[-1].read_bytes() for words in written]


@pytest.mark.parametrize("damage", DAMAGE)
def test_without_its_database_a_study_is_read_and_copied_anew(
    finished, whole, damage, tmp_path, caplog, monkeypatch
):
    expected, database = read_in_every_way(finished, tmp_path), finished.store / "mlflow.db"
    DAMAGE[damage](database)
    before = files(finished.store)
    assert read_in_every_way(finished, tmp_path) == expected
    assert (str(database) in caplog.text) == (damage != "missing")
    assert files(finished.store) == before

    monkeypatch.delattr(LocalExecutor, "run")
    assert finished("sweep", *RIDGE) == expected[0][0]
    assert contents(finished.store) == whole[1]
    kept = [path.read_bytes() for path in finished.store.glob("mlflow.db*.damaged")]
    assert kept == ([] if damage == "missing" else [before[database]])


def test_without_its_folder_a_study_is_read_from_mlflow(finished, whole, sink, tmp_path):
    expected = read_in_every_way(finished, tmp_path)
    shutil.rmtree(finished.store / "studies")
    assert read_in_every_way(finished, tmp_path) == expected
    assert finished("sweep", *RIDGE) == expected[0][0]
    shutil.rmtree(finished.store / "artifacts")
    assert finished("select") == expected[0][0]
    code, _, err = finished.run("predict", tmp_path / "rows.csv")
    assert (code, "sweep command again" in err) == (1, True), err
    assert finished("sweep", *RIDGE) == expected[0][0]
    assert contents(finished.store) == whole[1]
    assert_tidy(finished.store)


@contextmanager
def file_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_files_that_cannot_grow_give_a_clear_error_and_resume(occam, whole, caplog, monkeypatch):
    """The limits stop, in turn, the header, a wave or MLflow, and MLflow's later writes."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a cut .pyc would outlast this test
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for size in 100, 4_000, 200_000:
        with file_limit(size):
            code, _, err = occam.run("sweep", *RIDGE)
        assert (code, "the disk has room" in err) == (1, True), err
        assert "Traceback" not in err + caplog.text
    occam("sweep", *RIDGE)
    assert contents(occam.store) == whole[1]


@pytest.fixture
def small_disk(tmp_path):
    """Sets the size or the mode of a disk of its own, on which the store lies."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "tmpfs", disk, "-o"]
    if (
        sys.platform != "linux"
        or subprocess.run([*mount, "size=8m"], capture_output=True).returncode
    ):
        pytest.skip("mounting a small disk needs root")
    yield disk, lambda options: subprocess.run([*mount, f"remount,{options}"], check=True)
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_fills_or_turns_read_only(occam, whole, small_disk, caplog):
    occam.store, remount = small_disk
    for size in "200k", "1300k":
        remount(f"size={size}")
        code, _, err = occam.run("sweep", *RIDGE)
        assert (code, "the disk has room" in err) == (1, True), err
        assert "Traceback" not in err + caplog.text
    remount("size=8m")
    answer = occam("sweep", *RIDGE)
    with closing(sqlite3.connect(occam.store / "mlflow.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")  # as earlier releases could leave it
    remount("ro")
    code, _, err = occam.run("sweep", *RIDGE, "trials=8")
    assert (code, "Read-only file system" in err) == (1, True), err
    caplog.clear()
    assert (occam("select"), caplog.text) == (answer, "")
    remount("rw")
    assert contents(occam.store) == whole[1]


def test_a_store_without_write_permission(finished, whole):
    subprocess.run(["chmod", "-R", "a-w", finished.store], check=True)
    try:
        if os.access(finished.store, os.W_OK):
            pytest.skip("file permissions do not bind root")
        code, _, err = finished.run("sweep", *RIDGE, "trials=8")
        assert (code, "the store is writable" in err) == (1, True), err
        assert contents(finished.store) == whole[1]
    finally:
        subprocess.run(["chmod", "-R", "u+w", finished.store], check=True)
    assert finished("sweep", *RIDGE, "trials=8")["trials"] == 8


def test_a_moved_store_opens_predicts_reproduces_and_extends(finished, whole, tmp_path):
    (rows := tmp_path / "rows.csv").write_text("x\n0.5\n-0.25\n")
    before = finished.run("predict", rows)
    finished.store = finished.store.rename(tmp_path / "a b?c#d%20é")
    assert finished.run("predict", rows) == before
    assert before[0] == 0
    assert finished("reproduce")["identical"]
    assert contents(finished.store) == whole[1]
    assert finished("sweep", *RIDGE, "trials=7")["trials"] == 7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a b?c#d%20é", "rows.csv"]


def test_a_store_can_be_removed_and_made_again_in_one_process(finished, sink):
    finished("select")
    shutil.rmtree(finished.store)
    assert finished("sweep", *RIDGE, "trials=2")["trials"] == finished("select")["trials"] == 2


def test_optuna_and_its_dashboard_open_the_study(finished):
    from optuna_dashboard import wsgi

    best, study = finished("select")["best"], optuna_study(finished.store)
    assert (study.best_trial.number, study.best_value) == (best["trial"], best["E_val"])
    assert study.best_params == best["params"]
    request = {"PATH_INFO": "/api/studies/0"}
    setup_testing_defaults(request)
    page = json.loads(b"".join(wsgi(study._storage)(request, lambda *_: None)))
    assert (page["name"], len(page["trials"])) == ("study", 6)


def test_a_trial_too_large_for_memory_is_refused_before_anything_is_written(occam, monkeypatch):
    monkeypatch.setattr("pipeline.study.plan.free_memory", lambda: 10**8)
    code, _, err = occam.run("sweep", "space.width=2048", "space.depth=4")
    assert (code, "Lower space.width or space.depth" in err) == (2, True), err
    assert not occam.store.exists()


def test_a_study_that_starts_over_keeps_its_damaged_waves(finished, whole):
    for wave in (folder := finished.store / "studies/study").glob("wave-*.npz"):
        tear(wave)
    finished("sweep", *RIDGE, "trials=8")
    assert len([*folder.glob("wave-*.damaged")]) == 3


def test_a_database_that_another_process_holds_is_named_and_kept(finished, monkeypatch):
    database, connect = finished.store / "mlflow.db", sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **more: connect(*a, **more | {"timeout": 0}))
    with closing(connect(database)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert finished("select")["trials"] == 6
        code, _, err = finished.run("sweep", *RIDGE)
    assert (code, "the process that is writing to it" in err) == (1, True), err
    assert [*finished.store.glob("mlflow.db*")] == [database]


def test_a_study_that_a_new_database_lacks_keeps_its_name(finished, whole):
    (finished.store / "mlflow.db").unlink()
    finished("sweep", *RIDGE, "name=other", "trials=1")
    code, _, err = finished.run("sweep", *RIDGE, "seed=1")
    assert (code, "seed: was 0, now 1" in err) == (2, True), err
    finished("sweep", *RIDGE)
    assert contents(finished.store) == whole[1]
