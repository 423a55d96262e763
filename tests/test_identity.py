"""Which commands are one study, and what is derived again when a stored one is swept."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.config.compose import compose
from pipeline.core.settings.identity import identity
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Choice
from pipeline.learners.family import Family
from pipeline.selection import ensemble
from pipeline.store.store import Store
from pipeline.study.plan import make_plan
from pipeline.study.settings import Settings
from tests.durability import harness

RIDGE = ["model=legendre", "space.order=12", "trials=16", "sampler=qmc", "workers=1"]


def planned(*words):
    return make_plan(compose(words), resume=False)


def test_what_changes_no_trial_changes_no_identity():
    same = ["rule=one_se", "lam_path=false", "refit=true", "trials=3", "workers=1", "timeout=9"]
    same += ["device=auto", "name=other", "model.dropout=0", "model.precision=float32"]
    assert {planned(word).identity for word in same} == {planned().identity}
    other = ["seed=1", "model.dropout=0.1", "model.precision=mixed", "data.n=99", "pruner=none"]
    assert len({planned(word).identity for word in other} | {planned().identity}) == 6
    settings = planned().settings
    assert identity(replace(settings, device="cuda"), "") == identity(settings, "")


def test_a_new_setting_at_its_neutral_value_changes_no_identity():
    @dataclass(frozen=True, kw_only=True)
    class Newer(Settings):
        smoothing: float = 0.0

    @dataclass(frozen=True, kw_only=True)
    class NewerStopping(Stopping):
        smoothing: float = 0.0

    @dataclass(frozen=True, kw_only=True)
    class WithNewerGroup(Settings):
        stopping: NewerStopping

    settings = planned().settings

    def newer(smoothing):
        stopping = NewerStopping(**vars(settings.stopping), smoothing=smoothing)
        yield identity(Newer(**vars(settings), smoothing=smoothing), "")
        yield identity(WithNewerGroup(**vars(settings) | {"stopping": stopping}), "")

    assert set(newer(0.0)) == {identity(settings, "")}
    assert len({*newer(0.5), identity(settings, "")}) == 3


def test_no_neutral_value_has_changed():
    """Stored studies have these names. If conf/ has new defaults, give the old ones here."""
    names = [planned(*words).name for words in ([], RIDGE, ["model=plain_mlp", "data=sine"])]
    assert names == [
        "legendre-mlp-560f0389",
        "legendre-legendre-79a350bb",
        "sine-plain_mlp-1df5ff36",
    ]


def test_a_named_study_keeps_the_defaults_that_it_was_started_with(occam, monkeypatch):
    words = ["name=kept", "space.iterations=20", "lam_path=false", "workers=1"]
    occam("sweep", *words, "trials=2")
    tier = Family.tier
    better = {"copies": 3, "batch_size": 7}
    monkeypatch.setattr(
        Family,
        "tier",
        lambda *args: replace(
            tier(*args), **better, space=tier(*args).space | {"width": Choice(values=(5,))}
        ),
    )
    assert occam("sweep", *words, "trials=4")["trials"] == 4
    assert 5 not in pipeline.load("kept", occam.store).trials["width"].tolist()
    code, _, err = occam.run("sweep", *words, "seed=1")
    assert (code, "seed: was 0, now 1" in err) == (2, True)


def test_another_rule_is_derived_from_the_same_trials(occam):
    first = occam("sweep", *RIDGE)
    trained = harness.waves(occam.store, first["study"])
    simple = occam("sweep", *RIDGE, "rule=one_se")
    assert simple["study"] == first["study"]
    assert simple["delivered_trial"] == first["rules"]["one_se"]["trial"] != first["best"]["trial"]
    assert occam("select") == simple
    assert occam("sweep", *RIDGE, "lam_path=false")["lam_range"] is None
    assert occam("sweep", *RIDGE) == first
    assert harness.waves(occam.store, first["study"]) == trained


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_corrected_or_reordered_headers_are_taken_up(occam, model):
    rng = np.random.default_rng(0)
    houses = pd.DataFrame({"area": rng.uniform(30, 200, 80), "rooms": rng.integers(1, 7, 80)})
    houses["y"] = 2 * houses.area + 10 * houses.rooms + rng.normal(size=80)
    options = {"model": model, "trials": 2, "lam_path": False, "workers": 1, "store": occam.store}
    options["space"] = {"lam": 0.01} | ({"frequency": 0.5} if model == "mlp" else {})
    swapped = pipeline.sweep(houses.set_axis(["rooms", "area", "y"], axis=1), "y", **options)
    corrected = pipeline.sweep(houses, "y", **options)
    house = corrected.predict(pd.DataFrame({"area": [100], "rooms": [3]})).prediction[0]
    assert house == pytest.approx(230, abs=4)
    reordered = pipeline.sweep(houses[["rooms", "area", "y"]], "y", **options)
    assert reordered.predict(np.array([[3, 100]])).prediction[0] == house
    assert swapped.name == corrected.name == reordered.name


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("result-*/model/**/weights.npz", "predict x.csv"),
        ("result-*/model/**/model.json", "predict x.csv"),
        ("result-*/trials.json", "export -o trials.csv"),
        ("result.json", "compare"),
    ],
)
def test_a_damaged_file_is_named_and_rebuilt(occam, name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = occam("sweep", *RIDGE)
    (tmp_path / "x.csv").write_text("x\n0.5\n")
    predicted, trained = (
        occam.run("predict", "x.csv")[1],
        harness.waves(occam.store, first["study"]),
    )
    (path,) = occam.store.glob(f"studies/*/{name}")
    path.write_bytes(path.read_bytes()[:99])
    code, _, err = occam.run(*command.split())
    assert (code, "is damaged" in err, "sweep command again" in err) == (1, True, True)
    code, out, err = occam.run("reproduce")
    assert (code, "NOT reproduced" in out if "model" in name else "is damaged" in err) == (1, True)
    assert occam("sweep", *RIDGE) == first
    assert occam.run("predict", "x.csv")[1] == predicted
    assert occam("reproduce")["identical"]
    assert harness.waves(occam.store, first["study"]) == trained


@pytest.mark.parametrize("name", ["report.html", "result-*/report.html", "result-*"])
def test_a_lost_file_is_rebuilt(occam, name, tmp_path):
    first = occam("sweep", *RIDGE)
    (path,) = occam.store.glob(f"studies/*/{name}")
    path.rename(tmp_path / "lost")
    assert occam("sweep", *RIDGE) == first
    harness.assert_tidy(occam.store, first["study"])
    assert occam("reproduce")["identical"]


def test_reproduce_checks_the_stored_weights(occam):
    occam("sweep", *RIDGE)
    (path,) = occam.store.glob("studies/**/weights.npz")
    np.savez(path, **{key: values * 1.001 for key, values in np.load(path).items()})
    assert "the stored model's weights" in occam.run("reproduce")[1]


def test_only_contenders_keep_their_predictions_in_the_store(occam, monkeypatch):
    monkeypatch.setattr(ensemble, "CONTENDERS", 3)
    name = occam("sweep", *RIDGE, "trials=64", "sampler.wave=8")["study"]
    fits = list(Store.at(occam.store).study(name).fits())
    kept = [fit.predictions is not None for fit in sorted(fits, key=lambda fit: fit.score.E_val)]
    assert all(kept[:3]) and sum(kept) < 16


def test_a_custom_target_keeps_the_fingerprint_that_format_1_gave_it(tmp_path):
    (tmp_path / "m.py").write_text("def f(x):\n    return x[:,0]**2\n")
    plan = make_plan(compose([f"data={tmp_path / 'm.py'}:f"]), resume=False)
    assert plan.dataset.fingerprint == "4e1ab2f08e77f0b7"
