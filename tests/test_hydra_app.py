"""`hydra/sweeper=occam`, on apps that are started as their users start them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import pipeline
from tests.conftest import ROOT, mlflow_client

APP = """
import json, os, time
import hydra
from hydra.core.hydra_config import HydraConfig
import pipeline

def more(cfg, trial):
    trial.suggest_float("+z", -cfg.reach, cfg.reach)

@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(cfg):
    job = HydraConfig.get().job.num
    with open(os.environ["CALLS"], "a") as calls:
        print(json.dumps([job, cfg.x, cfg.net.y, cfg.get("z"), cfg.label]), file=calls)
    if str(job) == os.environ.get("DIES"):
        os.kill(os.getpid(), 9)
    if str(job) == os.environ.get("FAILS"):
        raise ValueError("no such luck")
    value = hydra.utils.get_object(cfg.net.shape)(cfg.x) + cfg.net.y**2 + cfg.get("z", 0) ** 2
    for step in range(cfg.steps):
        pipeline.current_trial().report(value + 1 / (1 + step), step)
    return (value, (cfg.x - 2) ** 2) if cfg.two else value

if __name__ == "__main__":
    main()
"""
CONFIG = """
defaults: [net: small, _self_]
x: 0
reach: 2
steps: 0
two: false
label: job-${hydra:job.num}
secret: ${oc.env:SECRET}
hydra:
  sweep: {dir: out}
  sweeper:
    n_trials: 6
    sampler: {seed: 3}
    params:
      x: interval(-5.0, 5.0)
      net.y: range(-3, 4)
"""
# Python 3.14's argparse refuses the help text of Hydra 1.3, whatever the app.
FOR_1_3 = "import argparse; argparse.ArgumentParser._check_help = lambda *_: None\n"


class App:
    def __init__(self, folder):
        self.folder, self.store = folder, folder / "mlruns"
        (folder / "conf/net").mkdir(parents=True)
        (folder / "conf/config.yaml").write_text(CONFIG)
        (folder / "conf/net/small.yaml").write_text("y: 0\nshape: shapes.bowl\n")
        (folder / "shapes.py").write_text("def bowl(x):\n    return x * x\n")
        (folder / "train.py").write_text(APP)

    def run(self, *words, sweeper="occam", script="train.py", **variables):
        """The process, with the jobs that it ran as `calls`."""
        (calls := self.folder / "calls").write_text("")
        ended = subprocess.run(
            [sys.executable, script, "-m", f"hydra/sweeper={sweeper}", *words],
            cwd=self.folder,
            env=os.environ | {"CALLS": str(calls), "SECRET": "hunter2"} | variables,
            capture_output=True,
            text=True,
        )
        ended.calls = sorted(map(json.loads, calls.read_text().splitlines()))
        return ended

    def __call__(self, *words, **options):
        """The jobs that it ran, and its optimization_results.yaml."""
        ended = self.run(*words, **options)
        assert ended.returncode == 0, ended.stderr
        results = self.folder / "out/optimization_results.yaml"
        return ended.calls, yaml.safe_load(results.read_text())

    def study(self):
        return pipeline.load(store=self.store)


@pytest.fixture
def app(tmp_path):
    return App(tmp_path)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The app's sweep with nothing added."""
    return App(tmp_path_factory.mktemp("plain"))()


def apart(name):
    if not (folder := Path(sys.prefix, "apart", name)).is_dir():
        pytest.skip(f"`make test` installs {name} apart")
    return str(folder)


@pytest.mark.parametrize(
    "words",
    [
        "hydra.sweeper.n_trials=14 hydra.sweeper.custom_search_space=train.more",
        "hydra/sweeper/sampler=nsgaii two=true hydra.sweeper.direction=[minimize,maximize]"
        " hydra.sweeper.sampler.population_size=3",
        "hydra/sweeper/sampler=grid x=range(0,1,0.5) net.y=1,2 hydra.sweeper.n_jobs=3",
    ],
)
def test_it_runs_the_jobs_that_hydras_optuna_sweeper_does_and_writes_its_results(app, words):
    theirs = app(*words.split(), sweeper="optuna", PYTHONPATH=apart("optuna-sweeper"))
    assert app(*words.split()) == theirs


def test_it_has_the_keys_of_hydras_optuna_sweeper_and_makes_each_sampler():
    script = """
import json, hydra, sys
from omegaconf import OmegaConf
from pipeline.sweeper.space import make_sampler
hydra.initialize(version_base="1.3")
for sampler in "tpe random grid cmaes nsgaii nsgaiii gp qmc".split():
    words = [f"hydra/sweeper={sys.argv[1]}", f"hydra/sweeper/sampler={sampler}"]
    keys = OmegaConf.to_container(hydra.compose(None, words, True).hydra.sweeper)
    made = type(make_sampler(keys["sampler"], {})).__name__.lower()
    print(json.dumps([made.startswith(sampler), *keys, *keys["sampler"]]))
"""

    def keys(*words, **variables):
        command = [sys.executable, "-c", script, *words]
        lines = subprocess.check_output(command, env=os.environ | variables).splitlines()
        return [set(json.loads(line)) for line in lines]

    theirs = keys("optuna", PYTHONPATH=apart("optuna-sweeper"))
    for own, other in zip(keys("occam"), theirs, strict=True):
        assert True in own and other - own <= {"_partial_"}


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_the_apps_own_launcher_runs_the_same_trials(app, plain, launcher):
    words = [f"hydra/launcher={launcher}", "hydra.sweeper.n_trials=2"]
    assert app(*words)[0] == plain[0][:2]
    assert app.study().trials.E_val.tolist() == [x * x + y * y for _, x, y, *_ in plain[0][:2]]
    (app.folder / "shapes.py").write_text("def bowl(x):\n    return 100\n")
    assert app(*words)[1]["best_value"] >= 100


def test_hydra_1_3_gives_the_same(app, plain):
    (app.folder / "train.py").write_text(FOR_1_3 + APP)
    assert app(PYTHONPATH=apart("hydra-1.3")) == plain


def test_a_killed_or_failed_sweep_goes_on_where_it_was(app, plain):
    calls, results = plain
    assert app.run(DIES="3").calls == calls[:4]
    failed = app.run(FAILS="5")
    assert (failed.calls, failed.returncode) == (calls[2:], 1)
    assert "no such luck" in failed.stderr and "max_failure_rate" in failed.stderr
    assert app() == (calls[5:], results)
    assert app() == ([], results)


def test_trials_are_pruned_tracked_and_read_by_the_commands(app, occam):
    calls, results = app("steps=8", "hydra.sweeper.n_trials=24")
    study, occam.store = app.study(), app.store
    assert set(study.trials.status) == {"complete", "pruned"}
    assert study.params == results["best_params"]
    assert occam("select")["best"]["E_val"] == results["best_value"]
    assert occam("export", "-o", app.folder / "trials.csv")["trials"] == 24
    assert "net.y" in Path(occam("report")["report"]).read_text()
    client = mlflow_client(app.store)
    experiment = client.get_experiment_by_name(study.name).experiment_id
    (won,) = client.search_runs([experiment], "tags.`occam.winner` = 'true'")
    assert won.data.params.items() >= {"net.shape": "shapes.bowl", "steps": "8"}.items()
    assert float(won.data.params["x"]) == calls[study.best["trial"]][1]
    assert not [f for f in app.store.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]
    code, _, err = occam.run("reproduce")
    assert code == 2 and "Hydra app" in err


def test_an_edit_to_what_the_config_names_is_never_answered_from_the_record(app, plain):
    named = "hydra.sweeper.study_name=mine"
    app(named)
    (app.folder / "shapes.py").write_text("def bowl(x):\n    return x * x + 100\n")
    calls, results = app(named)
    assert (len(calls), results["best_value"]) == (6, pytest.approx(plain[1]["best_value"] + 100))


def test_an_environment_variable_in_the_config_is_part_of_the_study(app):
    few = "hydra.sweeper.n_trials=1"
    assert app(few)[0] == app(few, SECRET="another")[0] != []


def test_the_example_runs_as_its_first_lines_say(app):
    ended = app.run(script=str(ROOT / "examples/hydra_app/train.py"))
    assert ended.returncode == 0, ended.stderr
    assert app.study().best["E_val"] == pytest.approx(2990, abs=15)


def test_other_hydra_programs_import_nothing_for_it():
    script = """
import sys, hydra
before = set(sys.modules)
import hydra_plugins.occam_sweeper
print(*(name for name in sys.modules.keys() - before if not name.startswith("hydra")))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
