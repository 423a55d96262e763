"""Settings that name the user's own code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pipeline.core.settings.base import Checked
from pipeline.errors import InputError

# The key that names the function, in each group whose kind may be `custom`.
CODE_KEYS = {"model": "build", "regularizer": "penalty", "data": "function"}
CODE_KEYS |= {"loss": "function", "metric": "function"}
ENVIRONMENT = "${oc.env:"  # how an argument reads a variable
# What users type to name that code again, with its group.
CODE_ARGUMENTS = {f"{group}.{key}": group for group, key in CODE_KEYS.items()}
CODE_ARGUMENTS |= {"objective": "model", **{group: group for group in CODE_KEYS}}


def named_code(settings: Mapping[str, Any]) -> dict[str, str | None]:
    """The user's functions in plain settings, under the keys that name them in a command."""
    return {
        code_key(group, given["kind"]): given[CODE_KEYS[group]]
        for group, given in settings.items()
        if group in CODE_KEYS and given["kind"] in ("custom", "function")
    }


def code_key(group: str, kind: str) -> str:
    if kind == "function":
        return "objective"
    return group if group in ("loss", "metric") else f"{group}.{CODE_KEYS[group]}"


@dataclass(frozen=True)
class Code:
    """A function that the user named. Only its digest is stored, so loading runs no code."""

    digest: str
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    pickled: bytes = field(default=b"", compare=False, repr=False)  # for the workers
    place: str = field(default="", compare=False, repr=False)  # its file or module
    # The user's files that it refers to.
    files: tuple[str, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    # The values of the arguments that read ${oc.env:...}. They may be secrets, so none is stored.
    from_environment: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.digest, None, self.pickled, self.place, self.from_environment)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            lambda given: given if isinstance(given, cls) else cls(str(given)),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda c: c.digest),
        )


@dataclass(frozen=True, kw_only=True)
class Custom(Checked):
    """A group of settings whose work the user's own function does."""

    group: ClassVar[str]
    source: Code | None = None
    arguments: dict[str, Any] = field(default_factory=dict, hash=False, repr=False)  # as written

    @property
    def argument_values(self) -> dict[str, Any]:
        return self.arguments | (self.source.from_environment if self.source else {})

    @property
    def key(self) -> str:
        """What users type to name the function."""
        return code_key(self.group, vars(self)["kind"])

    @property
    def named(self) -> str | None:
        """FILE.py:NAME or MODULE:NAME. Only `pipeline.config` imports what a user types here."""
        return getattr(self, CODE_KEYS[self.group])

    def code(self) -> Code:
        if self.source is None or not (self.source.function or self.source.pickled):
            raise InputError(
                "This needs the study's own code, and Occam imports nothing that a store names. "
                f"If you trust it, add {self.key}={self.named} (from Python, hand "
                f"{self.key.partition('.')[0]}=FUNCTION to pipeline.load)."
            )
        return self.source
