"""Settling every `auto` from the data, and refusing pairings that cannot work."""

import logging
import shutil
from dataclasses import replace

from pipeline.core.models import is_closed_form
from pipeline.core.regularizers import build_regularizer
from pipeline.data.dataset import Dataset
from pipeline.errors import InputError, suggestion
from pipeline.search.space import grid_size
from pipeline.settings.check import SYNONYMS
from pipeline.settings.model import LinearModel, ModelSettings, NetworkModel, Tier, Tikhonov
from pipeline.settings.space import DOMAINS, Choice, Interval, Space, ends
from pipeline.settings.study import MAX_TRIALS, Settings
from pipeline.split import Scaling
from pipeline.study import custom
from pipeline.tracking.provenance import has_bfloat16

# Keys that only one kind of their group reads.
READ_BY = {
    "validation": {"folds": "kfold", "share": "holdout"},
    "sampler": {"startup": "tpe", "multivariate": "tpe"},
    "pruner": {"keep": "quantile", "warmup": "quantile"},
    "stopping": {"patience": "early"},
}
log = logging.getLogger(__name__)

MOST_WAVES = 256  # in an embedding; more would dominate the cost on a wide table


def resolve(settings: Settings, dataset: Dataset) -> Settings:
    tier = _tier(settings.model, dataset.rows)
    settings = custom.with_keys(settings, tier.space)
    model = _model(settings, dataset, tier)
    regularizer = settings.regularizer
    if regularizer.biases == "auto":
        regularizer = replace(regularizer, biases=dataset.synthetic)
    if isinstance(regularizer, Tikhonov) and not isinstance(model, LinearModel):
        raise InputError(
            f"regularizer=tikhonov weighs features by their order, and model={model.kind} has "
            "none. Use model=legendre or model=linear, or regularizer=l2."
        )
    settings = replace(settings, model=model, regularizer=regularizer)
    space = _space(settings, tier)
    trials = (tier.trials or 128) if settings.trials == "auto" else settings.trials
    if settings.sampler.kind == "grid":
        trials = _grid(space)
        if settings.trials not in ("auto", trials):
            log.warning("trials has no effect: sampler=grid runs all its %d points.", trials)
    validation = replace(dataset.settings, kind=dataset.validation)  # type: ignore[arg-type]
    device = "cuda" if _use_gpu(settings, space) else "cpu"
    settings = replace(settings, space=space, trials=trials, validation=validation, device=device)  # type: ignore[arg-type]
    _point_out_idle_keys(settings)
    return settings


def _point_out_idle_keys(settings: Settings) -> None:
    """Not refused: with validation=auto, or under -m, one set of keys serves several kinds."""
    for name, readers in READ_BY.items():
        group = getattr(settings, name)
        for key, reader in readers.items():
            if group.kind != reader and getattr(group, key) != getattr(type(group), key):
                said = f"{name}.{key} has no effect with {name}={group.kind}"
                log.warning("%s. It needs %s=%s.", said, name, reader)


def _tier(model: ModelSettings, rows: int) -> Tier:
    merged = Tier(rows=0)
    for tier in model.by_size:
        if tier.rows <= rows:
            merged = Tier(
                rows=tier.rows,
                trials=tier.trials or merged.trials,
                batch_size=tier.batch_size or merged.batch_size,
                copies=tier.copies or merged.copies,
                space=merged.space | tier.space,
            )
    return merged


def _model(settings: Settings, dataset: Dataset, tier: Tier) -> ModelSettings:
    model = replace(settings.model, by_size=())
    if isinstance(model, LinearModel):
        model = _solver(model, settings, dataset)
    if model.scaling == "auto":
        # Standardising a pixel that is nearly always dark would blow it up.
        top = dataset.largest_pixel if dataset.table_order else 0
        scaling: Scaling = "standard" if not top else "none" if top <= 32 else "range"
        model = replace(model, scaling="none" if dataset.synthetic else scaling)
    if model.batch_size == "auto":
        model = replace(model, batch_size=tier.batch_size or "full")
    if isinstance(model, NetworkModel) and model.embedding == "auto":
        columns = [c for c in dataset.schema.columns if c.kind not in ("categorical", "boolean")]
        numeric = sum(len(column.slots) for column in columns)
        model = replace(model, embedding=numeric and min(4, MOST_WAVES // numeric))
    if model.copies == "auto":
        model = replace(model, copies=tier.copies or 1)
    if is_closed_form(model):
        return replace(model, precision="float64")
    if model.precision == "auto":
        reduce = isinstance(model, NetworkModel) and settings.device == "cpu" and has_bfloat16()
        model = replace(model, precision="mixed" if reduce else "float32")
    return model


def _solver(model: LinearModel, settings: Settings, dataset: Dataset) -> LinearModel:
    obstacle = None
    if dataset.task != "regression":
        obstacle = "log loss (the target holds classes; data.task=regression reads it as numbers)"
    elif settings.regularizer.kind not in ("l2", "tikhonov"):
        obstacle = f"regularizer={settings.regularizer.kind}"
    if obstacle and model.solver == "closed_form":
        raise InputError(f"There is no closed form for {obstacle}. Use model.solver=gradient.")
    if model.solver != "auto":
        return model
    return replace(model, solver="gradient" if obstacle else "closed_form")


def _space(settings: Settings, tier: Tier) -> Space:
    """The keys that this model uses, in a fixed order, from the user or else from the tier."""
    model, given = settings.model, settings.space
    closed = is_closed_form(model)
    keys = ["depth", "width"] if isinstance(model, NetworkModel) else []
    keys += ["order"] if model.kind == "legendre" else []
    keys += ["C" if closed and "C" in given else "lam"]
    keys += [] if closed else ["iterations", "lr"]
    keys += ["frequency"] if isinstance(model, NetworkModel) and model.embedding else []
    keys += build_regularizer(settings.regularizer).keys
    keys += [key for key in custom.space_keys(model, tier.space | given) if key not in keys]
    for key in given:
        if key == "lam" and "C" in keys:
            raise InputError("space.C and space.lam are two ways to set one thing. Drop one.")
        if key not in keys and key in DOMAINS:
            how = " in closed form" if closed else ""
            raise InputError(
                f"space.{key} has no effect on model={model.kind}{how} with regularizer="
                f"{settings.regularizer.kind}, which uses {', '.join(keys)}. Leave it out."
            )
        if key not in keys:
            near = suggestion(SYNONYMS.get(key, f"space.{key}"), [f"space.{k}" for k in keys])
            raise InputError(f"space.{key} is not a setting. {near}")
    space = tier.space | given
    if "frequency" not in given and (settings.sampler.kind == "grid" or "frequency" not in space):
        space["frequency"] = Choice(values=(1.0,))  # a grid should not have to list it
    if missing := [key for key in keys if key not in space]:
        raise InputError(f"model={model.kind} has no default for space.{missing[0]}. Give it one.")
    return {key: space[key] for key in keys}


def _grid(space: Space) -> int:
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
    return size


def _use_gpu(settings: Settings, space: Space) -> bool:
    """`auto` takes a GPU for large stacks: narrow, scattered trials would wait on launches."""
    if settings.device == "cpu" or is_closed_form(settings.model):
        return False
    wide = "width" in space and ends(space["width"])[1] >= 128
    helps = wide or settings.sampler.kind == "grid"
    if settings.device == "auto" and not (helps and shutil.which("nvidia-smi")):
        return False
    import torch

    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda needs a GPU, and torch sees none. Use device=cpu.")
    return torch.cuda.is_available()
