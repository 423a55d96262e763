"""A whole study without a store."""

from collections.abc import Generator, Sequence
from contextlib import closing

from pipeline.models.base import Stack
from pipeline.models.constant import constant
from pipeline.models.stacks import fit_stack
from pipeline.split import Split
from pipeline.study.conclude import Conclusion, conclude
from pipeline.study.plan import Plan
from pipeline.study.waves import Kept, waves
from pipeline.trial import Fit


class InProcess:
    """An executor that starts no worker, and trains each stack only when its fits are read."""

    def run(self, stacks: Sequence[Stack], split: Split) -> Generator[list[Fit], None, None]:
        return (fit_stack(stack, split) for stack in stacks)

    def close(self) -> None:
        pass


def untracked(plan: Plan, deadline: float | None = None) -> Conclusion:
    """Its only baseline is the constant."""

    def simpler() -> dict[str, list[Fit]]:
        return {"constant": [constant(plan.split)]}

    kept: Kept = {}
    with closing(InProcess() if plan.settings.workers == 1 else plan.executor()) as executor:
        fits = [fit for wave in waves(plan, executor, deadline=deadline, kept=kept) for fit in wave]
        return conclude(plan, executor, lambda: fits, simpler, deadline, kept)
