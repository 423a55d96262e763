"""Occam from Python. The command line is a thin layer over this."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from pipeline.api import exporting, inputs
from pipeline.api.isolation import isolated
from pipeline.api.study import Observer, Study
from pipeline.config.code import Named, load_all
from pipeline.core.result import Rule
from pipeline.core.settings.check import flatten
from pipeline.core.settings.code import CODE_KEYS
from pipeline.errors import InputError
from pipeline.reports.commands import typed
from pipeline.store import legacy
from pipeline.store.store import Store
from pipeline.tracking.catalog import find, find_record

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Observer", "Study", "export", "load", "sweep"]

legacy.let_pickles_load()


@isolated()
def sweep(
    data: Any = None,
    target: Any = None,
    *,
    val: Any = None,
    test: Any = None,
    settings: Mapping[str, Any] | Sequence[str] = (),
    config_dir: str | Path | None = None,
    config_name: str = "config",
    observer: Observer | None = None,
    started: float | None = None,
    **keywords: Any,
) -> Study:
    """Run, resume or extend a study, and select from it.

    `data` is a DataFrame or a file with the name of its `target` column, an array X with its y, the
    name of a data set, or a target function. `val` and `test` are like `data`, or pairs (X, y).
    `settings` holds `key=value` overrides, or nested or dotted keys; `keywords` come on top of it,
    as in trials=32, model="linear", model=build or space={"width": [16, 32]}. `timeout` counts from
    `started`, in seconds since the epoch.
    """
    from pipeline.config.compose import compose  # `load` is quicker without Hydra
    from pipeline.study.plan import make_plan

    started, observer = started or time.time(), observer or Observer()
    overrides, values = inputs.overrides(settings)
    described, frames = inputs.read(data, target, val, test)
    values = dict([*flatten(values), *flatten(described), *flatten(keywords)])
    composed = compose(overrides, values, config_dir, config_name)
    words = None if frames else typed(overrides, values, config_dir, config_name)
    plan = replace(make_plan(composed, frames), typed=words)
    plan.learner.prepare()  # before the clock of the progress line starts
    observer.planned(plan)

    from pipeline.study import sweep as sweeping  # after the first line of progress

    record = sweeping.sweep(plan, observer.progressed, started)
    sources = {group: getattr(getattr(composed, group), "source", None) for group in CODE_KEYS}
    codes = {group: replace(code, from_environment={}) for group, code in sources.items() if code}
    return Study(record, plan.store, codes)


@isolated()
def load(
    name: str | None = None,
    store: str | Path | Store = "mlruns",
    rule: Rule | None = None,
    *,
    uri: str | None = None,
    model: Named | None = None,
    regularizer: Named | None = None,
    data: Named | None = None,
    objective: Named | None = None,
    loss: Named | None = None,
    metric: Named | None = None,
) -> Study:
    """A stored study, by default the latest, with its answer by `rule`.

    `uri` is the setting tracking.uri. A store never brings code: where a study used the caller's
    own functions, name them again, under the keywords that `sweep` took, to predict or reproduce.
    """
    if rule not in (None, *get_args(Rule)):
        raise InputError(f"rule must be path, min or one_se; got {rule!r}.")
    found = Store.at(store, uri)
    record = find_record(found, name)
    named = {"model": model, "regularizer": regularizer, "data": data, "objective": objective}
    codes = load_all(named | {"loss": loss, "metric": metric})
    return Study(record, found, codes, rule)


@isolated()
def export(
    *studies: str | Study | Sequence[str | Study],
    curves: bool = False,
    store: str | Path | Store = "mlruns",
    uri: str | None = None,
) -> pd.DataFrame:
    """The table that `occam export` writes, of studies, their names or patterns such as `a-*`."""
    given = [one for some in studies for one in ([some] if isinstance(some, str | Study) else some)]
    found = [find(one.store, one.name)[0] for one in given if isinstance(one, Study)]
    if (names := [str(one) for one in given if not isinstance(one, Study)]) or not studies:
        found += exporting.matching(Store.at(store, uri), names)
    if not found:
        raise InputError("The list of studies to export is empty. Name at least one.")
    return exporting.table(found, curves)[0]
