"""Studies that earlier releases stored. tests/fixtures/make_store.py made them."""

import json
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from pipeline.core.settings.check import flatten
from pipeline.store.record import FORMAT
from pipeline.store.store import Store
from pipeline.tracking.database import load_mlflow
from tests.durability.harness import contents, optuna_study, waves

FIXTURES = Path(__file__).parents[1] / "fixtures"


ARCHIVES = {
    "format-1": ["network", "ridge"],
    "format-1-more": ["unnamed", "custom"],  # `unnamed` has precision=auto, which then meant mixed
    "format-2": ["network", "ridge", "unnamed", "custom"],
    "format-2-more": ["threshold", "rmsle", "objective"],
    "format-2-released": [
        *("network", "ridge", "unnamed", "custom", "threshold", "rmsle", "objective"),
        *("dated", "grid"),
    ],
}
# Networks that today's kernel trained, which have the same bits on every processor.
EXACT = {"network", "unnamed", "threshold", "dated", "grid"}


@pytest.fixture(params=[(a, n) for a, names in ARCHIVES.items() for n in names], ids="-".join)
def stored(request, occam, tmp_path, monkeypatch):
    archive, name = request.param
    with tarfile.open(FIXTURES / f"{archive}.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    occam.store = tmp_path / "mlruns"
    study = json.loads(Path("expected.json").read_text())[name]
    return {
        "code": [],
        "exact": name in EXACT and archive == "format-2-released",
        "predictions": pd.read_csv(f"{name}.csv") if study["rows"] else None,
        **study,
    }


def test_the_current_format_has_an_archive():
    assert f"format-{FORMAT}" in ARCHIVES


def test_a_stored_study_selects_predicts_reproduces_and_extends(occam, stored):
    best, name, code = stored["answer"]["rules"]["min"], stored["answer"]["study"], stored["code"]
    before, trained = contents("mlruns", name), waves("mlruns", name)

    def assert_predicts_the_same():
        if not stored["rows"]:
            return
        occam("predict", name, stored["rows"], *code, "-o", "now.csv")
        now = pd.read_csv("now.csv")
        pd.testing.assert_frame_equal(now, stored["predictions"], rtol=1e-5, atol=1e-6)

    assert_predicts_the_same()
    if not code:  # MLflow finds the loader by the name that the store gives
        with find_record(Store.at("mlruns"), name).artifact("model") as folder:
            served = load_mlflow().pyfunc.load_model(folder).predict(pd.read_csv(stored["rows"]))
        pd.testing.assert_frame_equal(served, stored["predictions"], rtol=1e-5, atol=1e-6)
    moved = [word for word in stored["words"] if word.startswith("data.path=")]
    again = occam("reproduce", name, *code, *moved, "workers=1")
    if stored["exact"]:
        assert (again["identical"], again["tolerance"]) == (True, 0)
    for words in ["select", name], ["sweep", *stored["words"], "workers=1"]:
        answer = dict(flatten(occam(*words)))
        for key, value in flatten(stored["answer"]):
            assert answer[key] == value or answer[key] == pytest.approx(value), key
    assert optuna_study("mlruns", name).best_trial.number == best["trial"]
    assert_predicts_the_same()

    if "sampler=grid" in stored["words"]:
        return
    longer = occam("sweep", *stored["words"], "trials=6", "workers=1")
    assert (longer["study"], longer["trials"]) == (name, 6)
    sign = -1 if longer["maximize"] else 1
    assert longer["metric"] or sign * longer["rules"]["min"]["E_val"] <= sign * best["E_val"]
    assert trained.items() < waves("mlruns", name).items()
    assert contents("mlruns", name)["curves"][:4] == before["curves"][:4]
