"""How often the report's verdict is right, on problems that were made to deserve one.

    python -m benchmarks.verdicts [PROBLEMS] [FIRST_SEED]

The rules were tuned on seeds below 1000, so the default starts there.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

from benchmarks.harness import each_core, header, row
from pipeline.config.compose import compose
from pipeline.reports.verdict import verdict
from pipeline.study.conclude import findings
from pipeline.study.plan import make_plan
from pipeline.study.sweep import untracked

LAMS = "space.lam=0.001,0.01,0.1,1,10,100,1000"
NETWORK = "model=mlp trials=8 space.depth=2 space.width=32 model.copies=1 space.iterations=300"


def polynomial(rng, rows, target, model):
    data = f"data.n={rng.integers(*rows)} data.order={target}"
    noise = f"data.noise_variance={rng.choice([0.05, 0.1, 0.3])}"
    return f"{data} {noise} model=legendre sampler=grid {model}", None


def table(rng, rows, columns, target, model):
    x = rng.normal(size=(rng.integers(*rows) + 50, columns))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=target(x, rng.normal(size=len(x))))
    return f"data=table data.target=y {model}", {"data": frame[50:], "test": frame[:50]}


def line(x, noise):
    return x[:, 0] - x[:, 1] + noise


def bend(x, noise):
    return x[:, 0] * x[:, 1] + np.sin(2 * x[:, 0]) + noise / 2


def one_wild_value(x, noise):
    return line(x, noise / 2) + 12 * (np.arange(len(x)) == 60)


def classes(cut):
    return lambda x, noise: np.where(x[:, 0] + noise > cut, "yes", "no")


LINEAR = f"model=linear sampler=grid {LAMS}"
LOGISTIC = "model=linear trials=4 space.iterations=200"
FREE = f"{NETWORK} space.lam=0 space.lr=0.01 stopping=none"
# Each problem, with the verdict that it deserves.
PROBLEMS = {
    "Too many parameters: a polynomial": (
        "overfits",
        lambda r: polynomial(r, (25, 40), 3, f"space.order={r.integers(12, 18)} space.lam=0"),
    ),
    "Too many parameters: 30 columns": (
        "overfits",
        lambda r: table(r, (50, 80), 30, line, "model=linear space.lam=0"),
    ),
    "Too many parameters: a network": ("overfits", lambda r: table(r, (60, 150), 5, bend, FREE)),
    "Too few: a polynomial": (
        "underfits",
        lambda r: polynomial(r, (100, 400), 10, f"space.order={r.integers(4)} space.lam=0"),
    ),
    "Too few: a line for a bend": ("underfits", lambda r: table(r, (200, 600), 4, bend, LINEAR)),
    "Pure noise: a line": ("noise", lambda r: table(r, (60, 400), 5, lambda _, e: e, LINEAR)),
    "Pure noise: a network": ("noise", lambda r: table(r, (60, 400), 5, lambda _, e: e, NETWORK)),
    "A good fit: the right polynomial": (
        "good",
        lambda r: polynomial(r, (150, 500), 6, "space.order=6 space.lam=0"),
    ),
    "A good fit: 30 columns, λ swept": ("good", lambda r: table(r, (150, 400), 30, line, LINEAR)),
    "A good fit: a network": ("good", lambda r: table(r, (300, 600), 3, bend, NETWORK)),
    "A good fit: even classes": ("good", lambda r: table(r, (200, 600), 3, classes(0), LOGISTIC)),
    "One wild fold: in the winner": (
        "overfits",
        lambda r: polynomial(r, (14, 20), 10, "space.order=10 space.lam=0"),
    ),
    "One wild fold: in its rivals": (
        "good",
        lambda r: polynomial(r, (50, 100), 5, "space.order=range(2,20) space.lam=0,0.01,1"),
    ),
    "One wild fold: one wild value": (
        "good",
        lambda r: table(r, (100, 300), 3, one_wild_value, LINEAR),
    ),
    "A rare class": (
        "rare class",
        lambda r: table(r, (800, 1500), 3, classes(r.uniform(2.3, 2.8)), LOGISTIC),
    ),
}


def given(job):
    """The verdict on one problem at one seed."""
    name, seed = job
    words, frames = PROBLEMS[name][1](np.random.default_rng([seed, 2]))
    plan = make_plan(compose([*words.split(), f"seed={seed}", "workers=1"]), frames, resume=False)
    return verdict(findings(plan, untracked(plan)))[0]


def main():
    count, first = [*map(int, sys.argv[1:]), *[40, 1000][len(sys.argv) - 1 :]]
    jobs = [(name, seed) for name in PROBLEMS for seed in range(first, first + count)]
    found, right = each_core(given, jobs), 0
    header("Problem", "Right verdict", f"Given, of {count}", "Given instead")
    for i, (name, (truth, _)) in enumerate(PROBLEMS.items()):
        counts = Counter(found[i * count : (i + 1) * count])
        right += (hits := counts.pop(truth, 0))
        row(name, truth, hits, ", ".join(f"{kind} {n}" for kind, n in counts.most_common()))
    row("All", "", f"{right / len(jobs):.1%}", "")


if __name__ == "__main__":
    main()
