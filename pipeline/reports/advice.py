"""What to try next, each as a whole command. Like the verdict, it never rests on a test row."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.core.settings.space import DOMAINS, ends, is_swept
from pipeline.reports import commands
from pipeline.reports.findings import SIZES, Findings
from pipeline.reports.text import counted
from pipeline.reports.verdict import TITLES, Kind, missed_classes, verdict
from pipeline.selection.rules import finished
from pipeline.store.store import Store

SAME_STUDY = {"trials", "timeout"}  # any other change makes a new one
# The groups of settings that no longer fit once a key has changed.
OUTDATED = {
    "model": ("model", "space", "when", "regularizer", "sampler", "objective"),
    "metric": ("metric", "direction"),
}
Idea = tuple[str, ...]  # why, and then any overrides


@dataclass(frozen=True)
class Step:
    why: str
    words: Sequence[str]  # after `occam sweep`
    whole: bool  # or else only what changes, for a study that was given Python objects

    def command(self, store: Store) -> str:
        if self.whole:
            return commands.program_folder() + commands.command(store, "sweep", *self.words)
        return f"# in pipeline.sweep, set {' and '.join(self.words)}".replace("=null", "=None")


@dataclass(frozen=True)
class Advice:
    trial: int  # the winner that it is about
    verdict: str
    reason: str
    steps: list[Step]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Advice":
        return cls(**{**stored, "steps": [Step(**step) for step in stored["steps"]]})


def advise(found: Findings) -> Advice:
    kind, reason = verdict(found)
    ideas = [*_problems(found)]
    if len(found.fits) >= found.config["trials"]:  # a search that was cut short shows too little
        ideas += [*_remedies(found, kind), *_alternatives(found)]
    if kind != "none" and (kind in ("overfits", "noise") or not ideas):
        ideas.append(("More rows or better inputs are the surest gain.",))
    steps = [_step(found, why, changes) for why, *changes in ideas]
    return Advice(found.answer.best.trial, TITLES[kind], reason, steps)


def _step(found: Findings, why: str, changes: list[str]) -> Step:
    """The study's own words, less those that the changes replace or that no longer fit."""
    if not changes:
        return Step(why, [], True)
    key = _key(changes[0])
    if key not in SAME_STUDY and (found.named or _has_config_file(found)):
        mark = zlib.crc32(changes[0].encode()) % 2**16  # so that no other advice has this name
        changes.append(f"name={found.answer.study[:190]}-{mark:04x}")
    if found.typed is None:
        return Step(why, changes, False)
    keys = {*map(_key, changes), "store", "tracking.uri"}
    groups = () if key in SAME_STUDY else ("queue", *OUTDATED.get(key, ()))
    kept = [w for w in found.typed if _key(w) not in keys and _key(w).split(".")[0] not in groups]
    return Step(why, [*map(_public, kept), *changes], True)


def _key(word: str) -> str:
    return word.lstrip("+").partition("=")[0]


def _public(word: str) -> str:
    key, equals, value = word.partition("=")
    secret = _key(word) in ("tracking.optuna", "executor.address")
    return key + equals + commands.public(value.strip("'\"")) if secret else word


def _problems(found: Findings) -> Iterator[Idea]:
    """What kept the sweep from doing as it was asked."""
    config, count = found.config, len(found.fits)
    causes = Counter(fit.score.cause for fit in found.fits if fit.score.status == "failed")
    if causes:
        cause = causes.most_common(1)[0][0].strip().splitlines() or ["no cause"]
        yield (f"{counted(causes.total(), 'trial')} failed, most often with: {cause[-1][:200]}",)
    if (diverged := found.answer.statuses.get("diverged", 0)) > count / 10:
        why = f"{counted(diverged, 'trial')} diverged."
        lr = found.leader.params.get("lr")
        yield (f"{why} Keep to the winner's rate.", f"space.lr={lr}") if lr else (why,)
    wanted = found.penalty == "lam" and "lam" in found.swept and config["lam_path"]
    pathless = config["timeout"] and wanted and not found.answer.lam_range
    if pathless or count < config["trials"]:
        why = "The timeout left no time for the λ path, so this λ is mostly luck."
        why = why if pathless else "The timeout ended the search."
        yield f"{why} Carry on.", "timeout=null"


def _remedies(found: Findings, kind: Kind) -> Iterator[Idea]:
    answer = found.answer
    if kind == "overfits" and found.penalty == "lam" and "lam" not in found.swept:
        lams = "1e-4,1e-3,0.01,0.1,1,10,100" if _is_grid(found) else "tag(log,interval(1e-4,100))"
        yield "λ was fixed. Sweep it.", f"space.lam={lams}"
    neglects = kind == "rare class" or (kind in ("underfits", "overfits") and missed_classes(found))
    if neglects and not (answer.metric and answer.metric.name == "balanced_error"):
        yield "Let each class count the same in the decisions.", "metric=balanced_error"
    if answer.widen:
        yield "The best λ is at the edge of its range. Widen it.", answer.widen
    if kind in ("underfits", "noise", "good") and found.penalty:
        yield from _limits(found, kind == "underfits")


def _limits(found: Findings, underfits: bool) -> Iterator[Idea]:
    """The bounds that the winner is up against. One that was fixed counts only if it underfits."""
    score, params = found.leader.score, found.leader.params
    for key in (key for key in SIZES if key in params):
        size, dimension = params[key], found.space[key]
        if type(size) is int and (underfits or is_swept(dimension)) and size == ends(dimension)[1]:
            more = [size + 1, size + 2] if key == "depth" else [2 * size + 2, 4 * size + 4]
            more = [2 * size] if key == "width" else more
            if more[-1] <= DOMAINS[key].most:
                sizes = ",".join(map(str, [size, *more]))
                yield f"No {key} above the winner's {size} was tried.", f"space.{key}={sizes}"
    if (
        underfits
        and found.config["model"]["kind"] == "linear"
        and "linear" not in _better_baselines(found)
    ):
        yield "A network can follow what a straight line cannot.", *_model(found, "mlp")
    # Without early stopping every trial takes all its steps, which shows nothing by itself.
    telling = found.config["stopping"]["kind"] == "early" or (underfits and not _is_grid(found))
    steps = found.space.get("iterations")
    if telling and steps and score.step >= 0.9 * (most := ends(steps)[1]):
        yield "It used nearly all the steps allowed.", f"space.iterations={3 * most:.0f}"
    if underfits and "lam" not in found.swept and (lam := params.get("lam")):
        lams = f"{float(lam) / 1e4:g},{float(lam) / 100:g},{lam}"
        yield "λ was fixed, and may be too large.", f"space.lam={lams}"


def _alternatives(found: Findings) -> Iterator[Idea]:
    count = len(found.fits)
    if "linear" in _better_baselines(found) and found.config["model"]["kind"] != "linear":
        yield "A linear model validates clearly better.", *_model(found, "linear")
    if "boosting" in _better_baselines(found) and found.config["model"]["kind"] != "boosting":
        yield "Boosted trees validate clearly better.", *_model(found, "boosting")
    if found.swept and not (_is_grid(found) or found.answer.app or found.answer.front):
        best, early = found.result.winners["min"].score, finished(found.fits[: count * 3 // 4])
        if all(fit.score.error > best.error + best.error_se for fit in early):
            yield "The search ended soon after its best find.", f"trials={2 * count + 16}"


def _better_baselines(found: Findings) -> set[str]:
    return {name for name, other in found.answer.baselines.items() if other.ours_is == "worse"}


def _model(found: Findings, kind: str) -> list[str]:
    """A config file of the user's may hold keys that another model would refuse."""
    return [] if _has_config_file(found) else [f"model={kind}"]


def _has_config_file(found: Findings) -> bool:
    return any(word.startswith("--config") for word in found.typed or ())


def _is_grid(found: Findings) -> bool:
    return bool(found.config["sampler"]["kind"] == "grid")
