"""Leaving the caller's process as it was found."""

import logging
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pipeline.tracking.sink import OFFLINE


@contextmanager
def isolated() -> Iterator[None]:
    """MLflow is configured through the environment, and libraries draw from global generators."""
    environment, states = dict(os.environ), (random.getstate(), np.random.get_state())
    logger = logging.getLogger("mlflow.store.db.utils")  # which Occam silences
    level = logger.level
    try:
        os.environ.update(OFFLINE)
        yield
    finally:
        logger.setLevel(level)
        random.setstate(states[0])
        np.random.set_state(states[1])
        for key in os.environ.keys() - environment.keys():
            del os.environ[key]
        os.environ.update({k: v for k, v in environment.items() if os.environ.get(k) != v})
