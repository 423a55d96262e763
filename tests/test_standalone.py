"""The delivered model as an MLflow model, in a process and an environment of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import venv
import warnings
import zipfile
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from itertools import product
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from packaging.requirements import Requirement

import pipeline.model
from pipeline.learners.training.network import Trainable
from pipeline.learners.training.stacked.modules import member
from pipeline.tracking.database import load_mlflow
from pipeline.tracking.model import write_model
from tests.test_delivered import delivered
from tests.test_predict import random_table

ROWS = [
    {"size": 1.5, "count": "7", "grade": "None", "zip": "00501", "flag": True, "day": "2021-03-04"},
    {"size": None, "count": 8, "grade": None, "zip": "02134", "flag": None, "day": None},
    {"size": "0.25", "count": 9, "grade": "1st", "zip": 10001, "flag": "no", "day": "4 May 2022"},
]
CARDS = [1234567890123456789, 1234567890123456790]  # which are one float
ROWS = [row | {"gene": "Aa", "load": "12 kg", "card": CARDS[0]} for row in ROWS]


@pytest.mark.parametrize(
    "network",
    [
        Trainable(3, 2),
        Trainable(5, 3, 2, 7),
        Trainable(5, 1, 3, 4, "silu", 2, 3, gates=True, dropout=0.5),
    ],
)
def test_the_numpy_network_is_the_torch_one(network):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=network.size), rng.normal(size=(9, network.features))
    expected = member(network, weights)(torch.tensor(x)).detach().T
    assert_allclose(network.forward(weights, x), expected, rtol=1e-10)


X = np.random.default_rng(0).uniform(size=(60, 1))


@pytest.mark.parametrize(
    ("data", "y", "words"),
    [
        (random_table(0).drop(columns="y"), random_table(0).gene.to_numpy(), []),
        (X, np.exp(3 * X[:, 0]), ["model=legendre", "model.solver=gradient", "metric=rmsle"]),
        (X, X[:, 0] ** 2, ["model=legendre"]),
    ],
)
def test_it_loads_beside_occam_and_predicts_the_same(data, y, words, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    model, before = delivered(data, y, *words), dict(sys.modules)
    write_model(model, tmp_path / "model")
    loaded = load_mlflow().pyfunc.load_model(tmp_path / "model")
    assert all(sys.modules[name] is module for name, module in before.items())
    pd.testing.assert_frame_equal(loaded.predict(data), model.predict(data), rtol=1e-5, atol=1e-6)
    assert [
        *loaded.predict(loaded.input_example)
    ] == loaded.metadata.signature.outputs.input_names()
    assert not (pd.DataFrame(data).to_numpy() == loaded.input_example.to_numpy()).all(axis=1).any()


def test_it_ships_the_model_package_alone_and_needs_no_pydantic(tmp_path):
    write_model(delivered(X, X[:, 0], "model=linear"), tmp_path)
    source = Path(pipeline.model.__file__).parent
    files = [path for path in source.rglob("*") if "__pycache__" not in path.parts]
    loader, archive = sorted((tmp_path / "code").iterdir())
    assert [*tmp_path.rglob("*.py")] == [loader] and archive == loader.with_suffix(".zip")
    with zipfile.ZipFile(archive) as shipped:
        assert {name: shipped.read(name) for name in shipped.namelist()} == {
            path.relative_to(source).as_posix(): path.read_bytes() for path in files
        }
    required = map(Requirement, (tmp_path / "requirements.txt").read_text().split())
    assert [each.name for each in required] == ["mlflow", "numpy", "pandas", "pyarrow"]
    assert "pydantic" not in (tmp_path / "conda.yaml").read_text()


def environment_of(requirements, home):
    """Links what pip would install, from this environment, so that no network is needed."""
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    wanted, seen = list(map(Requirement, requirements)), set()
    for required in wanted:
        found = distribution(required.name)
        assert required.specifier.contains(found.version)
        for extra in {(found.name, extra) for extra in ("", *required.extras)} - seen:
            seen.add(extra)
            needs = map(Requirement, found.requires or ())
            wanted += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra[1]})]
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            with suppress(FileExistsError):
                (packages / top).symlink_to(found.locate_file(top))
    (script := home / "bin" / "uvicorn").write_text('#!/bin/sh\nexec python -m uvicorn "$@"\n')
    script.chmod(0o755)


@contextmanager
def served(model, home):
    """A function that posts to `mlflow models serve`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    variables["PATH"] = f"{home / 'bin'}{os.pathsep}{variables['PATH']}"
    absent = "from importlib.util import find_spec as f; exit(any(map(f, %r)))"
    where = {"cwd": home, "env": variables}
    subprocess.run(["python", "-c", absent % ["pipeline", "torch", "numba"]], check=True, **where)
    words = f"python -m mlflow models serve --env-manager local -h 127.0.0.1 -p {port} -m".split()
    server = subprocess.Popen([*words, model], start_new_session=True, **where)

    def post(body, kind="application/json"):
        request = Request(f"http://127.0.0.1:{port}/invocations", body.encode())
        request.add_header("Content-Type", kind)
        for _ in range(1200):
            try:
                with build_opener(ProxyHandler({})).open(request) as reply:
                    return pd.DataFrame(json.load(reply)["predictions"])
            except HTTPError:
                raise
            except URLError:
                assert server.poll() is None
                time.sleep(0.1)
        raise TimeoutError

    try:
        yield post
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def assert_reads_as_predict_does(post, model, table):
    rows = table.drop(columns="y")[:12]
    rows.loc[3, "card"] = None
    expected, csv = model.predict(rows).prediction, rows.to_csv(index=False)
    bodies = [(text, "text/csv") for text in (csv, rows.to_csv(), csv.replace("\n", "\r\n"))]
    with warnings.catch_warnings(action="ignore"):  # pandas means to stop writing `epoch`
        for orient, dates in product(("records", "split"), ("iso", "epoch")):
            bodies.append(
                (f'{{"dataframe_{orient}": {rows.to_json(orient=orient, date_format=dates)}}}',)
            )
    for body in bodies:
        assert_allclose(post(*body).prediction, expected, rtol=1e-5)
    header, first = csv.splitlines()[:2]
    assert_allclose(post(f"{header}\n{first},\n", "text/csv").prediction, expected[0], rtol=1e-5)

    for body, kind, cause in [
        (f"{header}\n{first},7\n", "text/csv", b"has 10 fields"),
        (f"{header}\n{first.rpartition(',')[0]}\n", "text/csv", b"has 8 fields"),
        (f"{header}\n{first}\n{header}\n", "text/csv", b"repeats the header"),
        (f"{header},size\n{first},1\n", "text/csv", b"two columns named"),
        (rows.assign(size="TRUE").to_csv(), "text/csv", b"holds 'TRUE'"),
        (
            json.dumps({"dataframe_records": [ROWS[0] | {"size": True}]}),
            "application/json",
            b"holds 'True'",
        ),
    ]:
        with pytest.raises(HTTPError, match="400") as refused:
            post(body, kind)
        assert cause in refused.value.read()
    doubtful = [ROWS[0], dict.fromkeys(ROWS[0]), ROWS[0] | {"gene": "new"}]
    assert post(json.dumps({"dataframe_records": doubtful})).warning.tolist() == [
        "",
        "no input",
        "unseen gene",
    ]


def test_it_serves_from_its_own_requirements_and_reads_json_and_csv_alike(tmp_path):
    table = random_table(0).assign(card=pd.array(np.resize(CARDS, 90), "Int64"))
    table["y"] += 50 * (table.card == CARDS[1]).astype(int)
    model, rows = delivered(table, "y"), pd.DataFrame(ROWS)
    write_model(model, folder := tmp_path / "model")
    environment_of((folder / "requirements.txt").read_text().split(), tmp_path / "venv")
    expected = model.predict(rows, 0.8)
    with served(folder, tmp_path / "venv") as post:
        whole = post(json.dumps({"dataframe_records": ROWS, "params": {"interval": 0.8}}))
        assert_allclose(whole, expected, rtol=1e-5)
        assert post(rows.to_csv(index=False), "text/csv").equals(whole[["prediction"]])
        for place, row in enumerate(ROWS):
            alone = post(rows[place : place + 1].to_csv(index=False), "text/csv")
            assert alone.equals(post(json.dumps({"dataframe_records": [row]})))
            assert_allclose(alone["prediction"], whole["prediction"][place], rtol=1e-12)
        assert len(post((folder / "serving_input_example.json").read_text())) == 1
        for body, cause in ("", b"No columns"), (rows.assign(size="big").to_csv(), b"holds 'big'"):
            with pytest.raises(HTTPError, match="400") as refused:
                post(body, "text/csv")
            assert cause in refused.value.read()
        assert_reads_as_predict_does(post, model, table)
