"""Where stacks train. The only importer of Ray."""

from collections.abc import Generator, Sequence
from typing import Protocol

from pipeline.core.split import Split
from pipeline.core.trial import Fit
from pipeline.learners.learner import Stack


class Executor(Protocol):
    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        """Queues the stacks at once, behind any others, and gives each one's fits as it finishes.

        Closing the generator midway drops stacks not yet begun.
        """

    def close(self) -> None:
        """End every worker."""
