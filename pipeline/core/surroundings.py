"""Contexts that put back what the whole process shares."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def keeping_environment() -> Iterator[None]:
    """Only the variables that have changed are set again, as other threads may read the rest."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for key in os.environ.keys() - before.keys():
            del os.environ[key]
        os.environ.update({k: v for k, v in before.items() if os.environ.get(k) != v})


@contextmanager
def keeping_generators() -> Iterator[None]:
    """Python's and numpy's global ones."""
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
