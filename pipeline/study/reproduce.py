"""Retraining a study from its record, and comparing. The record is only read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.core.custom import named_again
from pipeline.core.provenance import provenance
from pipeline.core.result import Result
from pipeline.core.settings.check import check, differences, flatten
from pipeline.core.settings.code import Code
from pipeline.core.settings.identity import PATHS, identity
from pipeline.core.settings.space import holds
from pipeline.core.trial import ERRORS, Fit, Trial
from pipeline.errors import InputError, OccamError
from pipeline.learners.learner import Learner
from pipeline.model.model import Model
from pipeline.search.conditions import applies
from pipeline.selection.answer import Answer, Reproduction, Summary, answer, result_of
from pipeline.selection.ensemble import ever_contenders
from pipeline.selection.lam_path import PATH_METRICS
from pipeline.selection.rules import winner
from pipeline.store.folder import Header
from pipeline.store.record import Record
from pipeline.study import baselines
from pipeline.study.conclude import Conclusion, conclude
from pipeline.study.plan import Plan, make_plan
from pipeline.study.search import Listener, Progress, train
from pipeline.study.settings import Settings

if TYPE_CHECKING:
    from pipeline.study.plan import Frames


def rebuild(
    result: Result, overrides: Mapping[str, Any], frames: Frames | None, codes: Mapping[str, Code]
) -> Plan:
    """The study's plan. `overrides` may say where its data is now, and set `workers`."""
    if result.settings["model"].get("app"):
        raise InputError("This study is of a Hydra app. Run the app with a trial's params again.")
    moved = {key: overrides[f"data.{key}"] for key in PATHS if f"data.{key}" in overrides}
    config: dict[str, Any] = {"scoring": 2} | result.settings | {"workers": overrides["workers"]}
    name = config["name"]
    config["data"] = data = config["data"] | moved
    try:
        settings = check(Settings, config)
        named = {key: named_again(getattr(settings, key), key, code) for key, code in codes.items()}
        plan = make_plan(replace(settings, **named), frames, resume=False)
    except InputError as failure:
        lost = any(path and not Path(path).exists() for path in map(data.get, PATHS))
        fix = " If the data has moved, add data.path=FILE." * lost
        raise InputError(f"Cannot rebuild study {name}: {failure}{fix}") from None
    if plan.dataset.fingerprint != result.fingerprint:
        raise OccamError(
            f"The data has changed since study {name} ran: its fingerprint was "
            f"{result.fingerprint[:12]}, and that of {data.get('path') or 'its settings'} is now "
            f"{plan.dataset.fingerprint[:12]}. Restore it, or point data.path at the original."
        )
    return plan


def reproduce(
    record: Record, header: Header | None, plan: Plan, number: int | None, listen: Listener
) -> Reproduction:
    """Retrains the whole study, or only the trial or the path's run of this number."""
    result, stated = record.result, answer(record.result)
    wanted = _wanted(result, plan, number)
    now = provenance(plan.settings.device)
    changed = differences(result.provenance | {"commit": ""}, now | {"commit": ""})
    as_run = replace(plan.settings, lam_path=bool(result.path), trials=result.count)
    plan = replace(plan, settings=as_run, earlier="scoring" not in result.settings)
    if as_run.timeout and result.evidence:
        plan = replace(plan, replay=result.evidence.delivery)
    fits, again = _retrained(plan, wanted, number is None, listen)

    mismatches = _trial_mismatches(wanted, fits)
    if again and not mismatches:
        mismatches = _result_mismatches(result, again.result, bool(changed))
    identical = not mismatches
    moved = sum(old.environment != new.environment for old, new in zip(wanted, fits, strict=True))
    if moved and not changed:
        changed.append(f"{moved} of the trials ran on another device or version")
    if alone_on_a_card := number is not None and plan.settings.device == "cuda":
        changed.append("stack: on a GPU, rounding depends on a trial's neighbours")
    tolerance = plan.learner.tolerance if mismatches and (moved or alone_on_a_card) else 0.0
    if tolerance:
        mismatches = _beyond_tolerance(wanted, fits, tolerance)

    found, was = replace(stated, trials=1, best=Summary.of(fits[0])), Summary.of(wanted[0])
    if again:
        found, was = answer(again.result), stated.best
        mismatches = _lam_mismatch(stated, found, tolerance == Learner.tolerance) + mismatches
    same_rows = not (plan.earlier and plan.settings.refit)  # format 2 refitted on other rows
    mismatches += _damage(record, again.model if again and identical and same_rows else None)
    mismatches += _contradictions(result, header)
    agrees = not mismatches
    return Reproduction(found, was, agrees, identical and agrees, tolerance, changed, mismatches)


def _wanted(result: Result, plan: Plan, number: int | None) -> list[Fit]:
    settings, every = plan.settings, [*result.trials, *result.path]
    wanted = [fit for fit in every if fit.number == number]
    if number is not None and not wanted:
        raise InputError(f"Study {plan.name} has trials 0 to {len(every) - 1}; got {number}.")
    for trial in (fit.score.trial for fit in wanted or result.trials):
        space = {k: d for k, d in settings.space.items() if applies(k, trial.params, settings.when)}
        given = {key: value for key, value in trial.params.items() if key not in trial.asked}
        if not holds(space, given, but=None if trial.early else "lam"):
            raise OccamError(
                f"The record of study {plan.name} has been altered: the params of trial "
                f"{trial.number}, {trial.params}, lie outside its space."
            )
    return wanted or list(result.trials)


def _retrained(
    plan: Plan, wanted: Sequence[Fit], whole: bool, listen: Listener
) -> tuple[list[Fit], Conclusion | None]:
    """The new fits in order and, for a `whole` study, what they lead to."""
    leading = ever_contenders((fit.score for fit in wanted), plan.settings.sampler.wave)
    with closing(plan.executor()) as executor:
        fits = []
        for fit in train(executor, plan.learner, [*map(_as_it_ended, wanted)], plan.split):
            fits.append(fit if fit.number in leading else replace(fit, predictions=None))
            listen(Progress(len(fits), len(wanted), None))
        fits.sort(key=lambda fit: fit.number)
        if not plan.dataset.rows:  # what else a function returns, such as its time, may vary
            pairs = zip(fits, wanted, strict=True)
            fits = [replace(new, metrics=_errors(new) | _others(old)) for new, old in pairs]
        if not whole:
            return fits, None
        # Earlier formats do not say which baselines a timeout left out.
        comparable = plan.dataset.rows and (plan.replay or not plan.settings.timeout)
        simpler = baselines.start(plan, executor) if comparable else None
        return fits, conclude(plan, executor, lambda: fits, simpler)


def _as_it_ended(fit: Fit) -> Trial:
    """The trial, cut at the checkpoint where a timeout ended it."""
    score = fit.score
    late = score.status == "timed_out" and score.steps
    return replace(score.trial, cut=score.steps[-1]) if late else score.trial


def _lam_mismatch(was: Answer, now: Answer, noisy: bool) -> list[str]:
    """The best λ must be the recorded one or, if training is `noisy`, in the recorded range."""
    if not (was.lam and now.lam):
        return []
    allowed = [was.lam.best, *(was.lam_range or () if noisy else ())]
    if min(allowed) <= now.lam.best <= max(allowed):
        return []
    outside = f", outside {min(allowed):g} to {max(allowed):g}" * (min(allowed) < max(allowed))
    return [f"the best λ was {was.lam.best:g}, and is now {now.lam.best:g}{outside}"]


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    """NaN equals nothing."""
    return {key: value for key, value in metrics.items() if math.isfinite(value)}


def _errors(fit: Fit) -> dict[str, float]:
    return {key: value for key, value in fit.metrics.items() if key in ERRORS}


def _others(fit: Fit) -> dict[str, float]:
    return {key: value for key, value in fit.metrics.items() if key not in ERRORS}


def _trial_mismatches(recorded: Sequence[Fit], fits: Sequence[Fit]) -> list[str]:
    def facts(fit: Fit) -> dict[str, object]:
        return {"status": fit.score.status, "step": fit.score.step, **_finite(fit.flat_metrics())}

    return [
        f"trial {old.number}: {'; '.join(changes[:3])}"
        for old, new in zip(recorded, fits, strict=True)
        if (
            changes := differences(
                {k: v for k, v in facts(old).items() if k in new.metrics or k not in PATH_METRICS},
                {k: v for k, v in facts(new).items() if k in facts(old) or k in ERRORS},
            )
        )
    ]


def _result_mismatches(was: Result, now: Result, elsewhere: bool) -> list[str]:
    """`elsewhere`, the baselines' libraries may give other bits."""
    if [fit.score.trial for fit in was.path] != [fit.score.trial for fit in now.path]:
        return ["the runs of the λ path are not those that the trials lead to"]
    old, new = (dict(flatten(asdict(r.evidence))) if r.evidence else {} for r in (was, now))
    optional = ("tested.metrics", "baselines")  # earlier releases had fewer of each
    skipped = ("lam_range", "baselines") if elsewhere else "lam_range"
    return _trial_mismatches(was.path, now.path) + [
        f"selection: {key}: was {old.get(key)}, now {value}"
        for key, value in new.items()
        if not key.startswith(skipped) and (key in old or not key.startswith(optional))
        if not _close(old.get(key), value)
    ]


def _close(old: Any, new: Any) -> bool:
    """The driver's BLAS, which predicts for a closed form, may have other threads than it had."""
    if not (isinstance(old, float) and isinstance(new, float)):
        return bool(old == new)
    return repr(old) == repr(new) or math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12)


def _beyond_tolerance(recorded: Sequence[Fit], fits: Sequence[Fit], tolerance: float) -> list[str]:
    """The best recorded trial must get nearly its old errors, and still be nearly the best."""
    before = winner(recorded, "min") if len(recorded) > 1 else recorded[0]
    now = next(fit for fit in fits if fit.number == before.number)
    if not (before.metrics and now.metrics):
        return _trial_mismatches([before], [now])
    scale = max(map(abs, _errors(before).values()))
    found = [
        f"trial {before.number}: {key}: was {was}, now {now.metrics.get(key)}"
        for key, was in _errors(before).items()
        if abs(now.metrics.get(key, math.inf) - was) > tolerance * scale
    ]
    best = winner(fits, "min").score
    if best.error < before.score.error - tolerance * abs(before.score.error):
        found.append(f"trial {best.trial.number} is now clearly better, at E_val {best.E_val}")
    return found


def _damage(record: Record, retrained: Model | None) -> list[str]:
    def facts(model: Model) -> list[object]:
        return [(m.params, m.share, m.weights["weights"].tobytes()) for m in model.members]

    try:
        stored = record.model() if record.result.has_model else None
    except OccamError as failure:
        return [str(failure)]
    differs = stored and retrained and facts(stored) != facts(retrained)
    return ["the stored model's weights are not those that its trials train to"] if differs else []


def _contradictions(result: Result, header: Header | None) -> list[str]:
    """Ways in which the record disagrees with itself."""
    found = []
    recorded = identity(check(Settings, result.settings), result.fingerprint)
    if header and identity(check(Settings, header.config), header.fingerprint) != recorded:
        found.append("the recorded config is not the one that the study was started with")
    known = {key: getattr(result, key) for key in ("settings", "fingerprint", "target", "evidence")}
    if repr(answer(result_of(result.trials, result.path, **known))) != repr(answer(result)):
        found.append("the recorded answer does not agree with the recorded trials")
    return found
