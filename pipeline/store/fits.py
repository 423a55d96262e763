"""Fits as JSON, and a wave of them as one archive of plain arrays."""

import io
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from zipfile import ZipFile

import numpy as np

from pipeline.core.trial import Fit, Score, Trial
from pipeline.model.schema import with_tuples
from pipeline.store import legacy

ARRAYS = ("block_losses", "predictions")
Wave = tuple[list[Fit], dict[str, Any]]  # with a copy of its study's header


def to_json(fit: Fit, curves: bool = True) -> dict[str, Any]:
    score = vars(fit.score) | {"trial": vars(fit.score.trial)}
    return {
        "score": score if curves else score | {"steps": fit.score.steps[-1:], "curve": ()},
        "metrics": fit.flat_metrics(),
        "curves": fit.curves if curves else {},
        **({"logged": fit.logged} if curves and fit.logged else {}),
        **{key: getattr(fit, key) for key in ("environment", "seconds", "remarks")},
    }


def from_json(stored: dict[str, Any], **arrays: Any) -> Fit:
    score = with_tuples(stored["score"])
    score["trial"] = Trial(**with_tuples(legacy.trial(score["trial"])))
    rest = {
        key: stored[key] for key in ("environment", "seconds", "remarks", "logged") if key in stored
    }
    curves = with_tuples(stored["curves"])
    return Fit.from_flat(Score(**score), stored["metrics"], curves=curves, **rest, **arrays)


def pack(fits: Sequence[Fit], header: dict[str, Any]) -> bytes:
    arrays: dict[str, Any] = {}
    for i, fit in enumerate(fits):
        arrays |= {f"{i}.{key}": a for key in ARRAYS if (a := getattr(fit, key)) is not None}
        arrays |= {f"{i}.weights.{key}": value for key, value in (fit.weights or {}).items()}
    for key, value in ("fits", [*map(to_json, fits)]), ("study", header):
        arrays[key] = np.frombuffer(json.dumps(value).encode(), np.uint8)
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    return content.getvalue()


def unpack(content: bytes) -> Wave:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        arrays = dict(file)
    weights: dict[int, dict[str, Any]] = defaultdict(dict)
    for name in (name for name in arrays if ".weights." in name):
        place, _, key = name.split(".", 2)
        weights[int(place)][key] = arrays[name]
    fits = [
        from_json(stored, weights=weights.get(i), **{k: arrays.get(f"{i}.{k}") for k in ARRAYS})
        for i, stored in enumerate(json.loads(arrays["fits"].tobytes()))
    ]
    return fits, json.loads(arrays["study"].tobytes())


def unpack_if_sound(content: bytes) -> Wave | None:
    with suppress(Exception):  # a damaged archive fails in many ways
        if ZipFile(io.BytesIO(content)).testzip() is None:
            return unpack(content)
    return None
