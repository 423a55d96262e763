"""Settings of the `data` and `validation` groups."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from pipeline.core.settings.base import Checked, Count, NonNegative, Share
from pipeline.core.settings.code import Custom
from pipeline.errors import InputError

MAX_ROWS = 10_000_000

Size = Annotated[int, Ge(2), Le(MAX_ROWS)]
Names = tuple[str, ...] | str  # one column or several, each by name or position


def listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


@dataclass(frozen=True, kw_only=True)
class Seeded(Checked):
    # Draws synthetic rows, or picks the test rows. Fingerprints hash the repr, so it stays out.
    seed: Annotated[int, Ge(0)] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class LegendreData(Seeded):
    """A random polynomial of order Q_f on [−1, 1], plus normal noise."""

    kind: Literal["legendre"] = "legendre"
    n: Size = 100
    order: Annotated[int, Ge(0), Le(250)] = 10
    noise_variance: NonNegative = 0.1


@dataclass(frozen=True, kw_only=True)
class SineData(Seeded):
    """sin(πx) on [−1, 1], plus normal noise."""

    kind: Literal["sine"] = "sine"
    n: Size = 100
    noise_variance: NonNegative = 0.1


@dataclass(frozen=True, kw_only=True)
class XorData(Seeded):
    """XOR of the four 0/1 corners, each drawn equally often, plus normal noise."""

    kind: Literal["xor"] = "xor"
    n: Size = 100
    noise_variance: NonNegative = 0.01


@dataclass(frozen=True, kw_only=True)
class CustomData(Custom, Seeded):
    """A custom f on [−1, 1]^inputs, plus normal noise."""

    group: ClassVar[str] = "data"
    kind: Literal["custom"] = "custom"
    function: str | None = None
    inputs: Annotated[Count, Le(1000)] = 1
    n: Size = 100
    noise_variance: NonNegative = 0.1


@dataclass(frozen=True, kw_only=True)
class BundledData(Seeded):
    """A real set that ships with scikit-learn."""

    kind: Literal["bundled"] = "bundled"
    name: Literal["diabetes", "breast_cancer", "wine", "iris", "digits"] = "diabetes"
    weight: Literal["balanced"] | None = None
    positive: str | None = None
    test_share: Share = 0.2


@dataclass(frozen=True, kw_only=True)
class TableData(Seeded):
    """The user's table. A reading choice left at None is inferred."""

    kind: Literal["table"] = "table"
    path: str | None = None  # None when the Python API hands in frames
    target: str | None = None
    weight: str | None = None  # a column, or "balanced"
    positive: str | None = None  # one of two classes
    test_path: str | None = None
    val_path: str | None = None
    test_share: Share = 0.2
    task: Literal["auto", "regression", "binary", "multiclass"] = "auto"
    numeric: Names = ()
    categorical: Names = ()
    date: Names = ()
    drop: Names = ()
    words: Annotated[int, Ge(0), Le(2000)] | Literal["auto"] = 0  # of each text column
    missing: Names = ()
    header: bool | None = None
    skip_rows: Annotated[int, Ge(0)] | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True, kw_only=True)
class NoData(Checked):
    """For an objective that brings its own."""

    kind: Literal["none"] = "none"


SyntheticData = LegendreData | SineData | XorData | CustomData
DataSettings = SyntheticData | BundledData | TableData | NoData


@dataclass(frozen=True, kw_only=True)
class Validation(Checked):
    """How the rows outside the test set are cut into D_t and D_v."""

    kind: Literal["auto", "kfold", "holdout", "loo"] = "auto"
    folds: Annotated[int, Ge(2), Le(256)] = 5
    repeats: Annotated[Count, Le(100)] = 1
    share: Share = 0.2
    stratify: bool = True
    group: str | None = None
    time: str | None = None  # a column, or "auto" for the date that the rows are sorted by, if any

    def __post_init__(self) -> None:
        timed = self.time not in (None, "auto")
        if self.group is not None and timed:
            raise InputError("validation.group and validation.time cannot both be set. Drop one.")
        if self.kind == "loo" and (self.group is not None or timed):
            raise InputError(
                "validation=loo holds out single rows, so it cannot respect validation.group or "
                "validation.time. Use validation=kfold."
            )
        if self.repeats > 1 and (self.kind == "loo" or timed):
            raise InputError(
                "Leave-one-out and time-ordered folds are the same in every repeat. "
                "Set validation.repeats=1."
            )

    @property
    def allows_time(self) -> bool:
        """Whether the other settings leave room for a split by time."""
        return self.group is None and self.kind != "loo" and self.repeats == 1
