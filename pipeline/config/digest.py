"""A digest of a function, and of the user's code and values that it refers to.

Comments, layout and unrelated functions in the same file do not count. Installed libraries count by
name alone, except for the one that the function itself is in.
"""

import ast
import dis
import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any


class Digest:
    def __init__(self, function: Any) -> None:
        self.modules: set[str] = set()  # the user's modules that the function refers to
        inner = function.func if isinstance(function, partial) else function
        self._package = str(getattr(inner, "__module__", "")).partition(".")[0]
        self._seen: dict[int, Any] = {}  # holds on to the values, so that no id is used again
        folders = [sysconfig.get_path("stdlib"), site.getusersitepackages()]
        self._libraries = (*folders, *site.getsitepackages())
        self.text = hashlib.sha256(repr(self._describe(function)).encode()).hexdigest()[:12]

    def _is_custom(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        if package in sys.stdlib_module_names or package in ("pipeline", "torch", "numpy"):
            return False
        if package not in (self._package, "__main__"):
            spec = sys.modules[package].__spec__ if package in sys.modules else find_spec(package)
            place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ""), ""))
            if not place or place.startswith(self._libraries) or "-packages" in place:
                return False
        self.modules.add(str(module))
        return True

    def _describe(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """Nested lists of text. Of a module, only the attributes among `names` count."""
        if isinstance(value, None | int | float | complex | str | bytes):
            return repr(value)
        if isinstance(value, tuple):
            return [self._describe(part) for part in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(part)) for part in value)
        if isinstance(value, ModuleType):
            if not self._is_custom(value.__name__):
                return value.__name__
            used = [name for name in names if name in vars(value)]
            rest = tuple(name for name in names if name not in used)
            return [self._describe(vars(value)[name], rest) for name in used]
        if isinstance(value, FunctionType | type) and not self._is_custom(value.__module__):
            inner = getattr(value, "__wrapped__", None)
            return [
                str(value.__module__).partition(".")[0],
                value.__qualname__,
                self._describe(inner),
            ]
        if id(value) in self._seen:
            return list(self._seen).index(id(value))
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            return self._function(value)
        return self._describe(_parts(value))

    def _function(self, function: FunctionType) -> list[Any]:
        codes = list(_nested(function.__code__))
        names = tuple(sorted({name for code in codes for name in code.co_names}))
        used = []
        for step in (step for code in codes for step in dis.get_instructions(code)):
            with suppress(KeyError, ImportError, ValueError):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    used.append(function.__globals__[step.argval])
                elif step.opname == "IMPORT_NAME" and self._is_custom(step.argval):
                    used.append(package := importlib.import_module(step.argval))
                    for name in names if hasattr(package, "__path__") else ():
                        if find_spec(f"{step.argval}.{name}"):  # as in `from package import name`
                            importlib.import_module(f"{step.argval}.{name}")
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                used.append(cell.cell_contents)
        used += [function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")]
        return [_source(function.__code__), *(self._describe(value, names) for value in used)]


def _parts(value: Any) -> tuple[Any, ...]:
    """What an object is made of."""
    if isinstance(value, type):
        members = vars(value).items()
        kept = [(k, v) for k, v in members if not k.startswith("__") or inspect.isroutine(v)]
        return *value.__bases__, *kept
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, Mapping):
        return tuple(value.items())
    if isinstance(value, list):
        return tuple(value)
    with suppress(Exception):  # some objects, such as locks, cannot be pickled
        if hasattr(value, "__array__"):
            array = (value.detach().cpu() if hasattr(value, "detach") else value).__array__()
            names = map(str, getattr(value, "columns", ()))
            if array.dtype.hasobject:
                return *array.tolist(), *names
            return array.shape, hashlib.sha256(array.tobytes()).digest(), *names
        recipe = value.__reduce_ex__(4)
        if isinstance(recipe, str):  # pickled by name, as numpy's and cached functions are
            return recipe, getattr(value, "__wrapped__", None)
        return *recipe[:3], *(tuple(items or ()) for items in recipe[3:5])
    return (type(value), getattr(value, "__name__", None))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(code: CodeType) -> Any:
    """The source, which is the same in every Python; or else the bytecode."""
    with suppress(OSError, SyntaxError, ValueError):
        file, current = Path(code.co_filename), True
        if file.is_file():  # it may have been edited since it was imported
            current = code in _nested(compile(file.read_bytes(), file, "exec", dont_inherit=True))
        if current and code.co_name != "<lambda>":  # a lambda shares its line with other things
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    return [
        (inner.co_code, inner.co_names, inner.co_varnames, [*map(_constant, inner.co_consts)])
        for inner in _nested(code)
    ]


def _constant(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return None if isinstance(value, CodeType) else value
