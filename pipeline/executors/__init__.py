"""Where stacks train. The only importer of Ray."""

from collections.abc import Generator, Sequence
from typing import Protocol

from pipeline.models.base import Stack
from pipeline.split import Split
from pipeline.trial import Fit


class Executor(Protocol):
    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        """Each stack's fits as it finishes. Closing the generator drops stacks not yet begun."""

    def close(self) -> None:
        """End every worker."""
