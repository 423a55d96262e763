"""A whole study without its record, for benchmarks that run one study on each core."""

from pipeline.config.compose import compose
from pipeline.study.conclude import Conclusion
from pipeline.study.plan import make_plan
from pipeline.study.sweep import untracked


def study(overrides: list[str], frames=None) -> Conclusion:
    return untracked(make_plan(compose([*overrides, "workers=1"]), frames, resume=False))
