"""Studies that earlier releases stored. tests/fixtures/make_store.py made them."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from pipeline.settings.check import flatten
from pipeline.tracking.store import FORMAT
from tests.durability.harness import contents, optuna_study, waves

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", ["network", "ridge"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_study_selects_predicts_and_extends(occam, version, name, tmp_path, monkeypatch):
    with tarfile.open(FIXTURES / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    occam.store = tmp_path / "mlruns"
    stored = json.loads(Path("expected.json").read_text())[name]
    best, before, trained = (
        stored["answer"]["best"],
        contents("mlruns", name),
        waves("mlruns", name),
    )

    for words in ["select", name], ["sweep", *stored["words"]]:
        answer = dict(flatten(occam(*words)))
        for key, value in flatten(stored["answer"]):
            assert answer[key] == pytest.approx(value), key
    assert optuna_study("mlruns", name).best_trial.number == best["trial"]

    occam("predict", name, stored["rows"], "-o", "now.csv")
    now, then = (pd.read_csv(path)["prediction"].tolist() for path in ("now.csv", f"{name}.csv"))
    assert now == pytest.approx(then, rel=1e-4, abs=1e-6)

    longer = occam("sweep", *stored["words"], "trials=6")
    assert longer["trials"] == 6
    assert longer["best"]["E_val"] <= best["E_val"]
    assert trained.items() < waves("mlruns", name).items()
    assert contents("mlruns", name)["curves"][:4] == before["curves"]
