"""The one matplotlib style. Lines differ in dashes as well as in colour.

Draw and save inside `applied()`, which leaves the caller's own matplotlib settings alone.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#222222", "#999999"
COLOURS = (BLUE, RED, GREEN, PURPLE, ORANGE, SKY)
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dvp"
SEQUENTIAL, DIVERGING = "cividis", "RdBu_r"

ERRORS: dict[str, dict[str, Any]] = {
    "E_in": {"label": r"$E_\mathrm{in}$", "color": BLUE, "linestyle": "--"},
    "E_aug": {"label": r"$E_\mathrm{aug}$", "color": PURPLE, "linestyle": ":"},
    "E_val": {"label": r"$E_\mathrm{val}$", "color": GREEN, "linestyle": "-."},
    "E_out": {"label": r"$E_\mathrm{out}$", "color": RED, "linestyle": "-"},
}

SETTINGS: dict[str, Any] = {
    "font.size": 14,
    "axes.titlesize": 15,
    "figure.titlesize": 16,
    "legend.fontsize": 12,
    "xtick.labelsize": 12,
    "ytick.labelsize": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "lines.linewidth": 2.4,
    "legend.handlelength": 2.8,
    "legend.framealpha": 0.9,
    "legend.edgecolor": "none",
    "figure.dpi": 140,
    "figure.constrained_layout.use": True,
}


def applied() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", SETTINGS])


def line(index: int) -> dict[str, Any]:
    """The look of the `index`-th of several lines."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def panels(columns: int = 1, rows: int = 1, **shared: Any) -> tuple[Figure, list[Any]]:
    """A figure in the proportions of a slide, and its axes in reading order."""
    figure = Figure(figsize=(8.5 if columns == 1 else 12, 1.2 + 3.6 * rows))
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


def save(figure: Figure, path: Path) -> None:
    """A PNG of 256 colours, which is a third the size of a full one."""
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
