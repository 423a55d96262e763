"""What all settings share. `check.py` enforces the annotations.

Workers load the settings, so nothing here imports pydantic until a config is checked.
"""

from typing import Annotated, Any, ClassVar, TypeVar

from annotated_types import Ge, Gt, Lt


class _Discriminator:
    def __get_pydantic_core_schema__(self, union: Any, handler: Any) -> Any:
        from pydantic import Discriminator

        return handler.generate_schema(Annotated[union, Discriminator("kind")])


T = TypeVar("T")
ByKind = Annotated[T, _Discriminator()]  # a union of dataclasses, each with a Literal `kind`
Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Share = Annotated[float, Gt(0), Lt(1)]


class Checked:
    """Base of the settings dataclasses: numbers must be finite, and a number may stand for text."""

    __pydantic_config__: ClassVar[dict[str, object]] = {
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }
