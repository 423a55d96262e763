"""occam sweep -m: one study for each combination of the values listed outside `space`."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from pipeline import api
from pipeline.cli.progress import Printer
from pipeline.config.compose import compose, expand
from pipeline.errors import InputError, OccamError, redact
from pipeline.study.browse import compare
from pipeline.study.plan import make_plan
from pipeline.tracking.read import records

MOST_STUDIES = 1000


def run_all(words: Sequence[str], where: Mapping[str, Any]) -> dict[str, Any]:
    """The studies' comparison. One that fails in training is listed under `failed`."""
    finished, failed = [], {}
    studies = _checked(words, where)
    for count, (name, overrides) in enumerate(studies, 1):
        print(f"[{count}/{len(studies)}] ", end="", file=sys.stderr)
        try:
            finished.append(api.sweep(settings=overrides, **where, observer=Printer()).record)
        except OccamError as failure:
            failed[name] = str(failure)
            print(f"occam: {name}: {failure}", file=sys.stderr)
    if not finished:
        raise OccamError("None of the studies finished.")
    return compare(finished) | {"failed": failed}


def _checked(words: Sequence[str], where: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """Each study's name and overrides, once all have been found fit to run."""
    combinations = list(dict.fromkeys(map(tuple, expand(words))))
    if len(combinations) > MOST_STUDIES:
        raise InputError(
            f"-m would run {len(combinations):,} studies, over {MOST_STUDIES:,}. List fewer values."
        )
    columns = [column for column in zip(*combinations, strict=True) if len(set(column)) > 1]
    varied = list(zip(*columns, strict=True)) or [()]
    own_names = all(column[0].startswith("name=") for column in columns)
    studies, taken = {}, {}
    for combination, these, suffix in zip(combinations, varied, _suffixes(varied), strict=True):
        overrides = list(combination)
        try:
            settings = compose(overrides, **where)
            if settings.name and not own_names:
                settings = replace(settings, name=f"{settings.name}-{suffix}")
                overrides.append(f"name='{settings.name}'")
            plan = make_plan(settings)
            if (store := plan.store) not in taken:
                taken[store] = (
                    {r.name: r.identity for r in records(store)} if store.exists() else {}
                )
            if taken[store].get(plan.name, plan.identity) != plan.identity:
                raise InputError(
                    f"Study {plan.name} exists with other settings. Give another name."
                )
        except InputError as failure:
            which = f"With {redact(' '.join(these))}: " if these else ""
            raise InputError(f"{which}{failure} No study was run.") from None
        # Values that do not affect results, as in trials=8,16, come to one study.
        studies[store, plan.name] = overrides
    return [(name, overrides) for (_, name), overrides in studies.items()]


def _suffixes(varied: Sequence[Sequence[str]]) -> list[str]:
    """Each combination's values or, where those would not tell them apart, its position."""

    def short(override: str) -> str:
        return re.sub(r"[^\w.+-]+", "", PurePath(override.partition("=")[2]).name)[:40]

    suffixes = ["-".join(map(short, these)) for these in varied]
    return suffixes if len(set(suffixes)) == len(varied) else [*map(str, range(len(varied)))]
