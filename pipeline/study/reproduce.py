"""Retraining a study from its record, and comparing. The record is only read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.custom import named_again
from pipeline.errors import InputError, OccamError
from pipeline.selection.answer import Reproduction, Summary, answer
from pipeline.selection.rules import winner
from pipeline.settings.check import check, differences
from pipeline.settings.code import Code
from pipeline.settings.space import holds
from pipeline.study.baselines import baselines
from pipeline.study.conclude import conclude
from pipeline.study.delivered import Delivered
from pipeline.study.identity import PATHS, recorded_identity
from pipeline.study.plan import Plan, make_plan
from pipeline.study.predict import delivered, stored_answer
from pipeline.study.settings import Settings
from pipeline.study.waves import Listener, Progress, train
from pipeline.tracking.provenance import provenance
from pipeline.tracking.read import Record, Selection
from pipeline.tracking.selection import evidence_from, selection_metrics, winner_metrics
from pipeline.trial import Fit

if TYPE_CHECKING:
    from pipeline.study.plan import Frames

ERRORS = ("E_in", "E_val", "E_out")
# For fits whose bits depend on something that has changed. A closed form then agrees to rounding.
# Training amplifies rounding, so its errors agree only about as well as those of two seeds.
ROUNDING, SEED_NOISE = 1e-6, 0.1


def reproduce(
    record: Record,
    number: int | None,
    listen: Listener,
    overrides: Mapping[str, Any],
    frames: Frames | None = None,
    codes: Mapping[str, Code] | None = None,
) -> Reproduction:
    """`overrides` may say where the data is now (`data.path`, ...) and set `workers`."""
    selection, recorded = record.selection(), record.fits()
    plan = _plan(record, selection, overrides, frames, codes or {})
    wanted = [fit for fit in recorded if number in (None, fit.score.trial.number)]
    if not wanted:
        raise InputError(f"Study {record.name} has trials 0 to {len(recorded) - 1}; got {number}.")
    for trial in (fit.score.trial for fit in wanted):
        if not holds(plan.settings.space, trial.params):
            raise OccamError(
                f"The record of study {record.name} has been altered: the params of trial "
                f"{trial.number}, {trial.params}, lie outside its space."
            )
    changed = differences(*({**p, "commit": ""} for p in (selection.provenance, provenance())))

    with closing(plan.executor()) as executor:
        fits = []
        for fit in train(executor, plan.recipe, [f.score.trial for f in wanted], plan.split):
            fits.append(fit)
            listen(Progress(len(fits), len(wanted), None))
        fits.sort(key=lambda fit: fit.score.trial.number)
        if number is None:
            quick = replace(plan, settings=replace(plan.settings, lam_path=False))
            simpler = baselines(plan, executor)
            if plan.settings.timeout:  # which may have cut the linear baseline short
                simpler.pop("linear", None)
            again = conclude(quick, executor, lambda: fits, simpler)
            result, before = again.answer, winner(recorded, plan.settings.rule)
        else:
            evidence, before = evidence_from(selection.metrics), wanted[0]
            result = answer(plan.settings.about, recorded, evidence, plan.settings.rule)
            result = replace(result, trials=1, best=Summary.of(fits[0]))

    mismatches = _trial_mismatches(wanted, fits)
    if number is None and not mismatches:
        metrics = selection_metrics(again.best, again.evidence, again.answer)
        mismatches = _selection_mismatches(selection, metrics)
    identical, tolerance = not mismatches, 0.0
    moved = [
        old for old, new in zip(wanted, fits, strict=True) if old.environment != new.environment
    ]
    if moved and not changed:
        changed.append(f"{len(moved)} of the trials ran on another device or version")
    if number is not None and plan.settings.device == "cuda":
        changed.append("stack: on a GPU, rounding depends on a trial's neighbours")
        moved = wanted
    if moved:
        tolerance = ROUNDING if plan.recipe.learner.exact else SEED_NOISE
        mismatches = mismatches and _beyond_tolerance(before, wanted, fits, plan, tolerance)
    mismatches += _damage(record, again.model if number is None and identical else None)
    mismatches += _tampering(record, selection, recorded, plan)
    agrees = not mismatches
    return Reproduction(
        result, Summary.of(before), agrees, identical and agrees, tolerance, changed, mismatches
    )


def _plan(
    record: Record,
    selection: Selection,
    overrides: Mapping[str, Any],
    frames: Frames | None,
    codes: Mapping[str, Code],
) -> Plan:
    moved = {key: overrides[f"data.{key}"] for key in PATHS if f"data.{key}" in overrides}
    config = dict(selection.config)
    config.update(name=record.name, workers=overrides.get("workers", "auto"))
    config["data"] = config["data"] | moved
    try:
        plan = make_plan(named_again(check(Settings, config), codes), frames, resume=False)
    except InputError as failure:
        fix = " If the data has moved, add data.path=FILE." if _moved(config) else ""
        raise InputError(f"Cannot rebuild study {record.name}: {failure}{fix}") from None
    if plan.dataset.fingerprint != selection.fingerprint:
        source = config["data"].get("path") or "what its settings give"
        raise OccamError(
            f"The data has changed since study {record.name} ran: its fingerprint was "
            f"{selection.fingerprint[:12]}, and that of {source} is now "
            f"{plan.dataset.fingerprint[:12]}. Restore it, or point data.path at the original."
        )
    return plan


def _moved(config: Mapping[str, Any]) -> bool:
    return any(path and not Path(path).exists() for path in map(config["data"].get, PATHS))


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    """NaN equals nothing, and MLflow keeps infinity as the largest float."""
    return {key: value for key, value in metrics.items() if abs(value) < 1e308}


def _trial_mismatches(recorded: Sequence[Fit], fits: Sequence[Fit]) -> list[str]:
    def facts(fit: Fit) -> dict[str, object]:
        return {"status": fit.score.status, "step": fit.score.step, **_finite(fit.flat_metrics())}

    return [
        f"trial {old.score.trial.number}: {'; '.join(changes[:3])}"
        for old, new in zip(recorded, fits, strict=True)
        if (changes := differences(facts(old), facts(new)))
    ]


def _selection_mismatches(selection: Selection, metrics: Mapping[str, float]) -> list[str]:
    """The linear baseline is a closed form, whose last bits depend on the machine."""
    return [
        f"selection: {key}: was {was}, now {now}"
        for key, now in _finite(metrics).items()
        if not math.isclose(
            was := selection.metrics.get(key, math.nan),
            now,
            rel_tol=ROUNDING if key.startswith("linear/") else 1e-12,
            abs_tol=1e-9 * metrics["best/E_val"],
        )
    ]


def _beyond_tolerance(
    before: Fit, recorded: Sequence[Fit], fits: Sequence[Fit], plan: Plan, tolerance: float
) -> list[str]:
    """The recorded winner must get nearly its old errors, and still be nearly the best."""
    now = fits[list(recorded).index(before)]
    if not (before.metrics and now.metrics):
        return _trial_mismatches([before], [now])
    scale = max(before.metrics[key] for key in ERRORS)
    found = [
        f"trial {before.score.trial.number}: {key}: was {was}, now {now.metrics[key]}"
        for key in ERRORS
        if abs(now.metrics[key] - (was := before.metrics[key])) > tolerance * scale
    ]
    best = winner(fits, plan.settings.rule).score
    if best.E_val < (1 - tolerance) * before.score.E_val:
        found.append(f"trial {best.trial.number} is now clearly better, at E_val {best.E_val}")
    return found


def _damage(record: Record, retrained: Delivered | None) -> list[str]:
    try:
        stored_answer(record)
        weights = delivered(record).weights["weights"]
    except OccamError as failure:
        return [str(failure)]
    if retrained and weights.tobytes() != retrained.weights["weights"].tobytes():
        return ["the stored model's weights are not those that the winner trains to"]
    return []


def _tampering(record: Record, selection: Selection, fits: Sequence[Fit], plan: Plan) -> list[str]:
    """Ways in which the record disagrees with itself."""
    found = []
    started, now = record.started, recorded_identity(selection.config, selection.fingerprint)
    if recorded_identity(started.config, started.fingerprint) != now:
        found.append("the recorded config is not the one that the study was started with")
    if len(fits) != selection.trials:
        found.append(f"the study had {selection.trials} trials, and the record has {len(fits)}")
    best = winner(fits, plan.settings.rule)
    stated = _finite(winner_metrics(best)).items()
    if selection.winner != best.score.trial.number or stated - selection.metrics.items():
        found.append("the selection run does not agree with the recorded trials")
    return found
