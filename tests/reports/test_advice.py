"""Each kind of advice is a command that runs as a shell would read it."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from pipeline.cli.main import run
from pipeline.config.compose import compose
from pipeline.reports import commands
from pipeline.store.store import Store

GRID = "model=legendre sampler=grid"
NET = "space.depth=1 space.width=2 space.iterations=10 validation=holdout lam_path=false"
TABLE = "data=table data.target=y model=linear space.iterations=60 space.lam=0.1 data.path="
# Each kind of advice, with a study that gets it.
KINDS = [
    ("λ was fixed. Sweep it", "model=legendre space.order=10 data.n=15 space.lam=0 trials=4"),
    ("λ was fixed. Sweep it", f"{GRID} space.order=10 data.n=15 space.lam=0"),
    ("may be too large", f"{GRID} space.order=10 space.lam=300"),
    ("No order above", f"{GRID} space.order=1 space.lam=0"),
    ("Widen it", f"{GRID} space.order=10 space.lam=30,100"),
    ("No depth above", f"{NET} trials=2"),
    ("No width above", f"{NET} trials=2"),
    ("nearly all the steps", f"{NET} trials=2 stopping=none"),
    ("A network can follow", "model=linear space.lam=0 trials=1 validation=holdout"),
    ("A linear model validates", f"{NET} data=diabetes space.lr=1e-5 trials=2 deliver=networks"),
    ("diverged", f"{NET} model=plain_mlp model.optimizer=sgd space.lr=0.01,1e9 trials=4"),
    ("soon after its best find", "model=legendre space.order=10 trials=1"),
    ("no time for the λ path", f"{NET} lam_path=true trials=2 timeout=100"),
    ("count the same", f"{TABLE}two.csv"),
    ("in the decisions", f"{TABLE}three.csv"),
]


def pasted(line, capsys):
    """What the command prints."""
    program, *words = shlex.split(line, comments=True)
    capsys.readouterr()
    assert program.endswith("occam") and run(words) == 0, capsys.readouterr().err
    return capsys.readouterr().out


@pytest.mark.parametrize(("why", "words"), KINDS, ids=[why for why, _ in KINDS])
def test_each_kind_of_advice_runs(report, occam, why, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    for name, cuts in ("two", [2]), ("three", [2, 2.6]):
        y = np.array(list("abc"))[np.digitize(x + noise, cuts)]
        pd.DataFrame({"x": x, "y": y}).to_csv(f"{name}.csv", index=False)
    late = 1.0 if "timeout" in words else None
    page = report(*words.split(), "workers=1", deadline=late, rivals="linear model" in why)
    (step,) = (step for step in page.advice.steps if why in step.why)
    assert step.words[-1].partition("=")[0] in page.parts["advice"]
    answer = json.loads(pasted(f"{step.command(Store.at(occam.store))} --json", capsys))
    new = step.words[-1].startswith(("space.", "model", "metric", "data."))
    assert (answer["study"] != page.answer.study) == new
    assert answer["lam_range"] or not late


def test_the_terminals_commands_keep_the_name_apart_and_the_database(
    empty_database, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "our db.sqlite").write_bytes(empty_database.read_bytes())
    (tmp_path / "FILE").write_text("x\n0.5\n")
    where = "'store=my store' 'tracking.uri=sqlite:///our db.sqlite' workers=1"
    study = f"""{GRID} space.order=10 data.n=15 space.lam=0 "name=it's $HOME" {where}"""
    first = pasted(f"occam sweep {study}", capsys)
    assert "It overfits" in first
    assert pasted(f"occam select {where.removesuffix('workers=1')}", capsys) == first
    lines = dict(re.findall(r"^  (?=\S*occam (\w+))(.*)", first, re.MULTILINE))
    assert all("tracking.uri=" in line for line in lines.values()) and "ui" in lines
    assert "Wrote 1 prediction" in pasted(lines["predict"], capsys)
    assert "Reproduced" in pasted(lines["reproduce"], capsys)
    second = pasted(lines["sweep"], capsys)
    assert second.startswith("Study it's $HOME-") and "The best λ" in second


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("postgresql://me:secret@db:5432/runs", "postgresql://me@db:5432/runs"),
        (
            "postgresql://db/runs?password=secret&sslmode=require",
            "postgresql://db/runs?sslmode=require",
        ),
        ("https://secret@team/mlflow/", "https://team/mlflow"),
    ],
)
def test_a_command_names_the_server_without_its_secret(uri, shown, monkeypatch):
    line = commands.command(Store.at("mlruns", uri), "ui")  # which connects to nothing
    assert shlex.split(line) == ["occam", "ui", f"tracking.uri={shown}"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert commands.command(Store.at("mlruns"), "ui") == "occam ui"


def test_settings_from_python_are_spelled_as_the_command_line_takes_them():
    values = {"space.lam": [0.1, 1], "space.order": range(2, 4), "lam_path": False, "timeout": None}
    words = commands.typed(["model=legendre"], values, None, "config")
    assert compose(words) == compose(["model=legendre"], values | {"space.order": [2, 3]})
    assert commands.typed([], {"model": print}, None, "config") is None
