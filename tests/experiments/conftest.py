import importlib

import pytest

from pipeline.config.experiment import compose_experiment


@pytest.fixture(scope="session")
def compute():
    """An experiment's Result, with nothing drawn or logged."""

    def run(name, overrides=""):
        module = importlib.import_module(f"pipeline.experiments.{name}")
        return module.run(compose_experiment(name, overrides.split()))

    return run


@pytest.fixture(scope="session")
def rows(compute):
    """An experiment's rows, by the values of their keys."""

    def run(name, overrides="", table="rows"):
        found = compute(name, overrides).tables[table]
        return {tuple(row[key] for key in found.keys): row for row in found.rows}

    return run
