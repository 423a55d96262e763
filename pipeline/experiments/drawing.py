"""What the experiments' figures have in common."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter
from numpy.polynomial.legendre import legval

from pipeline.experiments.monte_carlo import Estimate
from pipeline.model import Array
from pipeline.reports import style

X = np.linspace(-1, 1, 401)
E_IN, E_OUT = (style.ERRORS[key]["label"] for key in ("E_in", "E_out"))


def hypotheses(order: int) -> str:
    return rf"$\mathcal{{H}}_{{{order}}}$"


def curve(w: Array) -> Array:
    """Σ w_q L_q over X."""
    return legval(X, w)


def scene(axes: Any, target: Array, x: Array, y: Array, title: str) -> None:
    """A target over X and its data, in a frame that wild fits may leave."""
    axes.plot(X, target, color=style.BLACK, linewidth=1.6, label="target")
    axes.plot(x, y, "o", color=style.BLACK, markerfacecolor="white", label="data", zorder=5)
    low, high = min(target.min(), y.min()), max(target.max(), y.max())
    margin = 0.25 * (high - low) or 1
    axes.set(xlabel="x", ylabel="y", title=title, xlim=(-1, 1), ylim=(low - margin, high + margin))
    axes.set_xticks([-1, 0, 1])


def band(axes: Any, x: Any, estimate: Estimate, **look: Any) -> None:
    """A line with two standard errors to either side."""
    axes.plot(x, estimate.value, **look)
    ends = estimate.value - 2 * estimate.se, estimate.value + 2 * estimate.se
    known = estimate.se <= 0.4 * np.abs(estimate.value)  # elsewhere it would flood the figure
    axes.fill_between(x, *ends, known, color=look["color"], alpha=0.15, linewidth=0)


def point(axes: Any, x: Any, y: Any, color: str, marker: str = "o", **look: Any) -> None:
    look = {"markersize": 11, "markeredgecolor": "white", "zorder": 6, "clip_on": False} | look
    axes.plot(x, y, marker, color=color, **look)


def plain_log(axes: Any, name: str = "y") -> None:
    """A logarithmic axis that reads 0.2, 0.5, 1 where it spans little."""
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    low, high = sorted(getattr(axes, f"get_{name}lim")())
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter("")


def legend_below(figure: Figure) -> None:
    """One legend for all the panels."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = min(len(entries), 6)
    figure.legend(entries.values(), list(entries), loc="outside lower center", ncols=columns)
