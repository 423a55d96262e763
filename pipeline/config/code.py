"""Importing the code that the user names. The layers that read stores cannot reach this module."""

import hashlib
import importlib
import inspect
import marshal
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from io import BytesIO
from operator import attrgetter
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from pipeline.config.digest import Digest
from pipeline.core.custom import blamed, with_source
from pipeline.core.settings.code import CODE_ARGUMENTS, CODE_KEYS, Code, Custom
from pipeline.core.used import is_users
from pipeline.errors import InputError, suggestion

if TYPE_CHECKING:
    from pipeline.study.settings import Settings

Named = str | Callable[..., Any]  # FILE.py:NAME, MODULE:NAME or the function itself


def name_of(function: Named) -> str:
    if isinstance(function, str):
        return function
    holder = function if hasattr(function, "__qualname__") else type(function)
    return f"{holder.__module__}:{holder.__qualname__}"


def with_code(settings: "Settings", functions: Mapping[str, Named]) -> "Settings":
    """The settings with each custom group's code: from `functions`, or else imported by name."""
    loaded: dict[str, Any] = {}
    for group in CODE_KEYS:
        if isinstance(custom := getattr(settings, group), Custom):
            if not custom.named:
                kind = getattr(settings, group).kind
                raise InputError(
                    f"{group}={kind} needs your code. Add {custom.key}=FILE.py:FUNCTION."
                )
            source = load(custom.key, functions.get(group, custom.named))
            loaded[group] = with_source(custom, source)
            _check_arguments(loaded[group])
    return replace(settings, **loaded)


def _check_arguments(custom: Custom) -> None:
    for name in custom.arguments:
        said = f"{custom.key}={custom.named}"
        with blamed(f"{said} has no readable signature"):
            taken = inspect.signature(custom.code().function).parameters  # type: ignore[arg-type]
        if name not in taken and all(p.kind != p.VAR_KEYWORD for p in taken.values()):
            raise InputError(f"{said} takes no argument {name}. {suggestion(name, taken)}")


def load_all(named: Mapping[str, Named | None]) -> dict[str, Code]:
    """The code of each group, from functions under any names in CODE_ARGUMENTS."""
    return {
        CODE_ARGUMENTS[key]: load(key, given) for key, given in named.items() if given is not None
    }


def load(key: str, named: Named) -> Code:
    label = f"{key}={name_of(named)}"
    function = _find(named, label) if isinstance(named, str) else named
    if not callable(function) or hasattr(function, "_parameters"):
        raise InputError(
            f"{label} must be a function or a class; got a {type(function).__name__} object."
        )
    with blamed(f"{label} cannot be sent to the workers"):
        digest = Digest(function)
        place = named.rpartition(":")[0] if isinstance(named, str) else ""
        place = str(Path(place).expanduser().resolve()) if place.endswith(".py") else place
        modules = (sys.modules.get(name) for name in digest.modules - {"__main__"})
        files = (getattr(module, "__file__", None) or "" for module in modules)
        pickled = _by_value(function, digest.modules)
        return Code(digest.text, function, pickled, place, files=tuple(filter(is_users, files)))


def _find(named: str, label: str) -> Any:
    place, _, name = named.rpartition(":")
    if not (place and name):
        raise InputError(f"Cannot read {label}. Write FILE.py:FUNCTION or MODULE:FUNCTION.")
    file = Path(place).expanduser().resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{label}: there is no file {file}.")
    # As under `python FILE` or `python -m`, but last, so that it hides no installed package.
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    with blamed(f"{label} cannot be imported"):
        module = _import_file(file) if file else importlib.import_module(place)
    try:
        return attrgetter(name)(module)
    except AttributeError:
        known = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{label}: {place} has no {name}. {suggestion(name, known)}") from None


def _import_file(file: Path) -> ModuleType:
    """The file as it is now, under a name that no other module has."""
    module = ModuleType(f"occam_own_{hashlib.sha256(bytes(file)).hexdigest()[:8]}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _by_value(function: Any, modules: set[str]) -> bytes:
    """Pickle the code itself, so that workers run what was digested and need no files."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):  # cloudpickle would drop its file's name
                return marshal.loads, (marshal.dumps(value),)
            if isinstance(value, type(cache(len))) and value.__module__ in modules:
                return cache, (value.__wrapped__,)  # or it would be pickled by name
            return super().reducer_override(value)

    names = modules - cloudpickle.list_registry_pickle_by_value() - {"__main__"}
    loaded = [sys.modules[name] for name in names if name in sys.modules]
    by_value = [module for module in loaded if "-packages" not in str(vars(module).get("__file__"))]
    try:
        for module in by_value:
            cloudpickle.register_pickle_by_value(module)
        Pickler(pickled := BytesIO()).dump(function)
        return pickled.getvalue()
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
