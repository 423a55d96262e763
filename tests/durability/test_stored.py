"""Studies that earlier releases stored. tests/fixtures/make_store.py made them."""

import os
import pickle
import subprocess
import sys

import pandas as pd
import pytest

from pipeline.api.study import _reopen
from pipeline.config.code import load
from pipeline.core.settings.check import flatten
from pipeline.core.settings.code import Code
from pipeline.reports.tables import summary
from pipeline.store.record import FORMAT
from pipeline.store.store import Store
from pipeline.tracking.database import load_mlflow
from tests.conftest import ROOT
from tests.durability.harness import contents, optuna_study, unpack, waves

EVERY = [
    *("network", "ridge", "unnamed", "custom", "threshold", "rmsle", "objective", "dated", "grid")
]
ARCHIVES = {
    "format-1": ["network", "ridge"],
    "format-1-more": ["unnamed", "custom"],  # `unnamed` has precision=auto, which then meant mixed
    "format-2": ["network", "ridge", "unnamed", "custom"],
    "format-2-more": ["threshold", "rmsle", "objective"],
    "format-2-released": EVERY,
    "format-3": EVERY,
}
# Networks that today's kernel trained, which have the same bits on every processor.
EXACT = {"network", "unnamed", "threshold", "dated", "grid"}
NEARLY = {"rtol": 1e-5, "atol": 1e-6}
EXACT_ARCHIVES = ["format-2-released", "format-3"]


@pytest.fixture(params=[(a, n) for a, names in ARCHIVES.items() for n in names], ids="-".join)
def stored(request, occam, tmp_path, monkeypatch):
    archive, name = request.param
    study = unpack(archive, tmp_path)[name]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    occam.store = tmp_path / "mlruns"
    return {
        "code": [],
        "exact": name in EXACT and archive in EXACT_ARCHIVES,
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
        within = {"check_exact": True} if stored["exact"] else NEARLY
        pd.testing.assert_frame_equal(pd.read_csv("now.csv"), stored["predictions"], **within)

    assert_predicts_the_same()
    if not code:  # MLflow finds the loader by the name that the store gives
        served = load_mlflow().pyfunc.load_model(occam.record(name).files("model"))
        predicted = served.predict(pd.read_csv(stored["rows"]))  # with numpy, not the kernel
        pd.testing.assert_frame_equal(predicted, stored["predictions"], **NEARLY)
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


@pytest.mark.parametrize("archive", EXACT_ARCHIVES)
def test_a_stored_study_keeps_its_tags_and_note(occam, archive, tmp_path, monkeypatch):
    words, occam.store = unpack(archive, tmp_path)["dated"]["words"], tmp_path / "mlruns"
    words = [word for word in words if not word.startswith(("tags.", "note="))]
    monkeypatch.chdir(tmp_path)
    for command in ["select", "dated"], ["sweep", *words], ["sweep", *words, "trials=6"]:
        occam(*command)
        (row,) = [row for row in occam("studies")["studies"] if row["study"] == "dated"]
        assert (row["tags"], row["note"]) == ({"team": "a"}, "kept")
        tags = occam.client().get_experiment_by_name("dated").tags
        assert (tags["team"], tags["mlflow.note.content"].count("    kept")) == ("a", 1)


def in_a_new_process(script, folder):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=env, check=True)


ESTIMATOR = """
import pickle
import pandas as pd

fitted, predictions, intervals = pickle.loads(open("estimator.pickle", "rb").read())
rows = pd.read_csv("shops.csv")[["area", "district"]]
for estimator in fitted, pickle.loads(pickle.dumps(fitted)):
    assert estimator.predict(rows).tolist() == predictions
    assert estimator.predict_interval(rows, 0.8).tolist() == intervals
"""


@pytest.mark.parametrize("archive", EXACT_ARCHIVES)
def test_a_pickled_estimator_predicts_the_same(archive, tmp_path):
    unpack(archive, tmp_path)
    in_a_new_process(ESTIMATOR, tmp_path)


STUDY = """
import pickle
import pandas as pd

predicted = pickle.loads(open("study.pickle", "rb").read()).predict(pd.read_csv("points.csv"))
pd.testing.assert_frame_equal(predicted, pd.read_csv("custom.csv"), rtol=1e-5, atol=1e-6)
"""


def test_a_pickled_study_brings_its_custom_model(tmp_path):
    class Call:
        def __init__(self, *reduced):
            self._reduced = reduced

        def __reduce__(self):
            return self._reduced

    unpack("format-2-released", tmp_path)
    code, store = (
        load("model.build", f"{tmp_path / 'mine.py'}:build"),
        Store.at(tmp_path / "mlruns"),
    )
    # What release 0.2 pickled, under the names that it had.
    codes = {"model": Call(Code, (code.digest, None, code.pickled, code.place))}
    pickled = pickle.dumps(Call(_reopen, (store.folder, store.uri, "custom", codes, None)), 0)
    pickled = pickled.replace(f"c{Code.__module__}\n".encode(), b"cpipeline.settings.code\n")
    assert pickled.startswith(b"cpipeline.api.study\n_reopen\n")
    (tmp_path / "study.pickle").write_bytes(pickled)
    (tmp_path / "mine.py").unlink()
    in_a_new_process(STUDY, tmp_path)


def test_a_stored_study_is_listed_as_its_result_says(occam, stored):
    name = stored["answer"]["study"]
    (listed,) = (row for row in occam("studies")["studies"] if row["study"] == name)
    expected = summary(occam.record(name).result) | {"status": "finished"}
    assert {key: listed[key] for key in expected} == expected
