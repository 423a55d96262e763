import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from pipeline.cli.main import run
from pipeline.config.experiment import compose_experiment
from pipeline.core.settings.experiments import EXPERIMENTS
from pipeline.store.store import Store
from pipeline.tracking.catalog import open_sink
from pipeline.tracking.pages import pages
from tests.conftest import mlflow_client

ROOT = Path(__file__).parents[2]
SMALL = {
    "xor": ("runs=3 iterations=20 depth=1 width=2,4", "depth width solved_share"),
    "early_stopping": ("runs=2 iterations=20", "step E_in E_val E_out"),
    "double_descent": ("runs=2 iterations=20 width=1,4", "width E_out E_out_se E_out_best_lam"),
    "noise": ("runs=3", "E_in E_out deterministic_noise"),
    "overfit_map": ("runs=3", "n order noise_variance overfit overfit_se"),
    "bias_variance": ("runs=3", "model lam bias variance"),
    "lambda_path": ("lam=0,1e-9,1e5,1e12", "lam C effective_parameters"),
    "constraint": ("runs=3", "share C lam w_0 w_1 expected_E_out"),
    "regularizers": ("runs=3 network.runs=2 network.iterations=5", "E_out eliminated_share"),
    "optimal_lambda": ("runs=3", "order noise_variance lam E_out"),
    "proxies": ("runs=3", "proxy rank_correlation cost"),
    "validation": ("runs=3", "k E_val E_out E_out_refit"),
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_logs_its_table_and_figures(occam, name):
    overrides, columns = SMALL[name]
    result = occam("experiment", name, *overrides.split(), "seed=3", "workers=1")
    assert all(set(columns.split()) <= set(row) for row in result["rows"])
    client, figures = occam.client(), list(map(Path, result["figures"]))
    logged = client.get_run(result["run_id"])
    assert (logged.info.status, logged.data.params["seed"]) == ("FINISHED", "3")
    assert logged.info.run_name == f"{overrides} seed=3"
    assert logged.data.metrics
    listed = {path.name for path in occam.store.glob(f"artifacts/*/{result['run_id']}/artifacts/*")}
    assert listed >= {"rows.csv", *(path.name for path in figures)}
    with (figures[0].parent / "rows.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(result["rows"])
    page = (ROOT / "docs" / "theory.md").read_text(encoding="utf-8")
    assert f"occam experiment {name}" in page
    for path in figures:
        with Image.open(path) as image:
            assert image.width > 1000
        assert f"(figures/{path.name})" in page
        assert (ROOT / "docs" / "figures" / path.name).exists()


def test_the_record_is_no_study_and_survives_a_move(occam, tmp_path):
    copies = tmp_path / "slides, é"
    code, out, _ = occam.run("experiment", "validation", "runs=200", f"figures={copies}")
    assert code == 0
    assert re.search(r"\n  5 +0\.\d+ ± 0\.\d+ +0\.439 ", out)
    assert str(copies / "validation.png") in out
    assert occam.run("select")[0] == 2
    assert "validation" not in occam.run("studies")[1]

    moved = Store.at(occam.store.rename(tmp_path / "moved"))
    (name, links), client = pages(moved, None), mlflow_client(moved)
    run_id = links["figures"].split("/")[-2]
    assert name == "experiment-validation"
    assert f"{client.get_run(run_id).data.metrics['E_val/k 5']:.4g} ±" in out
    sink = open_sink(moved)
    (logged,) = sink.runs(sink.experiment(name))
    assert logged.id == run_id
    assert (
        sink.download(logged, "validation.png").read_bytes()
        == (copies / "validation.png").read_bytes()
    )


def test_a_deleted_experiment_starts_afresh(occam):
    client = occam.client()
    client.delete_experiment(client.create_experiment("experiment-validation"))
    result = occam("experiment", "validation", "runs=2")
    number = client.get_run(result["run_id"]).info.experiment_id
    assert client.get_experiment(number).name == "experiment-validation"


@pytest.mark.parametrize("text", ["100,120", "[120, 100]", "range(100,121,20)", "100,120,100.0"])
def test_lists_read_alike(text):
    assert compose_experiment("overfit_map", [f"n={text}"]).n == (100, 120)


def test_the_default_maps_hold_the_published_cells():
    settings = compose_experiment("overfit_map")
    assert settings.runs >= 2000
    assert {100, 120} <= set(settings.n)
    assert {(20, 0), (20, 1), (20, 2), (5, 0.1)} <= set(settings.cases)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("xr", "Did you mean 'xor'"),
        ("xor noise", "key=value"),
        ("xor rusn=3", "Did you mean 'runs'"),
        ("xor +typo=3", "no setting typo"),
        ("xor runs=", "key=value"),
        ("xor runs=1", "runs must be"),
        ("xor runs=2.5", "runs must be"),
        ("xor runs=true", "runs takes a number"),
        ("xor runs=3,4", "one value"),
        ("xor lr=nan", "lr must be"),
        ("xor width=[]", "width takes numbers"),
        ("xor width=1,2,3,4,5,6,7", "at most 6"),
        ("xor width=0,2", "width must be"),
        ("xor seed=-1", "seed must be"),
        ("noise simple=10", "simple must be below"),
        ("validation k=5,35", "k must be below"),
        ("validation noise_variance=-1", "noise_variance must be"),
        ("lambda_path hard_order=11", "hard_order"),
        ("overfit_map n=range(1,100000000)", "500 values"),
        ("overfit_map n=interval(1,2)", "n takes numbers"),
        ("overfit_map n=range(1,500) order=range(250)", "over the limit"),
        ("regularizers network.bta=1", "network.beta"),
        ("regularizers network.beta=0", "network.beta must be"),
        ("proxies lam=1 model_order=2", "one fit"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, capsys, words, cause):
    assert run(["experiment", *words.split(), f"store={tmp_path / 'store'}"]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_listing_loads_nothing_heavy():
    script = "import sys; from pipeline.cli.main import run; run(['experiment', '--json']); "
    script += "sys.exit(bool({'numpy', 'hydra', 'pydantic'} & set(sys.modules)))"
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert set(json.loads(out)["experiments"]) == {p.stem for p in ROOT.glob("conf/experiment/*")}


def test_help_gives_an_experiments_keys(capsys):
    with pytest.raises(SystemExit):
        run(["experiment", "xor", "--help"])
    assert "wide_runs: 30" in capsys.readouterr().out
