"""Progress on stderr: one line that redraws on a terminal, and a line now and then elsewhere."""

import math
import shutil
import sys
import time
from collections.abc import Callable, Sequence

from pipeline.api import Observer
from pipeline.reports.text import FIRST, counted, figure_name, number, settings_line
from pipeline.study.plan import Plan
from pipeline.study.search import Progress

SECONDS_BETWEEN_LINES = 3.0


class Printer(Observer):
    def __init__(self) -> None:
        self._began = self._printed = time.monotonic()
        self._resumed: int | None = None
        self._deadline, self._by = math.inf, "E_val"
        self._shown: Callable[[float], float] = float
        self._swept: Sequence[str] = FIRST

    def planned(self, plan: Plan) -> None:
        data, folds = plan.dataset, len(plan.split.folds)
        how = f"{folds} folds" if data.validation == "kfold" else data.validation
        rows = f", {how}, {data.rows:,} rows" if data.rows else ""
        print(f"Study {plan.name}: {counted(plan.trials, 'trial')}{rows}", file=sys.stderr)
        for note in data.notes:
            print(f"  {note}", file=sys.stderr)
        self._by, self._swept = figure_name(plan.goal, plan.goal.by), plan.goal.swept
        self._shown = plan.goal.shown
        self._deadline = self._began + (plan.settings.timeout or math.inf)
        self._began, self._resumed = time.monotonic(), None

    def progressed(self, progress: Progress) -> None:
        now, last = time.monotonic(), progress.done >= progress.total
        if self._resumed is None:
            self._resumed = progress.done - 1
        live = sys.stderr.isatty()
        if not (last or now - self._printed > (0.1 if live else SECONDS_BETWEEN_LINES)):
            return
        self._printed = now
        pace = (now - self._began) / (progress.done - self._resumed)
        left = max(0, min(pace * (progress.total - progress.done), self._deadline - now))
        wait = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
        line = f"{progress.done}/{progress.total} trials, {wait} left"
        if best := progress.best:
            swept = {
                k: value
                for k, value in best.trial.params.items()
                if k in (*self._swept, *best.trial.asked)
            }
            where = settings_line(swept, brief=True)
            line += f"; best {self._by} {number(self._shown(best.error))}" + (
                where and f" at {where}"
            )
        if live:  # a line that wraps cannot be redrawn
            line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K"
        print(line, end="" if live and not last else "\n", file=sys.stderr)
