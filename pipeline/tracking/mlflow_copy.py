"""Bringing a study's experiment up to date. A new copy takes over wherever the last one failed."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import batched, groupby, takewhile
from pathlib import Path
from typing import Any

from pipeline.core.result import Goal
from pipeline.core.trial import FINAL, Fit
from pipeline.errors import InputError
from pipeline.reports.sentences import members
from pipeline.selection.answer import answer
from pipeline.store import fields
from pipeline.store.fields import Run
from pipeline.store.folder import Header
from pipeline.store.record import FORMAT, MODEL, RESULT, Record
from pipeline.tracking import description, runs
from pipeline.tracking.catalog import Entry, open_sink
from pipeline.tracking.runs import COLOUR, DIAMOND, STAR
from pipeline.tracking.sink import Experiment, LoggedModel

RUNS_AT_ONCE = 512
SECONDS_BETWEEN_VIEWS = 1.0


class MLflowCopy:
    def __init__(
        self, entry: Entry, header: Header, labels: Mapping[str, Any], again: bool
    ) -> None:
        """`again` says that this sweep has had the experiment, and so must not make another."""
        self._entry, self._header, self._sink = entry, header, open_sink(entry.store)
        if not again:
            tags = {fields.FORMAT: str(FORMAT), fields.IDENTITY: header.identity}
            started = {"config": header.config, "fingerprint": header.fingerprint}
            tags |= fields.encode(
                {fields.SETTINGS: started, fields.NUMBERS: True, fields.ORDER: True}
            )
            self._sink.open_experiment(entry.name, tags | {fields.WRITER: header.id})
        experiment = self._experiment()
        if experiment.tags.get(fields.IDENTITY) != header.identity:
            raise InputError(f"Another study has just taken the name {entry.name}. Give another.")
        entry.folder.write("recorded", entry.folder.read("recorded") | {entry.place: experiment.id})
        description.show_labels(self._sink, experiment, labels)
        self._found: dict[int, list[Run]] = defaultdict(list)
        self._of_results: list[Run] = []
        for run in self._sink.runs(experiment):
            if run.kind == "trial":
                self._found[run.trial].append(run)
            elif run.kind in ("path", "selection") and run.active:
                self._of_results.append(run)
        self.copied: dict[int, Run | None] = {}  # None for a trial whose run the user deleted
        self._shown, self._next_shown = -1, 0.0

    def _experiment(self) -> Experiment:
        found = self._sink.experiment(self._entry.name)
        if not (found and found.active):
            raise InputError(f"Study {self._entry.name} was deleted or renamed while it ran.")
        return found

    def mark_unfinished(self) -> None:
        """Until `publish`, other stores leave the study alone. Earlier releases do for good."""
        tags = {fields.FORMAT: str(FORMAT), fields.WRITER: self._header.id}
        self._sink.tag(self._experiment(), tags)

    def add(self, fits: Sequence[Fit], goal: Goal, going_on: Callable[[], bool]) -> None:
        """Leaves one finished run for each trial, for as long as `going_on` says."""
        missing = [fit for fit in fits if fit.number not in self.copied]
        for some in takewhile(lambda _: going_on(), batched(missing, RUNS_AT_ONCE)):
            wanted = (runs.trial_run(fit, goal.swept) for fit in some)
            for files, alike in groupby([run for run in wanted if not self._has(run)], self._files):
                new = takewhile(lambda _: going_on(), alike)
                stored = self._sink.add_runs(self._experiment(), new, files)
                self.copied |= {run.trial: run for run in stored}

    def _files(self, run: Run) -> Path | None:
        folder = self._entry.folder.files_of(run.trial)
        return folder if folder.is_dir() else None

    def _has(self, wanted: Run) -> bool:
        """Whether the trial needs no new run. Its unfinished and outdated runs are deleted."""
        found = self._found.pop(wanted.trial, [])
        live = [run for run in found if run.active]
        same = next((run for run in live if _agrees(run, wanted)), None)
        if (
            self._entry.store.shared
            and not same
            and any(r.is_whole and r.status != "FAILED" for r in live)
        ):
            raise InputError(
                f"Trial {wanted.trial} of study {self._entry.name} comes out otherwise here than "
                "where it was recorded. Extend it from the store that ran it, or give another name."
            )
        for run in live:
            if run.status == "RUNNING" and fields.ORDER in run.tags:  # see `Run.is_whole`
                self._sink.relabel(run, run.name, {fields.ORDER: None})
        self._sink.delete_runs(run for run in live if run is not same)
        if any(_agrees(run, wanted) for run in found):  # one that the user deleted stays so
            self.copied[wanted.trial] = same
        return wanted.trial in self.copied

    def show_progress(self, fits: Sequence[Fit], goal: Goal, trials: int) -> None:
        if self._shown != len(fits) and time.monotonic() > self._next_shown:
            description.show_progress(self._sink, self._experiment(), goal, fits, trials)
            pause = SECONDS_BETWEEN_VIEWS * max(1, len(fits) / 200)  # a view goes through them all
            self._shown, self._next_shown = len(fits), time.monotonic() + min(pause, 30)

    def show_stopped(self) -> None:
        description.show_stopped(self._sink, self._experiment())

    def publish(self, record: Record, tracking_seconds: float) -> None:
        """Makes this result the one that MLflow shows. Readers always find one."""
        sink, experiment, result = self._sink, self._experiment(), record.result
        # The experiment's tag is set last. Without it, a selection run may lack its model.
        shown = experiment.tags.get(fields.RESULT)
        ours = (r for r in self._of_results if r.kind == "selection" and r.result == result.id)
        whole = (r for r in ours if r.status == "FINISHED" and r.tags.get(fields.RESULT) == shown)
        selection, own = next(whole, None), record.folder and not self._entry.store.remote
        if not selection or (own and not sink.download(selection, RESULT).exists()):
            self.mark_unfinished()
            selection = self._replace_result(experiment, record, tracking_seconds)
        if self._entry.store.shared:  # a request that was sent twice leaves a second, empty run
            found = sink.runs(experiment)
            sink.delete_runs(r for r in found if r.kind and r.active and r.status == "RUNNING")
        winner = self._numbered().get(selection.trial)
        description.show_result(sink, experiment, result, selection, winner)
        done = {key: text for key, text in selection.tags.items() if key == fields.RESULT}
        sink.set_tags(experiment, done | {fields.WRITER: ""})

    def _numbered(self) -> dict[int, Run]:
        """The live runs of the trials and of the λ path."""
        path = {run.trial: run for run in self._of_results if run.kind == "path"}
        return path | {number: run for number, run in self.copied.items() if run}

    def _replace_result(self, experiment: Experiment, record: Record, seconds: float) -> Run:
        sink, result, outdated = self._sink, record.result, self._of_results
        path = sink.add_runs(experiment, [runs.path_run(fit, result.id) for fit in result.path])
        selection = runs.selection_run(result, seconds)
        (selection,) = sink.add_runs(experiment, [selection], record.files(""))
        self._of_results = [*path, selection]
        numbered, marks = self._numbered(), runs.marks(result)
        if result.has_model:
            # Under their own keys, or the UI would take the winner's final errors for the model's.
            final = {k: value for k, value in selection.metrics.items() if k.startswith(FINAL)}
            final = {key.replace(FINAL, "delivered/"): value for key, value in final.items()}
            tags = {fields.SELECTION: result.id, "members": members(said := answer(result))}
            used = [numbered[n] for n in marks if n in numbered and fields.SHARE in marks[n][1]]
            source = used[0] if used and said.deliver == "winner" else selection
            model = LoggedModel(record.files(MODEL), tags, final, [*used, selection], source)
            sink.replace_model(experiment, model)
        sink.delete_runs(outdated)
        for fit in (*result.trials, *result.path):
            run = numbered.get(fit.number)
            if run and (fit.number in marks or runs.is_marked(run)):
                mark, own = marks.get(fit.number, ("", {}))
                plain = (
                    runs.trial_run(fit, result.goal.swept).tags if run.kind == "trial" else run.tags
                )
                gone = dict.fromkeys(run.tags.keys() & {fields.WINNER, fields.SHARE})
                new = gone | {key: plain[key] for key in (COLOUR, fields.ORDER)} | own
                sink.relabel(run, mark + run.name.lstrip(STAR + DIAMOND), new)
        return selection


def _agrees(run: Run, wanted: Run) -> bool:
    """Whether a stored run is whole, and of this very fit."""
    theirs, ours = (
        (each.is_whole, each.tags[fields.STATUS], each.params, each.metrics.get("E_val", math.inf))
        for each in (run, wanted)
    )
    return theirs == ours
