"""Settling every `auto` from the data and the machine, and refusing pairings that cannot work."""

import logging
import shutil
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from pipeline.core import custom
from pipeline.core.metrics import FOR_NUMBERS
from pipeline.core.own_metrics import OwnMeasure, measure_for
from pipeline.core.provenance import card
from pipeline.core.settings.check import SYNONYMS
from pipeline.core.settings.search import Pruner
from pipeline.core.settings.space import DOMAINS, Choice, Conditions, Interval, Space, is_swept
from pipeline.core.split import Split
from pipeline.data.dataset import Dataset
from pipeline.errors import InputError, suggestion
from pipeline.executors.resources import available_cores
from pipeline.learners.family import Problem
from pipeline.learners.function import Function
from pipeline.search.conditions import check_conditions, queued
from pipeline.search.space import at_share, grid_numbers, grid_size, largest
from pipeline.study.settings import MAX_TRIALS, Settings

# Keys that only one kind of their group reads.
READ_BY = {
    "validation": {"folds": "kfold", "share": "holdout"},
    "sampler": {"startup": "tpe", "multivariate": "tpe"},
    "pruner": {"keep": "quantile", "warmup": "quantile"},
    "stopping": {"patience": "early"},
}
UNASKED = Pruner(kind="auto", keep=0.75, warmup=0.2)  # conf/pruner/auto.yaml
TRIED_ROWS = 50_000
WORKER_BYTES = 2**28  # an interpreter, and a full stack of small trials
# On an H100: the seconds to start, its speed in cores, and the seconds for a step of any size.
GPU_START, GPU_CORES, GPU_STEP = 6.0, 25, 4e-4
log = logging.getLogger(__name__)


def resolve(settings: Settings, dataset: Dataset) -> Settings:
    objective = isinstance(settings.model, Function)
    _check_pairings(settings, dataset, objective)
    if objective:  # which has no λ of Occam's, and leaves no model
        settings = replace(settings, lam_path=False, deliver="winner", refit=False)
    schema = dataset.schema
    tier = settings.model.tier(dataset.rows, len(schema.classes))
    numeric = sum(len(c.slots) for c in schema.columns if c.kind in ("numeric", "date"))
    pixel = dataset.largest_pixel if dataset.table_order else 0
    loss = settings.loss.resolved(
        len(schema.classes), settings.metric.kind, dataset.y, dataset.test_y
    )
    problem = Problem(dataset.rows, numeric, len(schema.classes), dataset.synthetic, pixel, loss)
    penalty = settings.regularizer.resolved(dataset.synthetic, tier.space | settings.space)
    settings = replace(
        settings, model=settings.model.resolved(problem, penalty), regularizer=penalty, loss=loss
    )
    space = _space(settings, tier.space)
    check_conditions(space, settings.when)
    queue = tuple(queued(space, params) for params in settings.queue)
    trials = (tier.trials or 128) if settings.trials == "auto" else settings.trials
    if settings.sampler.kind == "grid":
        trials = _grid(space, settings.when)
        if queue:
            raise InputError("sampler=grid runs every point anyway. Drop queue.")
        if settings.trials not in ("auto", trials):
            log.warning("trials has no effect: sampler=grid runs all its %d points.", trials)
    elif not (any(map(is_swept, space.values())) or _suggests(settings)):
        trials = 1
        if settings.trials not in ("auto", 1):
            log.warning("trials has no effect: every key of the space is fixed, so there is one.")
    if settings.pruner.kind == "auto":
        whole = settings.sampler.kind == "grid" and settings.pruner == UNASKED
        pruner = Pruner() if whole else replace(settings.pruner, kind="quantile")
        settings = replace(settings, pruner=pruner)
    kind: Any = dataset.validation
    settings = replace(
        settings,
        space=space,
        queue=queue,
        trials=trials,
        validation=replace(dataset.settings, kind=kind),
    )
    by_time = dataset.units.ordered and not dataset.own_test
    refit = by_time if settings.refit == "auto" else settings.refit
    if settings.deliver == "auto":  # one λ's model, where that is what was asked for
        single = settings.rule == "one_se" or settings.model.closed_form
        settings = replace(settings, deliver="winner" if single else "ensemble")
    return replace(settings, refit=refit, direction=_direction(settings, dataset))


def _suggests(settings: Settings) -> bool:
    """Whether the objective may ask for its params as it runs."""
    model, open_ended = settings.model, not settings.space or settings.trials != "auto"
    return isinstance(model, Function) and open_ended and "trial" in custom.keywords(model)


def _direction(settings: Settings, dataset: Dataset) -> Any:
    """The user's metric shows its own, on a sample of the rows."""
    measure, given = measure_for(settings.metric, False), settings.direction
    given = given[0] if isinstance(given, tuple) and len(given) == 1 else given
    if not isinstance(measure, OwnMeasure) or settings.scoring == 2:
        return "minimize" if given == "auto" else given
    rows = slice(None, None, -(-dataset.rows // TRIED_ROWS))
    weight = None if dataset.weight is None or dataset.balanced else dataset.weight[rows]
    found = measure.direction(dataset.y[rows], weight, dataset.schema.classes)
    if given not in ("auto", found):
        raise InputError(
            f"direction={given} would favour bad predictions over perfect ones by this metric. "
            "Leave direction out."
        )
    return found


def _check_pairings(settings: Settings, dataset: Dataset, objective: bool) -> None:
    if not objective and (own := settings.when.keys() & DOMAINS):
        raise InputError(f"Every trial needs {min(own)}, so it cannot depend on another key.")
    if not objective and not dataset.rows:
        raise InputError(
            f"data=none is for objective=FILE.py:NAME, not model={settings.model.kind}."
        )
    if not dataset.rows and (settings.loss.kind, settings.metric.kind) != ("auto", "loss"):
        raise InputError(
            "loss and metric need data. Without any, the objective returns E_val itself."
        )
    if dataset.rows and isinstance(settings.direction, tuple):
        raise InputError("Several directions are for an objective that brings its own data.")
    if settings.trial_timeout and not objective:
        raise InputError("trial_timeout is for your own objective. Use timeout.")
    if objective and (settings.deliver in ("ensemble", "networks") or settings.refit is True):
        raise InputError("An objective leaves no model to deliver or refit. Drop that setting.")
    if (
        settings.direction == "maximize"
        and dataset.rows
        and settings.metric.kind not in ("custom", "scorer")
    ):
        raise InputError(
            "direction is for what your own metric returns, or your own objective without data. "
            "Occam knows the direction of its losses and metrics, so leave it out."
        )


def point_out_idle_keys(settings: Settings) -> None:
    """Not refused: with validation=auto, or under -m, one set of keys serves several kinds."""
    if getattr(settings.loss, "level", 0.5) != 0.5 and settings.metric.kind in FOR_NUMBERS:
        log.warning(
            "metric=%s favours models that stop short of the quantile. Leave it out to get that.",
            settings.metric.kind,
        )
    for name, readers in READ_BY.items():
        group = getattr(settings, name)
        for key, reader in readers.items():
            if group.kind != reader and getattr(group, key) != getattr(type(group), key):
                said = f"{name}.{key} has no effect with {name}={group.kind}"
                log.warning("%s. It needs %s=%s.", said, name, reader)


def _space(settings: Settings, defaults: Space) -> Space:
    """The keys that this model uses, from the user or else from the defaults."""
    model, given, space = settings.model, settings.space, defaults | settings.space
    keys = model.space_keys(space, settings.regularizer)
    for key in (key for key in given if key not in keys):
        if key == "lam" and "C" in keys:
            raise InputError("space.C and space.lam are two ways to set one thing. Drop one.")
        if key in DOMAINS:
            how = " in closed form" if settings.model.closed_form else ""
            raise InputError(
                f"space.{key} has no effect on model={model.kind}{how} with regularizer="
                f"{settings.regularizer.kind}, which uses {', '.join(keys)}. Leave it out."
            )
        near = suggestion(SYNONYMS.get(key, f"space.{key}"), [f"space.{k}" for k in keys])
        raise InputError(f"space.{key} is not a setting. {near}")
    if "frequency" not in given and (settings.sampler.kind == "grid" or "frequency" not in space):
        space["frequency"] = Choice(values=(1.0,))  # a grid should not have to list it
    if missing := [key for key in keys if key not in space]:
        raise InputError(f"model={model.kind} has no default for space.{missing[0]}. Give it one.")
    return {key: space[key] for key in keys}


def _grid(space: Space, when: Conditions) -> int:
    endless = [
        key for key, d in space.items() if isinstance(d, Interval) and (d.log or not d.integer)
    ]
    if endless:
        names = ", ".join(f"space.{key}" for key in endless)
        raise InputError(
            f"sampler=grid needs listed values, and these are intervals: {names}. Give each a "
            "value or a list, as in space.lam=0.01,0.1,1, or use sampler=qmc."
        )
    if (size := grid_size(space)) > MAX_TRIALS:
        raise InputError(f"The grid has {size:,} points, over {MAX_TRIALS:,}. List fewer values.")
    return len(grid_numbers(space, when))


def uses_gpu(settings: Settings, split: Split) -> bool:
    if settings.learner.device == "cpu":
        return False
    if settings.device == "cuda":
        # Where both look right, only the worker spends seconds on importing torch.
        if card() == "unknown" or version("torch").endswith("+cpu"):
            from pipeline.learners.training.stacked.gpu import require_card

            require_card()
        return True
    if not (shutil.which("nvidia-smi") and gpu_pays(settings, split)):
        return False
    import torch

    return torch.cuda.is_available()


def gpu_pays(settings: Settings, split: Split) -> bool:
    typical = {key: at_share(d, 0.5) for key, d in settings.space.items()}
    trials, learner = int(settings.trials), replace(settings, device="cpu").learner
    work = trials * learner.cost(typical, split).seconds
    steps = -(-trials // settings.sampler.wave) * learner.cost(largest(settings.space), split).steps
    cores = available_cores() if settings.workers == "auto" else settings.workers
    return steps > 0 and GPU_START + max(work / GPU_CORES, steps * GPU_STEP) < work / cores


def worker_count(settings: Settings, split: Split, free: int) -> int:
    """As many as asked for, or as there are cores, while their data and stacks fit in memory."""
    folds = [*split.folds, *([split.whole] if split.whole else [])]
    data = sum(rows.x.nbytes for fold in folds for rows in (fold.train, fold.val, fold.test))
    trial = settings.learner.cost(largest(settings.space), split).memory
    wanted = available_cores() if settings.workers == "auto" else settings.workers
    if settings.executor.kind == "ray":  # each stack is weighed against the cluster's own nodes
        return wanted
    if data + trial > free:
        fix = "space.order" if settings.model.closed_form else "space.width or space.depth"
        raise InputError(
            f"The largest trial needs {(data + trial) / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free. Lower {fix}, model.batch_size or validation.folds."
        )
    fitting = max(1, free // (data + trial + WORKER_BYTES))
    return min(wanted, fitting)
