"""Synthetic targets against closed forms, bundled sets against scikit-learn, and their YAML."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.polynomial.legendre import legfit, legval
from numpy.testing import assert_allclose
from pydantic import TypeAdapter
from sklearn import datasets
from sklearn.preprocessing import scale

from pipeline.core.settings import data as settings
from pipeline.core.settings.data import Validation
from pipeline.data import targets
from pipeline.data.dataset import load
from pipeline.data.table import bundled

CONF = Path(__file__).parents[2] / "conf"


def test_random_targets_have_unit_energy_on_average_only():
    coefficients = targets.legendre_coefficients(np.random.default_rng(0), 10, runs=20_000)
    x, weights = targets.quadrature(16)
    values = targets.legendre(coefficients, x)
    assert_allclose(values[7], legval(x, coefficients[7]))
    energy = values**2 @ weights
    assert energy.mean() == pytest.approx(1, abs=0.02)
    assert energy.std() > 0.5


def test_the_test_rows_give_the_exact_error():
    data = load(settings.LegendreData(order=100, n=5000, noise_variance=0.3), Validation(), 0)
    split = data.split("range", "float64")[0]
    test, true = split.folds[0].test, legfit(data.test_x[:, 0], data.test_y, 100)
    w = np.random.default_rng(0).normal(size=101)
    measured = (legval(test.x[:, 0], w) - test.y) ** 2 @ split.test_weight
    assert measured == pytest.approx(((w - true) ** 2 / (2 * np.arange(101) + 1)).sum())
    assert split.noise_variance == 0.3
    assert np.var(data.y - data.truth(data.x)) == pytest.approx(0.3, rel=0.06)


def test_sine_and_xor():
    sine = load(settings.SineData(noise_variance=0), Validation(), 0)
    assert_allclose(sine.y, np.sin(np.pi * sine.x[:, 0]))
    assert sine.test_y**2 @ sine.test_weight == pytest.approx(0.5)
    xor = load(settings.XorData(noise_variance=0), Validation(), 0)
    assert xor.y.tolist() == [int(a) ^ int(b) for a, b in xor.x]


def test_synthetic_data_need_only_numpy():
    code = (
        "import sys; from pipeline.data.dataset import load;"
        "from pipeline.core.settings.data import *;"
        "load(LegendreData(), Validation(), 0).split('robust', 'float32');"
        "print({'pandas', 'sklearn', 'scipy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["diabetes", "breast_cancer", "wine", "iris", "digits"])
def test_bundled_sets(name):
    data = load(settings.BundledData(name=name), Validation(), 0)
    expected = getattr(datasets, f"load_{name}")().target
    assert sorted([*data.y, *data.test_y]) == sorted(expected)
    assert len(data.schema.classes) == (0 if name == "diabetes" else len(set(expected)))


def test_diabetes_is_the_same_under_every_scikit_learn(monkeypatch):
    """The raw file of 1.6 has 4.803999999999999 where that of 1.9 has 4.804."""
    given, loader = settings.BundledData(name="diabetes"), datasets.load_diabetes
    expected, fingerprint = bundled(given)[1]["data"], load(given, Validation(), 0).fingerprint
    if (loader(scaled=False).data == 4.804).any():  # else it is this release that has the digits
        pd.testing.assert_frame_equal(expected, loader(as_frame=True).frame, check_exact=True)

    def with_stray_digits(*, as_frame, scaled=True):
        raw = loader(as_frame=as_frame, scaled=False)
        raw.frame["s5"] = np.nextafter(raw.frame["s5"].round(4), 0)
        assert 4.803999999999999 in raw.frame["s5"].tolist()
        if scaled:
            x = raw.frame.iloc[:, :-1]
            raw.frame[x.columns] = scale(x) / len(x) ** 0.5
        return raw

    monkeypatch.setattr(datasets, "load_diabetes", with_stray_digits)
    assert not datasets.load_diabetes(as_frame=True).frame.equals(expected)
    pd.testing.assert_frame_equal(bundled(given)[1]["data"], expected, check_exact=True)
    assert load(given, Validation(), 0).fingerprint == fingerprint


@pytest.mark.parametrize(
    "path",
    sorted([*CONF.glob("data/*.yaml"), *CONF.glob("validation/*.yaml")]),
    ids=lambda p: p.stem,
)
def test_each_yaml_holds_the_defaults(path):
    values = yaml.safe_load(path.read_text(encoding="utf-8"))
    group = Validation if path.parent.name == "validation" else settings.DataSettings
    checked = TypeAdapter(group).validate_python(values)
    kept = "kind", "name", "time", "words"  # stored configs without the last two used neither
    assert checked == type(checked)(**{k: values[k] for k in kept if k in values})
