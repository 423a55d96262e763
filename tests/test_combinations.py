"""What is reported is what is delivered, over random combinations of the features.

python -m tests.test_combinations FIRST LAST   # runs the seeds between
"""

import contextlib
import io
import json
import sys
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import pipeline
from pipeline.cli.main import run
from pipeline.config.compose import compose
from pipeline.executors.local import reusing_workers
from pipeline.selection.answer import answer, to_json
from pipeline.study.plan import make_plan
from pipeline.study.sweep import untracked
from pipeline.tracking.database import load_mlflow

ROWS, TESTED = 120, 24
LABELS = [["No", "Yes"], ["churn", "stay"], [0, 1], [False, True], ["a", "b", "c"], [3, 10, 20]]
FOR_NUMBERS = ["loss", "rmse", "mae", "r2", "rmsle", "neg_median_absolute_error"]
FOR_CLASSES = ["loss", "auc", "error_rate", "balanced_error", "f1", "cost", "matthews_corrcoef"]
SPLITS = {
    "random": ["validation.stratify=false"],
    "stratified": [],
    "holdout": ["validation=holdout", "validation.stratify=false"],
    "group": ["validation.group=site", "validation.stratify=false"],
    "time": ["validation.time=day"],
}


@dataclass
class Case:
    """A table, and settings, drawn from a seed."""

    seed: int

    def __post_init__(self):
        self.rng = rng = np.random.default_rng(self.seed)
        self.labels = self.pick([[], [], [], [], *LABELS])
        self.split, self.own_test = self.pick([*SPLITS]), rng.random() < 0.4
        self.weight = self.pick([None, None, "w", "balanced" if self.labels else None])
        self.metric = self.pick(FOR_CLASSES if self.labels else FOR_NUMBERS)
        self.loss = self.pick(
            ["auto"] if self.labels else ["auto", "auto", "absolute", "huber", "quantile"]
        )
        self.loss = "auto" if self.metric == "rmsle" else self.loss
        self.refit = self.pick(["auto", "true", "false"])
        self.interface = self.pick(["command", "estimator", "saved model"])
        self.table = self._table(never_negative=self.metric == "rmsle" or rng.random() < 0.5)
        model = self.pick(["linear", "mlp", "mlp", "boosting"])
        self.words = [
            *(f"model={model}", f"metric={self.metric}", f"loss={self.loss}", f"seed={self.seed}"),
            *(
                f"deliver={self.pick(['auto', 'ensemble', 'networks', 'winner'])}",
                f"refit={self.refit}",
            ),
            *(f"rule={self.pick(['path', 'min', 'one_se'])}", "space.lam=0.01,1", "trials=3"),
            *(["validation.folds=2"] * (self.split != "holdout")),
            *(*SPLITS[self.split], "workers=1"),
        ]
        if model != "linear" or self.labels or self.loss != "auto":
            self.words += ["space.iterations=12", "space.lr=0.1", "stopping.checkpoints=2"]
        self.words += ["space.depth=1", "space.width=4", "model.search_copies=1"] * (model == "mlp")
        self.words += [f"data.weight={self.weight}"] * bool(self.weight)
        self.words += ["loss.delta=1"] * (self.loss == "huber")
        self.words += ["loss.level=0.8"] * (self.loss == "quantile")
        if self.metric == "cost":
            self.words.append(f"metric.costs={{{self.labels[1]}:4}}")

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def _table(self, never_negative):
        rng = self.rng
        table = pd.DataFrame(
            {"a": rng.normal(size=ROWS).round(9), "kind": rng.choice([*"pq"], ROWS)}
        )
        signal = 2 * table.a + (table.kind == "p") + rng.normal(size=ROWS)
        if self.labels:
            cuts = np.quantile(
                signal, [0.45, 0.8] if len(self.labels) > 2 else [self.pick([0.3, 0.7])]
            )
            table["label"] = np.array(self.labels)[np.digitize(signal, cuts)]
        else:
            table["label"] = (signal.clip(0) if never_negative else signal).round(4)
        extra = {"site": np.arange(ROWS) // 3, "day": pd.date_range("2024-01-01", periods=ROWS)}
        if name := {"group": "site", "time": "day"}.get(self.split):
            table[name] = pd.Series(extra[name]).astype("str")
        # Whole weights could split exactly in half, where rounding picks a weighted median.
        return table.assign(w=rng.uniform(1, 4, ROWS).round(6)) if self.weight == "w" else table

    def frames(self, table):
        return (
            {"data": table[:-TESTED], "test": table[-TESTED:]} if self.own_test else {"data": table}
        )

    def plan(self, table):
        settings = compose(["data=table", "data.target=label", *self.words])
        return make_plan(settings, self.frames(table), resume=False)

    def sweep(self, store, *words):
        frames = self.frames(self.table)
        settings = [*self.words, *words]
        return pipeline.sweep(
            frames["data"], "label", test=frames.get("test"), settings=settings, store=store
        )

    def truth(self, test, predicted, positive):
        """scikit-learn's figures of these predictions: E_out, and the metrics."""
        y, given = test.label, predicted.prediction
        w = {"sample_weight": test.w if self.weight == "w" else None}
        if not self.labels:
            found = {
                "rmse": sk.root_mean_squared_error,
                "mae": sk.mean_absolute_error,
                "r2": sk.r2_score,
            }
            found |= {"rmsle": sk.root_mean_squared_log_error} if self.metric == "rmsle" else {}
            found = {name: metric(y, given, **w) for name, metric in found.items()}
            if self.metric.startswith("neg_"):
                found[self.metric] = -sk.median_absolute_error(y, given, **w)
            r = (y - given).abs()
            E_out = {
                "auto": found.get("rmsle", found["rmse"]) ** 2,
                "absolute": found["mae"],
                "huber": np.average(np.where(r < 1, r**2 / 2, r - 0.5), weights=w["sample_weight"]),
                "quantile": sk.mean_pinball_loss(y, given, alpha=0.8, **w),
            }
            return E_out[self.loss], found
        p, hot = (
            predicted[[f"probability_{c}" for c in self.labels]].to_numpy(),
            y.to_numpy()[:, None] == self.labels,
        )
        two = (
            {"pos_label": self.labels[[*map(str, self.labels)].index(positive)]}
            if positive
            else {"average": "macro"}
        )
        found = {
            "error_rate": 1 - sk.accuracy_score(y, given, **w),
            "balanced_error": 1 - sk.balanced_accuracy_score(y, given, **w),
            "f1": sk.f1_score(y, given, **two, **w),
            "matthews_corrcoef": sk.matthews_corrcoef(y, given, **w),
            "cost": np.average((y != given) * (1 + 3 * hot[:, 1]), weights=w["sample_weight"]),
        }
        found = {
            k: v
            for k, v in found.items()
            if k in ("error_rate", "balanced_error", "f1", self.metric)
        }
        if hot.any(axis=0).all():
            found["auc"] = sk.roc_auc_score(hot, p, **w)
        if self.weight == "balanced":
            w["sample_weight"] = 1 / y.map(self.table.drop(test.index).label.value_counts())
        return np.average(-np.log(p[hot]), weights=w["sample_weight"]), found


def command(*words):
    with (
        contextlib.redirect_stdout(out := io.StringIO()),
        contextlib.redirect_stderr(err := io.StringIO()),
    ):
        assert run([*map(str, words), "--json"]) == 0, err.getvalue()
    return json.loads(out.getvalue())


def choices(said):
    """All that an answer holds of what was chosen."""
    metric, final = said["metric"] or {}, said["final"]
    chosen = [
        (rule["trial"], rule["params"], rule["step"], rule["E_val"])
        for rule in said["rules"].values()
    ]
    return chosen, said["lam"], final["members"], final["E_val_corrected"], metric.get("factors")


def check_interface(case, study, test, folder):
    expected = study.predict(test).reset_index(drop=True)
    if case.interface == "saved model":
        study.save_model(folder / "model")
        predicted = load_mlflow().pyfunc.load_model(folder / "model").predict(test)
        pd.testing.assert_frame_equal(
            predicted.reset_index(drop=True), expected, rtol=1e-4, atol=1e-5
        )
    elif case.interface == "estimator" and not case.own_test:
        kind = pipeline.OccamClassifier if case.labels else pipeline.OccamRegressor
        fitted = kind(settings=case.words).fit(case.table.drop(columns="label"), case.table.label)
        assert choices(fitted.answer_) == choices(study.answer)
        assert fitted.answer_["final"] == study.final
        assert fitted.predict(test.drop(columns="label")).tolist() == expected.prediction.tolist()
    else:
        words, store = ["data=table", "data.target=label", *case.words], f"store={folder / 'other'}"
        for key, frame in zip(
            ("path", "test_path"), case.frames(case.table).values(), strict=False
        ):
            frame.to_csv(folder / f"{key}.csv", index=False)
            words.append(f"data.{key}={folder / key}.csv")
        said = command("sweep", *words, store)
        assert choices(said) == choices(study.answer) and said["final"] == study.final
        test.to_csv(folder / "rows.csv", index=False)
        command("predict", folder / "rows.csv", "-o", folder / "out.csv", store)
        pd.testing.assert_frame_equal(pd.read_csv(folder / "out.csv"), expected)
        assert (
            command("evaluate", folder / "rows.csv", store)["metrics"]
            == study.evaluate(test)["metrics"]
        )


def check(case, folder):
    study, plan = case.sweep(folder / "store"), case.plan(case.table)
    place = plan.dataset.schema.inputs.index("a")
    test = case.table[case.table.a.isin(plan.dataset.test_x[:, place])]
    said, frames = study.answer, case.frames(case.table)
    check_interface(case, study, test, folder)
    assert study.reproduce(frames["data"], test=frames.get("test"), workers=1)["identical"]

    if case.own_test or case.split != "stratified" or not case.labels:  # strata follow the targets
        changed = case.table.copy()
        changed.loc[test.index, "label"] = np.roll(test.label if case.labels else 2 * test.label, 1)
        other = untracked(case.plan(changed))
        assert choices(to_json(answer(other.result))) == choices(said)
        assert said["refit"] or other.model.predict(test).equals(study.predict(test))

    assert said["refit"] == (not case.own_test and case.refit == "true") or case.split == "time"
    if said["refit"]:  # the figures are then those of the model before it
        study = case.sweep(folder / "store", "refit=false")
        assert study.final == said["final"]
    E_out, metrics = case.truth(test, study.predict(test), said["target"]["positive"])
    for figures in said["final"], study.evaluate(test):
        assert figures["E_out"] == pytest.approx(E_out, rel=1e-5)
        ours = {key: figures["metrics"].get(key, 0) for key in metrics}
        assert ours == pytest.approx(metrics, rel=1e-5, abs=1e-7)
        assert figures["E_out_interval"] == pytest.approx(said["final"]["E_out_interval"], rel=1e-4)
    assert not said["metric"] or said["metric"]["out"] == said["final"]["metrics"].get(case.metric)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(24))
def test_what_is_reported_is_what_is_delivered(seed, tmp_path):
    check(Case(seed), tmp_path)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seeds, failed = range(*map(int, sys.argv[1:])), 0
    with reusing_workers():
        for case in map(Case, seeds):
            with TemporaryDirectory() as scratch:
                try:
                    check(case, Path(scratch))
                except Exception:
                    failed += 1
                    print(case, case.labels, case.own_test, case.interface, *case.words)
                    print(traceback.format_exc(limit=-3), flush=True)
    print(f"{failed} of {len(seeds)} failed")
    sys.exit(bool(failed))
