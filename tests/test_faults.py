"""Inputs that once cost a result, or made two commands disagree about one."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

import pipeline
from tests.conftest import ROOT
from tests.durability.conftest import briskly, sink  # noqa: F401 (fixtures)
from tests.durability.harness import PATIENCE, RIDGE, files, live_runs, start, unpack, until
from tests.test_ui import get, serving

SECRET, ANOTHER = "hunter2-51f0c7", "hunter3-9be2aa"
GUARDED = """
import os

def train(x, token):
    return x if token == os.environ["MY_TOKEN"] else None
"""


def test_reproduce_names_the_best_lam_first_when_the_penalty_has_changed(occam, tmp_path):
    was = occam("sweep")["lam"]["best"]
    source = shutil.copytree(ROOT / "pipeline", tmp_path / "changed/pipeline")
    with (source / "learners/training/penalties.py").open("a") as file:
        file.write("L2.factors = lambda self, degree: 0.1 * Penalty.factors(self, degree)\n")
    process = start(occam.store, "reproduce", cwd=source.parent)
    found = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (process.returncode, found["reproduced"]) == (1, False)
    assert any(line.startswith("source: ") for line in found["environment"])
    assert found["lam"]["best"] > was
    said = f"the best λ was {was:g}, and is now {found['lam']['best']:g}, outside"
    assert found["mismatches"][0].startswith(said)


def test_a_grid_with_more_cells_than_contenders_reproduces(occam):
    words = ["data=diabetes", "model=plain_mlp", "sampler=grid", "stopping=none", "pruner=none"]
    words += ["space.depth=1", "space.lr=0.01", "space.iterations=100"]
    words += ["space.width=1,2,3,4,6,8,12,16,32", "space.lam=0,0.01,0.1,1,3,10,30,100"]
    assert occam("sweep", *words)["trials"] == 72
    assert occam("reproduce")["identical"]


@pytest.mark.parametrize("which", ["a loser", "the winner"])
@pytest.mark.parametrize("stored", ["format 2", "format 3"])
def test_deleting_a_run_in_the_ui_changes_no_answer(occam, stored, which, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = unpack("format-2-released", tmp_path)["network"]["words"]
    if stored == "format 2":
        occam.store = tmp_path / "mlruns"
    else:
        occam("sweep", *words)

    def answers():
        again = occam("reproduce", "network", "data.path=shops.csv")
        assert again["identical"]
        exported = occam("export", "network", "-o", "trials.csv"), Path("trials.csv").read_text()
        listed = [row for row in occam("studies")["studies"] if row["study"] == "network"]
        counts = [found["trials"] for found in (again, exported[0], *listed)]
        assert counts == [4, 4, 4]
        return occam("select", "network"), occam("compare", "network"), exported, listed, again

    before = answers()
    runs = [run for kind in ("trial", "path") for run in live_runs(occam.store, kind, "network")]
    won = which == "the winner"
    run = next(run for run in runs if ("occam.winner" in run.data.tags) == won)
    occam.client().delete_run(run.info.run_id)
    assert answers() == before
    assert occam("sweep", *words) == before[0]
    assert occam.client().get_run(run.info.run_id).info.lifecycle_stage == "deleted"


def test_a_timeout_keeps_the_finished_result(occam, tmp_path, caplog):
    words = ["name=study", "space.iterations=40", "space.width=8"]
    (rows := tmp_path / "rows.csv").write_text("x\n0.5\n")
    first = occam("sweep", *words, "trials=3")
    predicted, shown = occam.run("predict", rows), live_runs(occam.store, "selection")
    assert first["lam_range"]
    for timeout in 1e-6, 0.5:  # with no time for a trial, and with time for some
        assert occam("sweep", *words, "trials=6400", f"timeout={timeout}") == first
        assert occam("select") == first
        assert occam.run("predict", rows) == predicted
        assert [r.info for r in live_runs(occam.store, "selection")] == [r.info for r in shown]
    assert "keeps its finished result" in caplog.text
    assert occam("reproduce")["identical"]
    assert occam("export", "-o", tmp_path / "trials.csv")["trials"] == 3


def test_following_the_links_of_the_ui_writes_nothing(occam):
    def follow():
        before = files(occam.store)
        pages = ("table", "charts", "winner", "report")
        statuses = [get(printed["port"], f"/occam/{page}")[0] for page in pages]
        assert files(occam.store) == before
        return statuses

    class Interrupter(pipeline.Observer):
        def progressed(self, progress):
            if progress.done == 3:
                until((occam.store / "studies/study/recorded.json").exists)
                raise KeyboardInterrupt

    with serving(occam.store) as (_, printed):
        assert follow() == [200] * 4
        with pytest.raises(KeyboardInterrupt):
            pipeline.sweep(settings=RIDGE, store=str(occam.store), observer=Interrupter())
        assert follow() == [302, 302, 200, 200]
        occam("sweep", *RIDGE)
        assert follow() == [302] * 4


def summed(**params):
    return sum(params.values())


def test_a_space_of_130_long_keys_is_recorded(occam, sink):  # noqa: F811
    space = {f"a_long_setting_{n:03}": [1, 2] for n in range(130)}
    study = pipeline.sweep(objective=summed, space=space, trials=2, name="study", store=occam.store)
    assert [len(run.data.params) for run in live_runs(occam.store, "trial")] == [130, 130]
    assert max(map(len, occam.client().get_experiment("1").tags.values())) <= 20_000
    for folder in "studies", "artifacts":
        assert occam("select") == study.answer
        shutil.rmtree(occam.store / folder)
    assert occam("select") == study.answer


def with_stray_bytes(x):
    name = os.fsdecode(b"caf\xe9.csv")
    if x == 0:
        raise OSError(f"cannot open {name}")
    return {"E_val": x, "file": name, name: 1.0}


def test_text_that_is_not_utf_8_is_recorded(occam, sink, tmp_path):  # noqa: F811
    given = {"objective": with_stray_bytes, "space": {"x": [0, 1]}, "sampler": "grid"}
    study = pipeline.sweep(**given, name="study", store=occam.store)
    assert study.answer["statuses"] == {"complete": 1, "failed": 1}
    failed, good = live_runs(occam.store, "trial")
    assert "cannot open caf\\udce9.csv" in failed.data.tags["occam.cause"]
    assert good.data.tags["result.file"] == "caf\\udce9.csv"
    for name in "trials.csv", "trials.parquet":
        assert occam("export", "-o", tmp_path / name)["trials"] == 2
    assert occam("select") == study.answer


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_data_file_whose_name_is_not_utf_8_is_recorded(occam, sink, tmp_path):  # noqa: F811
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    path.write_text("a,y\n" + "".join(f"{n},{n * n % 47 + n}\n" for n in range(60)))
    study = pipeline.sweep(path, "y", model="linear", trials=2, store=occam.store)
    assert len(live_runs(occam.store, "selection", study.name)) == 1
    assert study.reproduce()["identical"]


@pytest.mark.parametrize("name", ["params", "trial", "step", "E_val_se", "metrics", "answer"])
def test_a_returned_name_overwrites_nothing_in_the_answer(occam, name, tmp_path):
    (tmp_path / "mine.py").write_text(f"def f(x):\n    return {{'E_val': x, '{name}': 12345}}\n")
    words = [f"objective={tmp_path / 'mine.py'}:f", "space.x=2,1", "sampler=grid", "workers=1"]
    both = occam("sweep", "-m", *words, "seed=0,1")["studies"]
    study = pipeline.load(store=occam.store)
    assert study.params == {"x": 1}
    for best in study.best, *(answer["best"] for answer in both):
        own = [best[key] for key in ("params", "trial", "step", "E_val_se")]
        assert own == [{"x": 1}, 1, 0, None]
        assert best.get(f"returned.{name}", best.get(name)) == 12345
    assert study.trials.trial.tolist() == [0, 1]
    assert occam.run("sweep", "-m", *words, "seed=0,1")[0] == 0


def test_a_written_out_list_of_100_seeds_is_100_studies(occam):
    seeds = ",".join(map(str, range(100)))
    configs = occam("sweep", "-m", "--cfg", f"seed={seeds}")["studies"]
    assert [config["seed"] for config in configs] == [*range(100)]


def test_a_secret_from_the_environment_reaches_the_function_and_no_file(
    occam, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_TOKEN", SECRET)
    Path("mine.py").write_text(GUARDED)
    config = "objective:\n  _target_: mine.py:train\n  token: ${oc.env:MY_TOKEN}\n"
    Path("guarded.yaml").write_text(config + "space:\n  x: [1, 2]\nsampler: grid\nworkers: 1\n")
    study = pipeline.sweep(config_name="guarded.yaml", store=occam.store)
    assert study.answer["statuses"] == {"complete": 2}
    said = [repr(study), *occam.run("reproduce", "objective=mine.py:train")[1:]]
    assert "bit-identical" in said[1]
    assert pickle.loads(pickle.dumps(study)).reproduce()["identical"]
    recorded = shutil.copy(study.record.files("config.yaml"), "recorded.yaml")
    assert "token: ${oc.env:MY_TOKEN}" in Path(recorded).read_text()
    first, occam.store = occam.store, tmp_path / "again"
    assert occam("sweep", "-cn", recorded) == study.answer

    monkeypatch.setenv("MY_TOKEN", ANOTHER)
    other = occam("sweep", "-cn", "guarded.yaml")
    assert other["study"] != study.name and other["statuses"] == {"complete": 2}
    code, _, err = occam.run("sweep", "-cn", recorded)
    assert (code, "environment variables" in err) == (2, True), err
    held = [*files(first).values(), *files(occam.store).values(), pickle.dumps(study)]
    held += [text.encode() for text in (*said, err)]
    assert not [text for text in held if SECRET.encode() in text or ANOTHER.encode() in text]
