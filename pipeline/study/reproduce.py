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
from pipeline.models.constant import constant
from pipeline.search.conditions import applies
from pipeline.selection.answer import Answer, Reproduction, Summary, answer
from pipeline.selection.ensemble import ever_contenders
from pipeline.selection.lam_path import PATH_METRICS
from pipeline.selection.rules import winner
from pipeline.settings.check import check, differences
from pipeline.settings.code import Code
from pipeline.settings.space import holds
from pipeline.study import baselines
from pipeline.study.conclude import Conclusion, conclude
from pipeline.study.delivered import Delivered, Part
from pipeline.study.identity import PATHS, recorded_identity
from pipeline.study.plan import Plan, make_plan
from pipeline.study.predict import delivered, stored_answer
from pipeline.study.settings import Settings
from pipeline.study.waves import Listener, Progress, train
from pipeline.tracking.provenance import provenance
from pipeline.tracking.read import Record, Selection
from pipeline.tracking.selection import evidence_from, selection_metrics
from pipeline.trial import ERRORS, Fit

if TYPE_CHECKING:
    from pipeline.study.plan import Frames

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
    path, plan = record.path(selection), _plan(record, selection, overrides, frames, codes or {})
    settings, evidence = plan.settings, evidence_from(selection.metrics)
    wanted = (
        recorded
        if number is None
        else [f for f in recorded + path if f.score.trial.number == number]
    )
    if not wanted:
        last = len(recorded + path) - 1
        raise InputError(f"Study {record.name} has trials 0 to {last}; got {number}.")
    for trial in (fit.score.trial for fit in wanted):
        space = {k: d for k, d in settings.space.items() if applies(k, trial.params, settings.when)}
        if not holds(space, trial.params, but=None if trial.early else "lam"):
            raise OccamError(
                f"The record of study {record.name} has been altered: the params of trial "
                f"{trial.number}, {trial.params}, lie outside its space."
            )
    changed = differences(
        *({**p, "commit": ""} for p in (selection.provenance, provenance(settings.device)))
    )
    about = settings.about(selection.target)
    stated, before = answer(about, recorded, path, evidence, settings.rule), wanted[0]
    leading = ever_contenders([fit.score for fit in recorded], settings.sampler.wave)

    with closing(plan.executor()) as executor:
        fits = []
        for fit in train(executor, plan.recipe, [f.score.trial for f in wanted], plan.split):
            fits.append(
                fit if fit.score.trial.number in leading else replace(fit, predictions=None)
            )
            listen(Progress(len(fits), len(wanted), None))
        fits.sort(key=lambda fit: fit.score.trial.number)
        if not plan.dataset.rows:  # what else a function returns, such as its time, may vary
            fits = [
                replace(f, metrics=_errors(f) | _others(w))
                for f, w in zip(fits, wanted, strict=True)
            ]
        mismatches, again = _trial_mismatches(wanted, fits), None
        if number is None:
            # Neither what a timeout left out nor boosting's bits elsewhere can be had again.
            def simpler() -> baselines.Baselines:
                if settings.timeout or changed:
                    return {"constant": [constant(plan.split)]}
                return baselines.start(plan, executor)()

            same = replace(plan, settings=replace(settings, lam_path=bool(path), trials=len(fits)))
            again, before = (
                conclude(same, executor, lambda: fits, simpler),
                winner(recorded, "min"),
            )
            mismatches = mismatches or _conclusion_mismatches(selection, path, again)
    result = again.answer if again else replace(stated, trials=1, best=Summary.of(fits[0]))
    identical, tolerance = not mismatches, 0.0
    moved = [
        old for old, new in zip(wanted, fits, strict=True) if old.environment != new.environment
    ]
    if moved and not changed:
        changed.append(f"{len(moved)} of the trials ran on another device or version")
    if number is not None and plan.settings.device == "cuda":
        changed.append("stack: on a GPU, rounding depends on a trial's neighbours")
        moved = wanted
    if moved and mismatches:
        tolerance = ROUNDING if plan.recipe.learner.exact else SEED_NOISE
        mismatches = _beyond_tolerance(before, wanted, fits, plan, tolerance)
    if again:
        mismatches = _lam_mismatch(stated, again.answer, tolerance == SEED_NOISE) + mismatches
    mismatches += _damage(record, settings, again.model if again and identical else None)
    mismatches += _tampering(record, selection, recorded, path, stated)
    agrees, was = not mismatches, stated.best if again else Summary.of(before)
    return Reproduction(result, was, agrees, identical and agrees, tolerance, changed, mismatches)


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


def _lam_mismatch(was: Answer, now: Answer, noisy: bool) -> list[str]:
    """The best λ must be the recorded one or, if training is `noisy`, in the recorded range."""
    if not (was.lam and now.lam):
        return []
    allowed = [was.lam.best, *(was.lam_range or () if noisy else ())]
    if min(allowed) <= now.lam.best <= max(allowed):
        return []
    outside = f", outside {min(allowed):g} to {max(allowed):g}" * (min(allowed) < max(allowed))
    return [f"the best λ was {was.lam.best:g}, and is now {now.lam.best:g}{outside}"]


def _moved(config: Mapping[str, Any]) -> bool:
    return any(path and not Path(path).exists() for path in map(config["data"].get, PATHS))


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    """NaN equals nothing, and MLflow keeps infinity as the largest float."""
    return {key: value for key, value in metrics.items() if abs(value) < 1e308}


def _errors(fit: Fit) -> dict[str, float]:
    return {key: value for key, value in fit.metrics.items() if key in ERRORS}


def _others(fit: Fit) -> dict[str, float]:
    return {key: value for key, value in fit.metrics.items() if key not in ERRORS}


def _trial_mismatches(recorded: Sequence[Fit], fits: Sequence[Fit]) -> list[str]:
    def facts(fit: Fit) -> dict[str, object]:
        return {"status": fit.score.status, "step": fit.score.step, **_finite(fit.flat_metrics())}

    return [
        f"trial {old.score.trial.number}: {'; '.join(changes[:3])}"
        for old, new in zip(recorded, fits, strict=True)
        if (
            changes := differences(
                {k: v for k, v in facts(old).items() if k in new.metrics or k not in PATH_METRICS},
                {k: v for k, v in facts(new).items() if k in facts(old) or k in ERRORS},
            )
        )
    ]


def _conclusion_mismatches(
    selection: Selection, path: Sequence[Fit], again: Conclusion
) -> list[str]:
    if [fit.score.trial for fit in path] != [fit.score.trial for fit in again.lam_path]:
        return ["the runs of the λ path are not those that the trials lead to"]
    metrics = _finite(selection_metrics(again.best, again.evidence, again.answer))
    return _trial_mismatches(path, again.lam_path) + [
        f"selection: {key}: was {selection.metrics.get(key)}, now {now}"
        for key, now in metrics.items()
        # The driver's BLAS, which predicts for a closed form, may have other threads than it had.
        if not math.isclose(selection.metrics.get(key, math.nan), now, rel_tol=1e-9, abs_tol=1e-12)
        and (key in selection.metrics or not key.startswith(("boosting/", "final/")))
    ]


def _beyond_tolerance(
    before: Fit, recorded: Sequence[Fit], fits: Sequence[Fit], plan: Plan, tolerance: float
) -> list[str]:
    """The recorded winner must get nearly its old errors, and still be nearly the best."""
    now = fits[list(recorded).index(before)]
    if not (before.metrics and now.metrics):
        return _trial_mismatches([before], [now])
    scale = max(map(abs, _errors(before).values()))
    found = [
        f"trial {before.score.trial.number}: {key}: was {was}, now {now.metrics.get(key)}"
        for key, was in _errors(before).items()
        if abs(now.metrics.get(key, math.inf) - was) > tolerance * scale
    ]
    best = winner(fits, "min").score
    if best.error < before.score.error - tolerance * abs(before.score.error):
        found.append(f"trial {best.trial.number} is now clearly better, at E_val {best.E_val}")
    return found


def _damage(record: Record, settings: Settings, retrained: Delivered | None) -> list[str]:
    try:
        stored_answer(record)
        parts = delivered(record).parts if settings.delivers else []
    except OccamError as failure:
        return [str(failure)]

    def facts(parts: Sequence[Part]) -> list[object]:
        return [(part.params, part.share, part.weights["weights"].tobytes()) for part in parts]

    if retrained and facts(parts) != facts(retrained.parts):
        return ["the stored model's weights are not those that its trials train to"]
    return []


def _tampering(
    record: Record, selection: Selection, fits: list[Fit], path: list[Fit], stated: Answer
) -> list[str]:
    """Ways in which the record disagrees with itself. `stated` is the answer that its runs give."""
    found = []
    started, now = record.started, recorded_identity(selection.config, selection.fingerprint)
    if recorded_identity(started.config, started.fingerprint) != now:
        found.append("the recorded config is not the one that the study was started with")
    if len(fits) != selection.trials:
        found.append(f"the study had {selection.trials} trials, and the record has {len(fits)}")
    best = next(fit for fit in fits + path if fit.score.trial.number == stated.best.trial)
    derived = _finite(selection_metrics(best, evidence_from(selection.metrics), stated))
    if selection.winner != stated.best.trial or derived.items() - selection.metrics.items():
        found.append("the selection run does not agree with the recorded runs")
    return found
