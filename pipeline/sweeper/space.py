"""An app's overrides as Optuna's distributions, and its sampler."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Transformer
from hydra.utils import get_object, instantiate
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler

from pipeline.errors import InputError

Swept = dict[str, BaseDistribution]


def read_overrides(words: Sequence[str]) -> tuple[Swept, dict[str, str]]:
    """The keys that are swept, and the overrides that every job gets. Of two, the later counts."""
    parsed = {o.get_key_element(): o for o in OverridesParser.create().parse_overrides([*words])}
    swept = {key: _distribution(o) for key, o in parsed.items() if o.is_sweep_override()}
    return swept, {key: str(o.input_line) for key, o in parsed.items() if key not in swept}


def _distribution(override: Override) -> BaseDistribution:
    given: Any = override.value()
    if override.is_interval_sweep():
        whole = isinstance(given.start, int) and isinstance(given.end, int)
        kind: Any = IntDistribution if whole else FloatDistribution
        return kind(given.start, given.end, log="log" in given.tags)
    if not (values := list[Any](override.sweep_iterator(Transformer.encode))):
        raise InputError(f"{override.input_line} has no values. A range leaves out its end.")
    if override.is_range_sweep() and not (given.shuffle or getattr(given, "transformers", None)):
        kind = IntDistribution if isinstance(values[0], int) else FloatDistribution
        return kind(min(values), max(values), step=abs(given.step))
    return CategoricalDistribution(values)


def listed(distribution: Any) -> list[Any]:
    """The values that a grid takes."""
    if isinstance(distribution, CategoricalDistribution):
        return [*distribution.choices]
    if not (step := distribution.step):
        raise InputError("The grid sampler needs choices or ranges, and not intervals.")
    count = round((distribution.high - distribution.low) / step) + 1
    return [round(distribution.low + place * step, 12) for place in range(count)]


def is_grid(sampler: Mapping[str, Any]) -> bool:
    return str(sampler["_target_"]).endswith("GridSampler")


def make_sampler(config: Mapping[str, Any], swept: Swept) -> BaseSampler:
    """It always has a seed, since resuming asks it for the same trials again."""
    options = {k: v for k, v in config.items() if v is not None and not k.startswith("_")}
    options = {
        k: instantiate(v) if isinstance(v, dict) and "_target_" in v else v
        for k, v in options.items()
    }
    if "reference_points" in options:
        options["reference_points"] = np.array(options["reference_points"], float)
    grid = [{key: listed(values) for key, values in swept.items()}] if is_grid(config) else []
    return get_object(config["_target_"])(*grid, **{"seed": 0} | options)
