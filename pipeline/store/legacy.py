"""Everything that is particular to formats 1 and 2.

Their folders hold only the waves. The result is spelt out in MLflow's runs, and the model's files
are artifacts of the selection run.
"""

import logging
import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from pipeline.core.losses import loss_function
from pipeline.core.result import (
    Comparison,
    Copies,
    Delivery,
    Estimate,
    Evidence,
    Goal,
    Result,
    Target,
)
from pipeline.core.settings.check import nest, plain
from pipeline.core.trial import ERRORS, Fit, HeldOut, Score, Trial
from pipeline.errors import OccamError
from pipeline.model import Array
from pipeline.model.links import above
from pipeline.model.model import PLAIN, Member, Model
from pipeline.model.predictors import Predictor
from pipeline.model.schema import Schema, with_tuples
from pipeline.selection.answer import result_of
from pipeline.store import fields
from pipeline.store.fields import Run

BASELINES = ("constant", "linear", "boosting")
# The modules that pickled studies and estimators name, and where their classes are now.
MOVED = {
    "models.base": "study.delivered",
    "training.penalties": "learners.training.penalties",
    "study.intervals": "model.intervals",
    **{f"models.{name}": f"learners.{name}" for name in ("mlp", "linear", "legendre", "custom")},
    **{f"settings.{name}": f"core.settings.{name}" for name in ("code", "loss", "search")},
    **{f"data.{name}": f"model.{name}" for name in ("schema", "encoder")},
}
log = logging.getLogger(__name__)


def result(name: str, selection: Run, runs: Sequence[Run]) -> Result:
    """Runs that were deleted in the UI still count. Of two for one trial, the live one does."""
    tags, fits = selection.tags, {}
    skipped = set(fields.tagged(tags, fields.SKIPPED) or ())  # by a timeout
    numbers = set(range(int(tags[fields.TRIALS]) + len(skipped))) - skipped
    for run in sorted(runs, key=lambda run: (run.active, run.started)):
        searched = run.kind == "trial" and run.trial in numbers  # and not by a later extension
        on_path = run.kind == "path" and run.tags[fields.SELECTION] == selection.result
        if (searched or on_path) and run.is_whole:
            fits[run.trial] = _fit(run)
    if selection.trial not in fits or not numbers & fits.keys():
        raise OccamError(
            f"The runs of study {name} no longer give its winner. Run its sweep command again, "
            "which restores them."
        )
    target = fields.tagged(tags, fields.TARGET)
    return result_of(
        [fits[number] for number in sorted(fits.keys() & numbers)],
        [fits[number] for number in sorted(fits.keys() - numbers)],
        id=selection.result,
        settings=nest(fields.decode(selection.params)) | {"name": name},
        fingerprint=tags[fields.FINGERPRINT],
        target=target and Target(**target),
        evidence=_evidence(_numbers(selection), fields.tagged(tags, fields.DELIVERY)),
        provenance=fields.under(fields.PROVENANCE, tags),
    )


def summary(selection: Run) -> dict[str, Any] | None:
    """What `occam studies` lists, without reading the trials' runs. None if a metric needs them."""
    if selection.params.get("metric.kind", "loss") != "loss":
        return None
    trials, best = int(selection.tags[fields.TRIALS]), _numbers(selection)
    about: dict[str, Any] = {
        "trials": trials,
        "model": selection.params["model.kind"],
        "metric": None,
    }
    about["delivered_E_out"] = best.get("final/E_out")
    about["figures"] = {
        "winner's E_val": best.get("best/E_val"),
    }
    if "final/E_out" in best:
        of = "winner's" if about["model"] == "function" else "delivered"
        about["figures"][f"{of} E_out"] = best["final/E_out"]
    return about | {key: best.get(f"best/{key}") for key in ("lam", *ERRORS)}


def _numbers(run: Run) -> dict[str, float]:
    """MLflow stores infinity as the largest float."""
    return {
        fields.unescape(key): value * math.inf if abs(value) == sys.float_info.max else value
        for key, value in run.metrics.items()
    }


def _fit(run: Run) -> Fit:
    tags, held = run.tags, _numbers(run)
    own = {key: value for key, value in held.items() if not fields.is_bookkeeping(key)}
    metrics = {key.removeprefix(fields.RETURNED): value for key, value in own.items()}
    like = int(tags[fields.LIKE]) if fields.LIKE in tags else None
    thresholds = fields.tagged(tags, fields.THRESHOLDS) or fields.tagged(tags, "occam.bars") or ()
    score = Score(
        Trial(run.trial, fields.decode(run.params), (*thresholds,), early=like is None, like=like),
        fields.tagged(tags, fields.STATUS),
        metrics.get("E_val", math.inf),
        held.get("E_val_se", 0.0),
        int(held.get("step", 0)),
        (int(held["steps_run"]),) if "steps_run" in held else (),
        metric=held.get("score"),
        metric_se=held.get("score_se", 0.0),
        cause=tags.get(fields.CAUSE, ""),
    )
    remarks = {fields.unescape(k): text for k, text in fields.under(fields.REMARK, tags).items()}
    made_in, seconds = tags.get(fields.ENVIRONMENT, ""), held.get("seconds", 0.0)
    return Fit.from_flat(score, metrics, environment=made_in, seconds=seconds, remarks=remarks)


def _evidence(metrics: Mapping[str, float], delivery: Any) -> Evidence | None:
    groups: dict[str, Any] = defaultdict(dict)
    for key, value in metrics.items():
        name, _, inner = key.partition("/")
        groups[name][inner] = value
    corrected, lams, final = groups["corrected"], groups["lam_range"], groups["final"]
    if not corrected:
        return None
    final.pop("E_val_corrected")
    members = {
        int(trial): weight for trial, weight in groups["members"].items() if trial.isdecimal()
    }
    return Evidence(
        int(groups["best"]["trial"]),
        members,
        corrected["raw"],
        Estimate(corrected["mean"], corrected["low"], corrected["high"]),
        corrected["ensemble_gain"],
        {name: Comparison(**groups[name]) for name in BASELINES if name in groups},
        (lams["low"], lams["high"]) if lams else None,
        Copies(**groups["test_copies"]) if "test_copies" in groups else None,
        HeldOut.from_flat(final),
        Estimate(**groups["corrected_score"]) if "corrected_score" in groups else None,
        groups["decision"].get("threshold"),
        delivery and Delivery(**with_tuples(delivery)),
    )


def trial(stored: dict[str, Any]) -> dict[str, Any]:
    """A trial in a wave. Format 1 calls its thresholds `bars`."""
    return {"thresholds" if key == "bars" else key: value for key, value in stored.items()}


def model(
    stored: dict[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """A model's two files as format 3 has them, but for the predictors, which its family gives."""
    if stored["format"] > 2:
        return stored, arrays
    if stored["format"] == 1:  # which delivered one trial
        stored["parts"] = [{"params": stored["params"], "share": 1.0}]
        arrays = {f"0.{key}": values for key, values in arrays.items()}
    loss = Goal.of(stored["recipe"] | {"space": {}}).loss
    return stored | {
        "members": [part | {"predictor": {"order": None}} for part in stored["parts"]],
        "link_name": loss_function(len(stored["schema"]["classes"]), loss).link_name,
        "family": stored["recipe"]["model"],
        "factors": stored.get("threshold") and above(stored["threshold"]),
    }, arrays


def same_schema(ours: Schema, stored: Schema) -> bool:
    """Format 1 kept no ranges or units, and its models stay as they are for want of those."""
    if any(column.span for column in stored.columns):
        return ours == stored
    now, then = (
        (s.names, s.target, s.classes, [(c.name, c.kind, c.levels) for c in s.columns])
        for s in (ours, stored)
    )
    return now == then


def has_derived_name(name: str, header: Mapping[str, Any]) -> bool:
    """Whether an earlier format named this study, by a digest that today's defaults do not give."""
    return header.get("format") in (1, 2) and name.endswith(f"-{header['identity'][:8]}")


def with_its_defaults(given: Any, mixed: bool) -> Any:
    """With `auto` as it was meant then: no words, every copy in the search and, in format 1,
    `mixed` on some processors."""
    meant: dict[str, dict[str, Any]] = {"data": {"words": 0}, "model": {"search_copies": None}}
    meant["model"] |= {"precision": "mixed"} if mixed else {}
    for name, values in meant.items():
        group = getattr(given, name)
        autos = {key: v for key, v in values.items() if getattr(group, key, None) == "auto"}
        given = replace(given, **{name: replace(group, **autos)})
    return given


def with_its_rule(settings: Any, finished: Mapping[str, Any]) -> Any:
    """A finished study of format 1 keeps its answer under the defaults that came after it."""
    if "deliver" in finished:
        return settings
    rule = finished["rule"] if settings.rule == "path" else settings.rule
    said = "Study %s is of release 0.1, and keeps rule=%s deliver=winner until it is extended."
    log.info(said, settings.name, rule)
    return replace(settings, rule=rule, deliver="winner")


def let_pickles_load() -> None:
    def find(module: str, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(f"pipeline.{module}"), name)

    for old, new in MOVED.items():
        stand_in = sys.modules.setdefault(f"pipeline.{old}", ModuleType(f"pipeline.{old}"))
        vars(stand_in)["__getattr__"] = partial(find, new)


def unpickled_model(old: Any) -> Model:
    """The model in a pickled estimator."""
    from pipeline.learners.families import as_trained

    members = [Member(part.params, Predictor(None), part.weights, part.share) for part in old.parts]
    link, family = loss_function(len(old.schema.classes), old.loss).link_name, old.recipe.model
    rest = {key: value for key, value in vars(old).items() if key in (*PLAIN, "intervals")}
    rest["factors"] = vars(old).get("threshold") and above(old.threshold)
    made = Model(old.schema, old.encoders, members, link, plain(family), **rest)
    return as_trained(made, getattr(family, "source", None))
