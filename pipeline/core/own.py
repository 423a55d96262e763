"""Calling the user's own functions, and saying where they failed."""

import inspect
import pickle
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pipeline.errors import InputError, OccamError
from pipeline.settings.own import CODE_KEYS, Code, Own

T = TypeVar("T")
# How many arguments Occam gives by position: (inputs, outputs), (w) and (x).
POSITIONAL = {"model": 2, "regularizer": 1, "data": 1}

_unpickled = lru_cache(maxsize=8)(pickle.loads)


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """Turn a failure into an InputError that points at the user's own line."""
    try:
        with redirect_stdout(sys.stderr):  # stdout is for results
            yield
    except (OccamError, MemoryError):
        raise
    except (Exception, SystemExit) as failure:
        libraries = (str(Path(__file__).parents[1]), str(Path(inspect.__file__).parent), "<frozen")
        frames = [
            frame
            for frame in traceback.extract_tb(failure.__traceback__)
            if not frame.filename.startswith(libraries) and "-packages" not in frame.filename
        ]
        where = "".join(traceback.format_list(frames[-3:]))
        cause = "".join(traceback.format_exception_only(failure))
        raise InputError(f"{what}:\n{where}{cause}".rstrip()) from failure


def function(own: Own) -> Callable[..., Any]:
    code = own.code()
    with blamed(f"{own.key}={own.named} cannot be loaded in a worker"):
        return code.function or _unpickled(code.pickled)


def keywords(own: Own, offered: Iterable[str] = ()) -> dict[str, bool]:
    """The keys that the function takes by name, and if it needs each. `**` takes all `offered`."""
    with blamed(f"{own.key}={own.named} has no readable signature"):
        every = list(inspect.signature(function(own)).parameters.values())
    first = [p for p in every if p.kind <= p.POSITIONAL_OR_KEYWORD][: POSITIONAL[own.group]]
    if len(first) < POSITIONAL[own.group] and all(p.kind != p.VAR_POSITIONAL for p in every):
        form = {"model": "inputs, outputs, ...", "regularizer": "w, ...", "data": "x"}[own.group]
        raise InputError(f"{own.key}={own.named} must take the arguments ({form}).")
    rest = every[len(first) :]
    keys = dict.fromkeys(offered if any(p.kind == p.VAR_KEYWORD for p in rest) else (), False)
    named = [p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return keys | {p.name: p.default is p.empty for p in named}


def named_again(holder: T, codes: Mapping[str, Code]) -> T:
    """Stored settings or a stored recipe, with the code that the user has named once more."""
    changed: dict[str, Any] = {}
    for group, code in codes.items():
        own = getattr(holder, group, code)  # a recipe has no data
        if isinstance(own, Own):
            if own.source != code:
                raise InputError(
                    f"{own.key} is not the code that the study ran with, which was {own.named}: "
                    f"its digest was {own.source and own.source.digest}, and is now {code.digest}. "
                    "Restore that code, or run a new sweep."
                )
            changed[group] = replace(own, source=code)
        elif own is not code:
            raise InputError(
                f"The study's {group} is Occam's own. Drop {group}.{CODE_KEYS[group]}."
            )
    return replace(holder, **changed)  # type: ignore[type-var]
