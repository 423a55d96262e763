"""Charts as coordinates, which templates/figure.html draws as SVG.

Importing matplotlib alone takes several times as long as a whole report does this way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pipeline.model import Array

MOST_DOTS = 500
MARGIN = 0.05
LOG_ABOVE = 3.0  # the ratio of an axis's ends
SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Axis:
    """Spans the finite `values`. With log=None it is logarithmic if they range widely.

    On a logarithmic axis, zero gets a place of its own a little below the least other value.
    """

    def __init__(
        self, label: str, values: ArrayLike, log: bool | None = False, whole: bool = False
    ) -> None:
        given = np.asarray(values, float)
        given = given[np.isfinite(given)]
        positive = given[given > 0]
        if log is None:
            log = len(positive) > 0 and positive.max() > LOG_ABOVE * positive.min()
        self.label, self._whole = label, whole
        self.log = bool(log and len(positive) and given.min() >= 0)
        spread = np.log10(positive) if self.log else given
        low, high = (spread.min(), spread.max()) if len(spread) else (0.0, 1.0)
        self._least = low
        self._zero = low - max(high - low, 1) / 6
        self._has_zero = self.log and len(positive) < len(given)
        low = self._zero if self._has_zero else low
        flat = high - low <= 1e-9 * abs(high)
        margin = (abs(high) / 10 or 1.0) if flat else (high - low) * MARGIN
        self._low, self._high = low - margin, high + margin

    def share(self, values: ArrayLike) -> Array:
        """How far along the axis the values lie: from 0 to 1 where they are on it."""
        at = np.asarray(values, float)
        if self.log:
            at = np.where(at > 0, np.log10(np.where(at > 0, at, 1)), self._zero)
        return np.nan_to_num((at - self._low) / (self._high - self._low), nan=99).clip(-99, 99)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, each as its share of the axis and its text."""
        values = self._log_ticks() if self.log else self._steps(self._low, self._high)
        return [(float(self.share(value)), _tick_text(value)) for value in values]

    def _steps(self, low: float, high: float) -> list[float]:
        unit = 10 ** math.floor(math.log10((high - low) / 6))
        step = next(m * unit for m in (1, 2, 5, 10, 20) if m * unit * 6 >= high - low)
        step = max(step, 1) if self._whole else step
        return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]

    def _log_ticks(self) -> list[float]:
        low, high = self._least - 1e-9 if self._has_zero else self._low, self._high
        stride = math.ceil((high - low) / 7)
        powers = [p for p in range(math.floor(low), math.ceil(high)) if p % stride == 0]
        multiples = (1, 2, 5) if high - low < 2.5 else (1,)
        values = [
            m * 10.0**p for p in powers for m in multiples if low <= p + math.log10(m) <= high
        ]
        if len(values) < 3 and high - low < 1:
            values = self._steps(10**low, 10**high)
        return [0.0] * self._has_zero + values


def _tick_text(value: float) -> str:
    digits, power = f"{value:.11e}".split("e")
    if -3 <= int(power) < 6 or float(digits) != round(float(digits), 2):
        return format(value, ",.12g" if abs(value) >= 1e4 else ".12g").replace("-", "−")
    factor = "" if float(digits) == 1 else f"{float(digits):g}×".replace("-", "−")
    return f"{factor}10{str(int(power)).translate(SUPERSCRIPT)}"


@dataclass(frozen=True)
class Mark:
    shape: Literal["line", "area", "dots"]
    look: str  # classes in templates/report.css
    label: str  # for the legend, if any
    points: list[tuple[float, float]]
    tips: Sequence[str] = ()


@dataclass
class Chart:
    width, height = 420, 240  # of the plotting area
    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)
    beyond: int = 0  # dots that lie outside the axes

    def line(self, x: ArrayLike, y: ArrayLike, look: str, label: str = "") -> None:
        self.marks.append(Mark("line", look, label, self._points(x, y)))

    def rule(self, x: float, look: str, label: str = "") -> None:
        """An upright line across the chart."""
        at = round(float(self.x.share(x)) * self.width, 1)
        self.marks.append(Mark("line", look, label, [(at, 0), (at, self.height)]))

    def diagonal(self, look: str, label: str) -> None:
        """The line y = x, where both axes span the same values."""
        self.marks.append(Mark("line", look, label, [(0, self.height), (self.width, 0)]))

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, look: str, label: str) -> None:
        outline = self._points(x, low) + self._points(x, high)[::-1]
        self.marks.append(Mark("area", look, label, outline))

    def dots(
        self, x: ArrayLike, y: ArrayLike, look: str, label: str = "", tips: Sequence[str] = ()
    ) -> None:
        """A `tip` shows when the pointer is on its dot."""
        points = self._points(x, y)
        kept = [i for i, point in enumerate(points) if self._shows(*point)]
        self.beyond += len(points) - len(kept)
        if kept:
            tips = [tips[i] for i in kept] if tips else ()
            self.marks.append(Mark("dots", look, label, [points[i] for i in kept], tips))

    def _shows(self, x: float, y: float) -> bool:
        return 0 <= x <= self.width and 0 <= y <= self.height

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        across, down = self.x.share(x) * self.width, (1 - self.y.share(y)) * self.height
        return list(zip(across.round(1).tolist(), down.round(1).tolist(), strict=True))


@dataclass(frozen=True)
class Cell:
    text: str = ""
    strength: float = 0.0  # of its colour, from 0 to 1
    look: str = ""
    tip: str = ""


@dataclass(frozen=True)
class Grid:
    """A table of shaded cells."""

    down: str
    across: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]


@dataclass(frozen=True)
class Figure:
    """A chart, a grid or bars, with the words that explain it."""

    name: str
    title: str
    caption: str
    chart: Chart | None = None
    grid: Grid | None = None
    bars: Sequence[tuple[str, float, str]] = ()  # each a name, a length and its text
    verbatim: bool = False  # for users' names, which may look like E_in and mean something else
