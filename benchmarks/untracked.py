"""A whole study without its record, for benchmarks of its statistics."""

from contextlib import closing

from pipeline.config.compose import compose
from pipeline.models.constant import constant
from pipeline.models.stacks import fit_stack
from pipeline.study.conclude import Conclusion, conclude
from pipeline.study.plan import make_plan
from pipeline.study.waves import waves


class InProcess:
    """An executor for benchmarks that run one study on each core."""

    def run(self, stacks, split):
        return (fit_stack(stack, split) for stack in stacks)

    def close(self):
        pass


def study(overrides: list[str], frames=None) -> Conclusion:
    plan = make_plan(compose(overrides), frames, resume=False)
    with closing(InProcess()) as executor:
        kept = {}
        fits = [fit for wave in waves(plan, executor, kept=kept) for fit in wave]
        simpler = {"constant": [constant(plan.split)]}
        return conclude(plan, executor, lambda: fits, lambda: simpler, kept=kept)
