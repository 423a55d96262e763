"""What the default ensemble is made of: networks with their copies, and the baselines' models."""

import numpy as np
import pandas as pd
import pytest
import torch

import pipeline
from benchmarks.untracked import study as untracked
from pipeline.core.scoring import Scorer
from pipeline.selection.answer import answer
from pipeline.study.deliver import temperature
from pipeline.tracking.database import load_mlflow

WEAK = ["trials=2", "space.iterations=30", "space.width=4", "space.lam=0.1,1", "workers=1"]


def table(rows=400, classes=0, seed=0):
    """A line in `a`, which has outliers, and a spike in `b`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.standard_t(2, rows), "b": rng.uniform(-1, 1, rows)})
    frame["idle"] = rng.choice([*"pqr"], rows)
    y = frame.a + 5 * (frame.b.abs() < 0.2) + 0.3 * rng.normal(size=rows)
    return frame.assign(y=pd.qcut(y, classes, [*"xyz"][:classes]).astype("str") if classes else y)


def shares(study):
    return {m["baseline"]: m["weight"] for m in study.final["members"] if m["trial"] is None}


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_trees_are_delivered_alike_by_every_way_of_predicting(tmp_path, classes):
    frame, new = table(classes=classes), table(200, classes, seed=1)
    study = pipeline.sweep(frame, "y", test=new, settings=WEAK, store=tmp_path)
    assert shares(study)["boosting"] >= 0.2 and (classes or "linear" in shares(study))
    assert sum(member["weight"] for member in study.final["members"]) == pytest.approx(1)
    assert all(other["ours_is"] != "worse" for other in study.answer["baselines"].values())
    assert "boosted trees" in repr(study) and study.best["params"]["width"] == 4

    expected = study.predict(new).filter(regex="^prob" if classes else "prediction")
    assert study.evaluate(new)["E_out"] == pytest.approx(study.final["E_out"], rel=1e-9)
    assert study.predict(new[:1]).equals(study.predict(new)[:1])
    study.save_model(tmp_path / "model")
    served = load_mlflow().pyfunc.load_model(tmp_path / "model").predict(new)
    np.testing.assert_allclose(served[expected.columns], expected, rtol=1e-4, atol=1e-5)
    with torch.no_grad():
        outputs = study.module()(study.encode(new))
    outputs = outputs.exp() if classes else outputs[:, None]
    np.testing.assert_allclose(outputs, expected, rtol=1e-4, atol=1e-5)
    assert [*study.importance][-1] == "idle" and study.importance["b"] > 0.3
    assert study.reproduce(frame, test=new)["identical"]
    if not classes:
        ends = study.predict(new, interval=0.8)
        assert new.y.between(ends.low, ends.high).mean() == pytest.approx(0.8, abs=0.12)
        exported = torch.export.export(study.module(), (rows := study.encode(new),)).module()
        np.testing.assert_allclose(exported(rows).detach(), outputs[:, 0])


def test_deliver_networks_keeps_the_trials_and_lam_and_leaves_the_baselines_out(tmp_path):
    mixed = pipeline.sweep(table(), "y", settings=WEAK, store=tmp_path)
    said = mixed.answer
    alone = pipeline.sweep(table(), "y", settings=WEAK, deliver="networks", store=tmp_path)
    assert (alone.name, alone.best, shares(alone)) == (mixed.name, said["best"], {})
    assert alone.answer["baselines"]["boosting"]["ours_is"] == "worse"
    assert said["final"]["E_val_corrected"] < alone.final["E_val_corrected"] / 1.5


def test_an_exact_line_is_delivered_as_one_far_outside_the_rows(tmp_path):
    frame = table().assign(y=lambda frame: 3 * frame.a - frame.b)
    study = pipeline.sweep(frame, "y", settings=WEAK, refit=True, store=tmp_path)
    assert shares(study) == {"linear": 1}
    far = pd.DataFrame({"a": [1000], "b": [0], "idle": ["p"]})
    assert study.predict(far).prediction[0] == pytest.approx(3000, rel=1e-4)


def test_a_timeout_that_left_no_baseline_or_copy_is_reproduced(tmp_path):
    frame = table(8000).assign(**{f"x{i}": lambda f, i=i: np.sin(f.index * i) for i in range(1, 9)})
    study = pipeline.sweep(frame, "y", settings=WEAK, timeout=0.01, store=tmp_path)
    assert [*study.answer["baselines"]] == ["constant"]
    assert study.reproduce(frame)["identical"]


@pytest.mark.parametrize("deliver", ["networks", "winner"])
def test_a_search_with_one_copy_delivers_more_by_each_members_share(deliver):
    words = ["data=table", "data.target=y", *WEAK, "model.search_copies=1", f"deliver={deliver}"]
    found = untracked(words, {"data": table()})
    for member in found.model.members:
        copies = member.weights["weights"].shape[1] / member.predictor.network.size
        assert copies == np.clip(round(10 * member.share), 1, 4)
    assert found.result.evidence.delivery.copies
    assert "copies" not in answer(found.result).best.params


@pytest.mark.parametrize("truth", [0.8, 1.0])
def test_the_temperature_is_found_and_is_1_for_calibrated_probabilities(make_split, truth):
    scorer, rng = Scorer(make_split(rows=12_000, classes=2)), np.random.default_rng(0)
    logit = (2 * scorer.val.y - 1) * 2 + 2 * rng.normal(size=12_000)  # its own log odds
    outputs = scorer.loss.ensemble(np.array([[0 * logit, truth * logit]]))
    found, saved = temperature(scorer, outputs)
    assert found == pytest.approx(truth, abs=0.051) and (saved > 0) == (truth < 1)
