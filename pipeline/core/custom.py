"""Calling the user's own functions, and saying where they failed."""

import importlib
import inspect
import pickle
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any

from pipeline.core.settings.code import CODE_KEYS, ENVIRONMENT, Code, Custom
from pipeline.core.settings.space import Space
from pipeline.errors import InputError, OccamError

# The arguments that Occam gives by position.
POSITIONAL = {"model.build": ("inputs", "outputs"), "regularizer.penalty": ("w",)}
TRAINING_KEYS = ("lam", "iterations", "lr")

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


def function(custom: Custom) -> Callable[..., Any]:
    code = custom.code()
    with blamed(f"{custom.key}={custom.named} cannot be loaded in a worker"):
        found = code.function or _unpickled(code.pickled)
    return partial(found, **custom.argument_values) if custom.arguments else found


def start_afresh(custom: Custom) -> None:
    """In a worker: forget what earlier trials did to the function's globals."""
    if not (code := custom.code()).function:
        _unpickled.cache_clear()
        with blamed(f"{custom.key}={custom.named} cannot be loaded in a worker"):
            _set_up(code.place, b"torch" in code.pickled)
    function(custom)


@cache
def _set_up(place: str, uses_torch: bool) -> None:
    """A pickle lacks what its file does to libraries, such as setting torch's default type."""
    from multiprocessing import reduction

    reduction.ForkingPickler.reducer_override = _by_value  # type: ignore[method-assign]
    if uses_torch:
        importlib.import_module("torch")  # so that it is seeded in the first trial too
    if place.endswith(".py"):
        if Path(place).is_file():  # on another machine it may not be
            runpy.run_path(place)
    elif place and find_spec(place.partition(".")[0]):
        importlib.import_module(place)


def _by_value(_: Any, value: Any) -> Any:
    """For multiprocessing, whose children cannot import the user's code by its name here."""
    if not isinstance(value, FunctionType | type):
        return NotImplemented
    name = value.__qualname__.partition(".")[0]
    found = getattr(sys.modules.get(value.__module__), name, None)
    if found is None or (name == value.__qualname__ and found is not value):
        import cloudpickle

        return pickle.loads, (cloudpickle.dumps(value),)
    return NotImplemented


def keywords(custom: Custom, offered: Iterable[str] = ()) -> dict[str, bool]:
    """The function's keyword arguments, and whether each is required. `**` takes all `offered`."""
    with blamed(f"{custom.key}={custom.named} has no readable signature"):
        every = list(inspect.signature(function(custom)).parameters.values())
    given = POSITIONAL.get(custom.key, ())
    first = [p for p in every if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(given)]
    if len(first) < len(given) and all(p.kind != p.VAR_POSITIONAL for p in every):
        form = ", ".join(given)
        raise InputError(f"{custom.key}={custom.named} must take the arguments ({form}, ...).")
    rest = every[len(first) :]
    keys = dict.fromkeys(offered if any(p.kind == p.VAR_KEYWORD for p in rest) else (), False)
    named = [p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return keys | {p.name: p.default is p.empty for p in named}


def space_keys(custom: Custom, space: Space) -> list[str]:
    """The keys of `space` that a custom model or regularizer takes."""
    taken = keywords(custom, [key for key in space if key not in TRAINING_KEYS])
    for key, needed in taken.items():
        if needed and key not in (*space, *TRAINING_KEYS):
            spare = [f"space.{other}" for other in space if other not in (*taken, *TRAINING_KEYS)]
            instead = f" It does not take {', '.join(spare)}." if spare else ""
            needs = f"{custom.key}={custom.named} needs {key}"
            raise InputError(f"{needs}. Add space.{key}=VALUES.{instead}")
    return sorted(key for key in taken if key in space or key in TRAINING_KEYS)


def with_source[C: Custom](custom: C, code: Code) -> C:
    """The group with its code, and with the values that its arguments read from the environment."""
    reading: Any = {k: value for k, value in custom.arguments.items() if ENVIRONMENT in str(value)}
    if reading:
        from omegaconf import OmegaConf

        with blamed(f"{custom.key}={custom.named} needs its environment variables"):
            reading = OmegaConf.to_object(OmegaConf.create(reading))
    return replace(custom, source=replace(code, from_environment=reading))


def named_again(stored: Any, group: str, code: Code) -> Any:
    """A stored group of settings, with the code that the user has named once more."""
    if not isinstance(stored, Custom):
        raise InputError(f"The study's {group} is built in. Drop {group}.{CODE_KEYS[group]}.")
    if stored.source != code:
        raise InputError(
            f"{stored.key} is not the code that the study ran with, which was {stored.named}: its "
            f"digest was {stored.source and stored.source.digest}, and is now {code.digest}. "
            "Restore that code, or run a new sweep."
        )
    return with_source(stored, code)
