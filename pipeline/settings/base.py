"""What all settings share. `pipeline.settings.check` enforces the annotations."""

from typing import Annotated, ClassVar

from annotated_types import Ge, Gt, Lt

Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Share = Annotated[float, Gt(0), Lt(1)]


class Checked:
    """Base of the settings dataclasses: unknown keys are refused, and 7 may name a column."""

    __pydantic_config__: ClassVar[dict[str, object]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }
