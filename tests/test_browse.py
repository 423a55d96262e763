import csv
import json
from dataclasses import replace

import pandas as pd
import pytest

import pipeline
from pipeline.store import fields
from pipeline.store.store import Store
from pipeline.tracking.catalog import find
from pipeline.tracking.description import show_progress

RIDGE = ["model=legendre", "sampler=grid", "space.order=12", "space.lam=1e-6,0.1,3", "workers=1"]


def interrupt(*args, **options):
    raise KeyboardInterrupt


def test_studies_lists_the_latest_first_without_reading_their_trials(occam, monkeypatch):
    assert occam("studies") == {"studies": []}
    done = occam("sweep", *RIDGE, "name=done")
    with monkeypatch.context() as patch:
        patch.setattr("pipeline.study.sweep.conclude", interrupt)
        assert occam.run("sweep", *RIDGE, "name=cut", "seed=1")[0] == 130
    occam.record("done").files("trials.json").unlink()
    monkeypatch.setattr("pipeline.store.folder.Folder.fits", None)
    cut, finished = occam("studies")["studies"]
    assert (cut["study"], cut["status"], cut["trials"]) == ("cut", "unfinished", 3)
    assert (finished["study"], finished["status"], finished["trials"]) == ("done", "finished", 3)
    assert finished["lam"] == done["best"]["params"]["lam"]
    assert finished["E_val"] == done["best"]["E_val"]
    lines = occam.run("studies")[1].splitlines()
    assert [line.split()[:2] for line in lines[1:]] == [["cut", "unfinished"], ["done", "finished"]]
    assert [study["study"] for study in occam("compare")["studies"]] == ["done"]
    monkeypatch.undo()
    for command in "compare", "report":
        code, _, err = occam.run(command, "cut")
        assert code == 2 and "has not finished" in err


def test_compare_shows_what_differs(occam):
    first = occam("sweep", *RIDGE, "name=a")
    occam("sweep", *RIDGE, "name=b", "space.order=2,3")
    occam("sweep", "model=linear", "trials=2", "name=c", "data=sine", "workers=1")
    result = occam("compare", "a", "b")
    assert result["same_data"] and result["studies"][0]["best"] == first["best"]
    assert [s["settings"] for s in result["studies"]] == [{"space.order": o} for o in ("12", "2,3")]
    header, *rows = occam.run("compare")[1].splitlines()
    assert header.split()[:3] == ["study", "data", "model"]
    assert rows[0].split()[:3] == ["c", "sine", "linear"]
    assert any("Their data differ" in row for row in rows)
    code, _, err = occam.run("compare", "a", "bb")
    assert code == 2 and "Did you mean 'b'" in err


def test_export_holds_every_trial_as_mlflow_has_it(occam, quick, tmp_path):
    wild = "model=plain_mlp", "model.optimizer=sgd", "space.lr=0.01,1e6", "workers=1"
    answer = occam("sweep", *quick, *wild)
    for name in "t.csv", "t.parquet":
        assert occam("export", "-o", tmp_path / name)["trials"] == 8
    frame = pd.read_parquet(tmp_path / "t.parquet")
    text = pd.read_csv(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(frame, text, check_exact=True)
    assert frame.trial[frame.winner].tolist() == [answer["best"]["trial"]]
    assert frame.E_val.isna().equals(frame.status == "diverged") and frame.E_val.hasnans
    for run in occam.client().search_runs(["1"], "tags.`occam.status` = 'complete'"):
        row = frame.iloc[int(run.data.tags["occam.trial"])]
        assert (row.E_out, row.lam) == (run.data.metrics["E_out"], float(run.data.params["lam"]))
    for bad, cause in ("t.xlsx", ".csv or .parquet"), ("no/t.csv", "does not exist"):
        code, _, err = occam.run("export", "-o", tmp_path / bad)
        assert code == 2 and cause in err


def test_exported_text_stays_text(occam, tmp_path):
    def build(inputs, outputs, status):
        from torch import nn

        return nn.Linear(inputs, outputs)

    space = {"status": ["=1+1", "@x", -2.5], "lam": 0, "lr": 0.1, "iterations": 2}
    pipeline.sweep(model=build, space=space, sampler="grid", workers=1, store=str(occam.store))
    for name in "t.csv", "t.parquet":
        occam("export", "-o", tmp_path / name)
    with (tmp_path / "t.csv").open() as file:
        assert [row["space.status"] for row in csv.DictReader(file)] == ["'=1+1", "'@x", "-2.5"]
    assert pd.read_parquet(tmp_path / "t.parquet")["space.status"].tolist() == [
        "=1+1",
        "@x",
        "-2.5",
    ]


def test_multirun_finds_that_noise_calls_for_more_regularization(occam):
    words = "sweep", "-m", *RIDGE, "data.n=60", "data.noise_variance=0,1", "name=noise"
    code, out, _ = occam.run(*words, "--json")
    quiet, noisy = json.loads(out)["studies"]
    assert (code, quiet["study"], noisy["study"]) == (0, "noise-0", "noise-1")
    assert noisy["settings"] == {"data.noise_variance": 1}
    assert quiet["best"]["params"]["lam"] == 1e-6 < noisy["best"]["params"]["lam"]
    assert occam("sweep", *RIDGE, "data.n=60", "data.noise_variance=1")["best"] == noisy["best"]
    assert "best λ" in occam.run(*words)[1]
    assert len(occam("studies")["studies"]) == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["data.noise_variance=0,-1"], "With data.noise_variance=-1: "),
        (["data=sine,xor"], "With data=xor: model=legendre fits polynomials"),
        (["seed=1,2", "name=s"], "s-2 exists with other settings"),
        (["seed=range(2000)"], "over 1,000"),
    ],
)
def test_multirun_checks_every_combination_before_it_runs_any(occam, words, cause):
    occam("sweep", *RIDGE, "name=s-2")
    code, _, err = occam.run("sweep", "-m", *RIDGE, *words)
    assert code == 2 and cause in err
    assert [study["study"] for study in occam("studies")["studies"]] == ["s-2"]


def test_multirun_goes_on_after_a_study_that_fails(occam, quick):
    wild = "model=plain_mlp", "space.lr=0.1", "space.lam=1e8", "trials=1", "workers=1", "name=s"
    code, out, _ = occam.run("sweep", "-m", *quick, *wild, "model.optimizer=sgd,adam", "--json")
    result = json.loads(out)
    assert code == 1 and "diverged" in result["failed"]["s-sgd"]
    assert [study["study"] for study in result["studies"]] == ["s-adam"]


def test_an_extension_moves_the_star_and_keeps_a_readers_note(occam):
    words = "sweep", "model=legendre", "workers=1", "name=s", "seed=1"
    first, client = occam(*words, "trials=1"), occam.client()
    note = client.get_experiment("1").tags["mlflow.note.content"]
    edited = note.replace("Finished", "Finished at last", 1)
    client.set_experiment_tag("1", "mlflow.note.content", f"{edited}\n\nAsk about the noise.")
    best = occam(*words, "trials=16")["best"]["trial"]
    assert best != first["best"]["trial"]
    starred = [r.info.run_name for r in client.search_runs(["1"]) if "★" in r.info.run_name]
    assert len(starred) == 1 and starred[0].startswith(f"★ #{best} path λ=")
    note = client.get_experiment("1").tags["mlflow.note.content"]
    assert f"Run {best} of the λ path wins" in note and note.count("occam reproduce s") == 1
    assert note.endswith("Ask about the noise.") and "Out of date: Finished at last" in note
    (model,) = client.search_logged_models(["1"])
    assert client.get_run(model.source_run_id).info.run_name == starred[0]


def test_a_pruned_trial_is_never_shown_as_the_best_so_far(occam):
    occam("sweep", *RIDGE)
    result, (entry, _) = occam.record().result, find(Store.at(occam.store))
    lowest, *others = sorted(result.trials, key=lambda fit: fit.score.error)
    pruned = replace(lowest, score=replace(lowest.score, status="pruned"))
    show_progress(entry.sink, entry.experiment, result.goal, [pruned, *others], 9)
    shown = occam.client().get_experiment("1").tags[fields.NOTE]
    assert f"so far is #{others[0].score.trial.number}," in shown
