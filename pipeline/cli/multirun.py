"""occam sweep -m: one study for each combination of the values listed outside `space`."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from pipeline import api
from pipeline.cli.progress import Printer
from pipeline.config.compose import compose, compose_values, expand
from pipeline.errors import InputError, OccamError, redact
from pipeline.executors.local import reusing_workers
from pipeline.reports.listing import comparison_text
from pipeline.reports.seeds import over_seeds, seeds_text
from pipeline.reports.tables import compare
from pipeline.store.store import Store
from pipeline.study.plan import make_plan
from pipeline.tracking.catalog import look_up

MOST_STUDIES = 1000
Combination = tuple[dict[str, str], list[str]]  # the values that vary, and all the overrides


@reusing_workers()
def run_all(words: Sequence[str], where: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """The studies' comparison, and its text. One that fails in training is under `failed`."""
    finished, varied, failed = [], [], {}
    studies = _checked(words, where)
    for count, ((_, name), (these, overrides)) in enumerate(studies.items(), 1):
        print(f"[{count}/{len(studies)}] ", end="", file=sys.stderr)
        try:
            study = api.sweep(settings=overrides, **where, observer=Printer())
            finished.append(study.record.result)
            varied.append(these)
        except OccamError as failure:
            failed[name] = str(failure)
            print(f"occam: {name}: {failure}", file=sys.stderr)
    if not finished:
        raise OccamError("None of the studies finished.")
    result, summaries = compare(finished) | {"failed": failed}, over_seeds(finished, varied)
    text = comparison_text(result) + (f"\n\n{seeds_text(summaries)}" if summaries else "")
    return result | {"over_seeds": summaries}, text


def combinations(words: Sequence[str], where: Mapping[str, Any]) -> Iterator[Combination]:
    """Where the studies would share a name, each has its values added to it."""
    every = list(dict.fromkeys(map(tuple, expand(words))))
    if len(every) > MOST_STUDIES:
        raise InputError(
            f"-m would run {len(every):,} studies, over {MOST_STUDIES:,}. List fewer values."
        )
    columns = [column for column in zip(*every, strict=True) if len(set(column)) > 1]
    varied = list(zip(*columns, strict=True)) or [()]
    own_names = all(column[0].startswith("name=") for column in columns)
    for overrides, typed, suffix in zip(every, varied, _suffixes(varied), strict=True):
        these = dict(redact(word).lstrip("+").split("=", 1) for word in typed)
        with _naming(these):
            name = None if own_names else compose_values(overrides, **where)["name"]
        yield these, [*overrides, *([f"name='{name}-{suffix}'"] if name is not None else [])]


def _checked(
    words: Sequence[str], where: Mapping[str, Any]
) -> dict[tuple[Store, str], Combination]:
    """Each study by its store and name, once all have been found fit to run."""
    studies = {}
    for these, overrides in combinations(words, where):
        with _naming(these):
            plan = make_plan(compose(overrides, **where))
            header = look_up(plan.store, plan.name).header
            if header and header.identity != plan.identity:
                raise InputError(
                    f"Study {plan.name} exists with other settings. Give another name."
                )
        # Values that do not affect results, as in trials=8,16, come to one study.
        studies[plan.store, plan.name] = these, overrides
    return studies


@contextmanager
def _naming(these: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except InputError as failure:
        which = " ".join(f"{key}={value}" for key, value in these.items())
        raise InputError(f"{which and f'With {which}: '}{failure} No study was run.") from None


def _suffixes(varied: Sequence[Sequence[str]]) -> list[str]:
    """Each combination's values or, where those would not tell them apart, its position."""

    def short(override: str) -> str:
        return re.sub(r"[^\w.+-]+", "", PurePath(override.partition("=")[2]).name)[:40]

    suffixes = ["-".join(map(short, these)) for these in varied]
    return suffixes if len(set(suffixes)) == len(varied) else [*map(str, range(len(varied)))]
