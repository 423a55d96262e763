"""Progress on stderr: one line that redraws on a terminal, and a line now and then elsewhere."""

import sys
import time

from pipeline.api import Observer
from pipeline.reports.text import settings_line
from pipeline.workflows.plan import Plan
from pipeline.workflows.waves import Progress

SECONDS_BETWEEN_LINES = 3.0


class Printer(Observer):
    def __init__(self) -> None:
        self._began = self._printed = time.monotonic()
        self._resumed: int | None = None

    def planned(self, plan: Plan) -> None:
        data, folds = plan.dataset, len(plan.split.folds)
        how = f"{folds} folds" if data.validation == "kfold" else data.validation
        print(
            f"Study {plan.name}: {plan.trials} trials, {how}, {data.rows:,} rows", file=sys.stderr
        )
        for note in data.notes:
            print(f"  {note}", file=sys.stderr)
        self._began, self._resumed = time.monotonic(), None

    def progressed(self, progress: Progress) -> None:
        now, last = time.monotonic(), progress.done >= progress.total
        if self._resumed is None:
            self._resumed = progress.done - 1
        live = sys.stderr.isatty()
        if not (last or now - self._printed > (0.1 if live else SECONDS_BETWEEN_LINES)):
            return
        self._printed = now
        left = (
            (now - self._began) / (progress.done - self._resumed) * (progress.total - progress.done)
        )
        line = f"{progress.done}/{progress.total} trials, {left:.0f} s left"
        if best := progress.best:
            line += (
                f"; best E_val {best.E_val:.4g} at {settings_line(best.trial.params, brief=True)}"
            )
        print(
            f"\r{line}\x1b[K" if live else line,
            end="" if live and not last else "\n",
            file=sys.stderr,
        )
