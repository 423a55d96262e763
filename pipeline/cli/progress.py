"""Progress on stderr: one line that redraws on a terminal, and a line now and then elsewhere."""

import math
import shutil
import sys
import time

from pipeline.api import Observer
from pipeline.reports.text import METRICS, counted, number, settings_line
from pipeline.settings.data import NoData
from pipeline.study.plan import Plan
from pipeline.study.waves import Progress

SECONDS_BETWEEN_LINES = 3.0


class Printer(Observer):
    def __init__(self) -> None:
        self._began = self._printed = time.monotonic()
        self._resumed: int | None = None
        self._deadline, self._by, self._sign = math.inf, "E_val", 1

    def planned(self, plan: Plan) -> None:
        line, metric = f"Study {plan.name}: {counted(plan.trials, 'trial')}", plan.settings.metric
        if not isinstance(plan.settings.data, NoData):
            data, folds = plan.dataset, len(plan.split.folds)
            how = f"{folds} folds" if data.validation == "kfold" else data.validation
            line = "\n  ".join([f"{line}, {how}, {data.rows:,} rows", *data.notes])
        print(line, file=sys.stderr)
        self._by = {"loss": "E_val", "custom": "metric"}.get(metric.kind) or METRICS[metric.kind]
        more = plan.settings.direction == "maximize" or metric.kind in ("r2", "auc", "f1")
        self._sign = -1 if more else 1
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
            where = settings_line(best.trial.params, brief=True)
            line += f"; best {self._by} {number(self._sign * best.error)} at {where}"
        if live:  # a line that wraps cannot be redrawn
            line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K"
        print(line, end="" if live and not last else "\n", file=sys.stderr)
