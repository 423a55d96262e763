"""Leaving the caller's process as it was found."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pipeline.core.surroundings import keeping_environment, keeping_generators
from pipeline.tracking.sink import OFFLINE


@contextmanager
def isolated() -> Iterator[None]:
    """MLflow is configured through the environment, and libraries draw from global generators."""
    logger = logging.getLogger("mlflow.store.db.utils")  # which Occam silences
    with keeping_environment(), keeping_generators(), ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        os.environ.update(OFFLINE)
        yield
