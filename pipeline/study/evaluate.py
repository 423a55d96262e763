"""A delivered model on labelled rows, by the function that gives a sweep's own test figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.core.custom import named_again
from pipeline.core.own_metrics import OwnMeasure
from pipeline.core.result import Goal, Result
from pipeline.core.scoring import Scorer
from pipeline.core.settings.code import Code
from pipeline.core.settings.data import TableData, Validation
from pipeline.core.split import Fold, Rows, Split, in_fewer_blocks
from pipeline.core.uncertainty import interval
from pipeline.data.files import read_table
from pipeline.data.layout import Hints
from pipeline.data.reader import Reader
from pipeline.data.table import Part, labelled
from pipeline.errors import InputError
from pipeline.model import Array
from pipeline.model.model import Model
from pipeline.model.review import Review, listed
from pipeline.model.schema import name_key
from pipeline.selection.answer import by_class, plain_metrics
from pipeline.selection.bootstrap import FEWEST_BLOCKS

USUAL_LEVEL = 0.9


@dataclass(frozen=True)
class Tested:
    """A model's outputs on the rows that can be scored."""

    result: Result
    model: Model
    goal: Goal  # with any code of the user's
    part: Part
    places: Array  # of those rows among all that were given
    outputs: Array
    notes: list[str]


def tested(
    result: Result, model: Model, codes: Mapping[str, Code], given: Path | pd.DataFrame
) -> Tested:
    schema, data, goal = model.schema, result.settings["data"], result.goal
    named = {
        k: named_again(getattr(goal, k), k, codes[k]) for k in codes.keys() & {"loss", "metric"}
    }
    order = {key: result.settings["validation"].get(key) for key in ("group", "time")}
    notes: list[str] = []
    if isinstance(given, Path):
        labels = [schema.target, order["group"], *(c.name for c in schema.columns if c.is_spelt)]
        hints = Hints(schema.names, schema.decimal, labels, schema.encoding, schema.separator)
        frame = read_table(given, TableData(), hints, notes)
    else:
        frame = given.reset_index(drop=not any(given.index.names), allow_duplicates=True)
    options = TableData(target=schema.target, weight=data.get("weight"), missing=schema.missing)
    validation = Validation(**{key: name for key, name in order.items() if name in schema.names})
    options = replace(options, day_first=data.get("day_first"))
    reader = Reader(options, validation, pd.DataFrame(columns=schema.names), notes)
    frame, part = labelled(reader, schema, frame, "given")
    (review := Review(schema)).add(frame, part.x)
    notes += review.lines()
    if not (known := ~np.isnan(part.y)).any():
        raise InputError(
            f"No row has a class of the model's: {listed([*map(str, schema.classes)])}."
        )
    if unknown := (~known).sum():
        notes.append(f"{unknown:,} rows are not scored, as the model does not know their class.")
    part = part.take(known)
    if reader.balanced:
        part = part._replace(weight=_balancing(result, model, part.y.astype(int)))
    outputs = model.outputs(part.x)
    return Tested(
        result, model, replace(goal, **named), part, frame.index[known].to_numpy(), outputs, notes
    )


def _balancing(result: Result, model: Model, y: Array) -> Array:
    """By the classes' sizes in training, where they are known, and otherwise in these rows."""
    delivery = result.evidence and result.evidence.delivery
    known = delivery and len(delivery.class_rows) == len(model.schema.classes)
    return 1 / np.array(delivery.class_rows if delivery and known else np.bincount(y))[y]


def _scorer(own: Tested, judge: Tested, part: Part) -> Scorer:
    """Of `own`'s model, by the loss, the metric and the weights of `judge`'s study."""
    labels, goal, target = own.model.schema.classes, judge.goal, judge.result.target
    weight = judge.result.settings["data"].get("weight")
    rows = Rows(part.x[:, :0], part.y, None if weight is None else part.weight / part.weight.mean())
    block, blocks = part.units.blocks()
    first = len(labels) == 2 and target and target.positive == str(labels[0])
    split = Split(
        folds=(Fold(rows, rows, rows, block),),
        whole=None,
        classes=len(labels),
        numeric=0,
        blocks=blocks,
        test_block=block,
        balanced=weight == "balanced",
        loss=goal.loss,
        metric=goal.metric,
        directions=goal.directions,
        labels=labels,
        positive=int(not first),
        factors=own.model.factors,
    )
    scorer = Scorer(split)
    return Scorer(in_fewer_blocks(split)) if isinstance(scorer.measure, OwnMeasure) else scorer


def figures(own: Tested, level: float | None = None) -> dict[str, Any]:
    """As `final` has them, with the study's `metric` and the `coverage` of its intervals."""
    scorer = _scorer(own, own, own.part)
    with np.errstate(all="ignore"):
        found = scorer.held_out(own.outputs, by_class=True)
    metrics, labels, name = (
        plain_metrics(found),
        [*map(str, own.model.schema.classes)],
        own.goal.metric.label,
    )
    ends = [found.metrics.get(f"metric/{end}", 0.0) for end in ("low", "high")]
    metric = {"name": name, "out": metrics.get(name), "out_interval": _span(*ends)}
    return {
        "study": own.result.settings["name"],
        "rows": len(own.places),
        "loss": "weighted " * (scorer.val.weight is not None) + scorer.loss.name,
        "weighted": scorer.val.weight is not None and not scorer.split.balanced,
        "E_out": found.E_out,
        "E_out_interval": _span(found.E_out_low, found.E_out_high),
        "metrics": metrics,
        "metric": metric if scorer.measure else None,
        "positive": labels[scorer.split.positive] if len(labels) == 2 else None,
        "classes": [*map(asdict, by_class(found, labels))],
        "coverage": _coverage(own, level),
        "notes": own.notes,
    }


def _span(low: float, high: float) -> list[float] | None:
    return [low, high] if low < high else None


def _coverage(own: Tested, level: float | None) -> dict[str, float] | None:
    """None where no level was asked for, and the model has no interval of the usual one."""
    model, (x, y, _, weight) = own.model, own.part
    try:
        low, high = model.ends(
            x, model.decisions(own.outputs), USUAL_LEVEL if level is None else level
        )
    except InputError:
        if level is None:
            return None
        raise
    share, width = np.average([(low <= y) & (y <= high), high - low], 1, weight).tolist()
    return {"level": level or USUAL_LEVEL, "share": share, "width": width}


def difference(first: Tested, second: Tested) -> dict[str, Any]:
    """The second less the first, by what the first study chose by, on the rows that both score."""
    sides, names = (first, second), [side.result.settings["name"] for side in (first, second)]
    kinds = [(name_key(s.model.schema.target), bool(s.model.schema.classes)) for s in sides]
    if kinds[0] != kinds[1] or not len(common := np.intersect1d(first.places, second.places)):
        raise InputError(f"{' and '.join(names)} predict different things. Evaluate each alone.")
    judged, losses = first.part.take(np.isin(first.places, common)), []
    for side in sides:
        kept = np.isin(side.places, common)
        scorer, outputs = (
            _scorer(side, first, judged._replace(y=side.part.y[kept])),
            side.outputs[:, kept],
        )
        if scorer.loss.link_name != side.model.link_name:
            outputs = scorer.loss.targets(side.model.values(outputs))
        losses.append(scorer.errors(outputs, scorer.val, scorer.split.test_block))
    gap, blocks = losses[1] - losses[0], scorer.split.test_block
    low, high = interval(gap, blocks, positive=False)
    clear = blocks.max() + 1 >= FEWEST_BLOCKS and (low > 0 or high < 0)
    before, after = (first.goal.shown(float(own.mean())) for own in losses)
    scale = (after - before) / (gap.mean() or 1)  # from errors to the metric's own unit and sign
    return {
        "by": first.goal.metric.label if scorer.measure else "E_out",
        "rows": len(common),
        "mean": after - before,
        "interval": _span(*sorted([float(low * scale), float(high * scale)])),
        "better": names[int(high < 0)] if clear else None,
    }
