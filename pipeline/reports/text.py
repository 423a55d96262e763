"""How numbers, settings and tables are written."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.core.result import Goal
from pipeline.core.settings.loss import CustomMetric
from pipeline.selection.answer import OfClass

FIRST = ("lam", "C", "order", "depth", "width")
SYMBOLS = {"lam": "λ", "beta": "β"}
METRICS = {"rmse": "RMSE", "mae": "MAE", "rmsle": "RMSLE", "r2": "R²", "auc": "AUC", "f1": "F1"}
METRICS |= {"error_rate": "error rate", "balanced_error": "balanced error"}
OF_ONE_CLASS = ("f1", "precision", "recall", "average_precision", "jaccard")


def number(value: Any) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if 1e7 <= abs(value) < 1e15:
        return short(value, 4)
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e7 else f"{value:.4g}"


def short(value: float, digits: int = 3) -> str:
    """As 2.67bn, for where a number has little room."""
    value = float(f"{value:.{digits}g}")
    units = (1e12, "tn"), (1e9, "bn"), (1e6, "M"), (1e3, "k")
    size, unit = next((u for u in units if u[0] <= abs(value) < 1e15), (1, ""))
    return f"{value / size:.{digits}g}{unit}"


def plus_minus(value: Any, spread: float | None) -> str:
    return number(value) + ("" if spread is None else f" ± {number(float(f'{spread:.2g}'))}")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def symbol(key: str) -> str:
    return SYMBOLS.get(key, key)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[Any]], indent: str = "") -> str:
    """Left-aligned columns."""
    cells = [[number(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)) for row in cells)
    return "\n".join(indent + line.rstrip() for line in lines)


def ordered(params: Mapping[str, Any], brief: bool = False) -> list[tuple[str, Any]]:
    """The penalty and the size come first and, in brief, alone; or else the first few keys."""
    keys, others = [key for key in FIRST if key in params], [k for k in params if k not in FIRST]
    keys = (keys or others[:3]) if brief else keys + others
    return [(key, params[key]) for key in keys]


def settings_line(params: Mapping[str, Any], brief: bool = False) -> str:
    pairs = ordered(params, brief)
    return ", ".join(f"{symbol(k)} {rounded(v) if k == 'lam' else number(v)}" for k, v in pairs)


def span(ends: Sequence[float]) -> str:
    return f"{number(ends[0])} to {number(ends[1])}"


def rounded(lam: Any) -> str:
    """A λ that someone chose stays as it is. One that a sampler drew is given to two digits."""
    drawn = isinstance(lam, float) and float(f"{lam:.3g}") != lam
    return number(float(f"{lam:.2g}") if drawn else lam)


def criterion(kind: str) -> str:
    """A metric's name in a sentence."""
    return (METRICS | {"custom": "metric"}).get(kind, kind)


def of_class(kind: str, positive: str | None) -> str:
    """A metric's name, with the class that it is of, if it is of one."""
    return criterion(kind) + (f" of {positive}" if positive and kind in OF_ONE_CLASS else "")


def spread(ends: Sequence[float] | None) -> str:
    """The words for a 95% interval, which may be missing or a single value."""
    if ends is None:
        return "the test rows give no interval"
    return "exact" if ends[0] == ends[1] else f"95%: {span(ends)}"


def class_rows(classes: Sequence[OfClass], most: int) -> list[list[str]]:
    """A table of the classes or, of many, of those with the lowest recall."""
    hardest = sorted(classes, key=lambda c: 2 if c.recall is None else c.recall)[:most]
    title = "class" if len(classes) <= most else f"hardest {most} of {len(classes)} classes"
    shown = classes if len(classes) <= most else hardest
    rows = [[c.label, *map(percent, (c.share, c.precision, c.recall))] for c in shown]
    return [[title, "share", "precision", "recall"], *rows]


def figure_name(goal: Goal, key: str) -> str:
    """What every view calls one of `goal.figures`: its key, as in auc_val, with few exceptions."""
    if key in goal.objectives and len(goal.directions) > 1:
        return f"{key} ({goal.directions[goal.objectives.index(key)][:3]})"
    if key.startswith("custom_") and isinstance(goal.metric, CustomMetric):
        return key.replace("custom", str(goal.metric.named).rpartition(":")[2], 1)
    return key


def figure_names(goal: Goal, metrics: Mapping[str, float]) -> dict[str, str]:
    """Of those figures that are among `metrics`. A user's objective may give E_val alone."""
    return {key: figure_name(goal, key) for key in goal.figures if key in metrics}
