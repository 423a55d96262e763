"""The contract of the two sinks: MLflow's own client cannot tell which of them wrote a store."""

import math
import re
import shutil
from dataclasses import replace

import pytest

import pipeline
from pipeline.cli.main import run
from pipeline.store.store import Store
from pipeline.tracking import catalog
from pipeline.tracking.bulk import REVISIONS, Bulk
from pipeline.tracking.client import ALL, Client, pages
from pipeline.tracking.database import revisions
from tests.conftest import mlflow_client

NETWORK = ["name=network", "trials=4", "space.iterations=40", "space.width=8", "space.lam=0.1,1"]
RIDGE = ["model=legendre", "workers=1", "lam_path=false", "seed=1"]
EXPERIMENTS = [
    *("Default", "network", "odd: #1 / é", "extended", "taken (deleted 4)", "taken"),
    "experiment-lambda_path",
]
# Ids of runs, models and results, the views' times, and the digest of the store's path.
VOLATILE = re.compile(
    r'(m-)?[0-9a-f]{32}(?![0-9a-f])|\b[0-9a-f]{16}\b|(?<="createdAt": )\d+|-[0-9a-f]{8}$'
)
TABLES = "tags", "params", "metrics"
TIMED = "result.json", "trials.json", "report.html", "MLmodel", ".npz"


def awkward(x, trial, **others):
    if x == 0:
        raise ValueError("no zero in caf\udce9.csv\0")
    trial.report(1 / x, 0, **{"loss@5": math.nan, "up": math.inf})
    trial.report(0.5 / x, 7, **{"loss@5": 2.0, "up": -math.inf})
    trial.report(0.25 / x, 2**40, up=math.nan)
    odd = {"top@5": 1, "../a b": 2, "é" * 300: 3, "seconds": 4, "said": "x" * 9000, "empty": ""}
    return {"E_val": 1 / x, "nan": math.nan, "high": math.inf, "low": -math.inf, **odd}


def fill(store):
    def sweep(*words, **more):
        return pipeline.sweep(settings=words, store=str(store), **more)

    sweep(*NETWORK)
    space, labels = {"x": [0, 1, 2], "text": "y" * 6000}, {"tags": {"n": 1}, "note": "z" * 6000}
    sweep("sampler=grid", objective=awkward, space=space, name=EXPERIMENTS[2], **labels)
    first, longer = (sweep(*RIDGE, "name=extended", trials=n).best for n in (1, 6))
    assert first["trial"] != longer["trial"]
    sweep(*RIDGE, "name=taken", "trials=1")
    mlflow_client(store).delete_experiment("4")
    sweep(*RIDGE, "name=taken", "trials=2", "seed=2")
    assert run(["experiment", "lambda_path", f"store={store}"]) == 0


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """By the sink that wrote each. Both were written at one path, which descriptions name."""
    folder, made = tmp_path_factory.mktemp("sinks"), {}
    for sink, known in (Bulk, REVISIONS), (Client, ()):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(catalog, "REVISIONS", known)
            assert type(catalog.open_sink(Store.at(folder / "store"))) is sink
            fill(folder / "store")
        made[sink] = (folder / "store").rename(folder / sink.__name__)
    return made


def test_the_installed_mlflow_has_a_schema_that_bulk_knows():
    assert revisions()[0] in REVISIONS, (
        f"Sweeps fall back on MLflow's slow client. Add {revisions()[0]!r} to REVISIONS in "
        "pipeline/tracking/bulk.py, and keep it there if the other tests of this file then pass."
    )


class Reading:
    """All that MLflow's client says of one experiment, without ids and times."""

    def __init__(self, store, name):
        self._store, self._client = store, mlflow_client(store)
        self._experiment = self._client.get_experiment_by_name(name)
        self._names = {}
        found = pages(self._client.search_runs, [self._experiment.experiment_id], "", ALL)
        self._runs = sorted((self._client.get_run(r.info.run_id) for r in found), key=self._order)
        for place, each in enumerate(self._runs):
            self._names[each.info.run_id] = f"run{place}"
            for output in each.outputs.model_outputs:
                self._names.setdefault(output.model_id, f"model{place}")
            if result := each.data.tags.get("occam.result"):
                self._names[result] = f"result{place}"
        self._models = [key for key in self._names if key.startswith("m-")]

    @staticmethod
    def _order(found):
        tags = found.data.tags
        return tags["occam.kind"], tags.get("occam.result", ""), int(tags.get("occam.trial", 0))

    def _plain(self, value):
        if isinstance(value, dict):
            return {key: self._plain(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [*map(self._plain, value)]
        if isinstance(value, str):
            return VOLATILE.sub(lambda found: self._names.get(found[0], "?"), value)
        return repr(value)  # NaN equals nothing

    def _files(self, location):
        folder = self._store / "artifacts" / location.removeprefix("mlflow-artifacts:/")
        return {
            str(path.relative_to(folder)): path.name.endswith(TIMED) or path.read_bytes()
            for path in folder.rglob("*")
            if path.is_file()
        }

    def _run(self, found):
        info, data = found.info, found.data
        timed = [key for key in data.metrics if key.partition("/")[0] == "seconds"]
        if data.tags["occam.kind"] != "experiment":
            assert info.end_time - info.start_time == round(1000 * data.metrics.get("seconds", 0))
        histories = {key: self._client.get_metric_history(info.run_id, key) for key in data.metrics}
        return {
            "info": dict(info) | {"start_time": None, "end_time": info.end_time >= info.start_time},
            "params": data.params,
            "tags": data.tags,
            "metrics": data.metrics | dict.fromkeys(timed),
            "histories": {
                key: sorted(
                    (p.step, key in timed or p.value, p.timestamp - info.start_time) for p in points
                )
                for key, points in histories.items()
            },
            "inputs": found.inputs.to_dictionary(),
            "outputs": [(output.model_id, output.step) for output in found.outputs.model_outputs],
            "files": self._files(info.artifact_uri),
        }

    def _model(self, found):
        times = dict.fromkeys(["creation_timestamp", "last_updated_timestamp"])
        metrics = {m.key: (m.value, m.step, m.run_id, m.model_id) for m in found.metrics or ()}
        return (
            dict(found)
            | times
            | {"metrics": metrics, "files": self._files(found.artifact_location)}
        )

    def everything(self):
        experiment = dict(self._experiment) | dict.fromkeys(["creation_time", "last_update_time"])
        experiment["tags"] = {k: k == "occam.swept" or v for k, v in experiment["tags"].items()}
        live = self._client.search_logged_models([self._experiment.experiment_id])
        deleted = [key for key in self._models if key not in [model.model_id for model in live]]
        parts = {"experiment": experiment, "deleted models": deleted}
        parts |= {found.info.run_id: self._run(found) for found in self._runs}
        parts |= {found.model_id: self._model(found) for found in live}
        return {self._plain(key): self._plain(part) for key, part in parts.items()}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_both_sinks_write_the_same(stores, name):
    ours, theirs = (Reading(store, name).everything() for store in stores.values())
    assert ours.keys() == theirs.keys()
    for key in ours:
        assert ours[key] == theirs[key], key


def test_the_comparison_has_every_kind_of_entry(stores):
    for store in stores.values():
        found = mlflow_client(store).search_experiments(ALL)
        assert {experiment.name for experiment in found} == set(EXPERIMENTS)
    extended = Reading(stores[Bulk], "extended").everything()
    stages = [part["info"]["lifecycle_stage"] for key, part in extended.items() if "run" in key]
    assert (stages.count("active"), stages.count("deleted")) == (7, 1)
    (model,) = (part for key, part in extended.items() if key.startswith("model"))
    assert len(extended["deleted models"]) == 1
    assert "delivered/E_out" in model["metrics"] and "MLmodel" in model["files"]
    assert extended[model["source_run_id"]]["info"]["run_name"].startswith("★")
    failed, good = (Reading(stores[Bulk], EXPERIMENTS[2]).everything()[f"run{n}"] for n in (1, 2))
    assert (failed["info"]["status"], good["metrics"]["nan"]) == ("FAILED", "nan")
    assert len(good["histories"]["curve/up"]) == 3


@pytest.fixture
def with_a_users_changes(stores, tmp_path):
    store = Store.at(shutil.copytree(stores[Bulk], tmp_path / "store"))
    client = mlflow_client(store)
    first, second, *_ = (found.info.run_id for found in client.search_runs(["1"]))
    client.delete_run(second)
    client.log_metric(first, "best/E_val", 5.0, step=1)
    client.create_run("1", tags={"occam.kind": "trial", "occam.trial": "9"}, run_name="running")
    client.create_run("1", run_name="a user's own")
    return store


def test_both_sinks_read_the_same(with_a_users_changes):
    def in_full(found):
        return repr(replace(found, **{key: sorted(getattr(found, key).items()) for key in TABLES}))

    def answers(sink):
        every = sorted(sink.experiments(), key=lambda experiment: experiment.id)
        yield every
        yield [sink.experiments(name) for name in (*EXPERIMENTS, "absent", "NETWORK", "%")]
        yield sink.find_run("0" * 32)
        for experiment in every:
            for kind in None, "trial", "path", "selection":
                runs = sink.runs(experiment, kind)
                assert [r.started for r in runs] == sorted(r.started for r in runs)
                yield sorted(map(in_full, runs))
            yield {r.id: sink.find_run(r.id) for r in sink.runs(experiment)}
            yield {r.id: sink.download(r, "model") for r in sink.runs(experiment)}

    assert [*answers(Bulk(with_a_users_changes))] == [*answers(Client(with_a_users_changes))]


@pytest.mark.parametrize("sink", [Bulk, Client])
def test_a_run_that_never_finished_is_deleted_as_killed(with_a_users_changes, sink):
    sink = sink(with_a_users_changes)
    (running,) = (r for r in sink.runs(sink.experiment("network")) if r.name == "running")
    sink.delete_runs([running])
    info = mlflow_client(with_a_users_changes).get_run(running.id).info
    assert (info.status, info.lifecycle_stage, bool(info.end_time)) == ("KILLED", "deleted", True)
