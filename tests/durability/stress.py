"""Kills sweeps at random moments, and checks that each ends as an uninterrupted one does.

python -m tests.durability.stress [--kills 100] [--seed 0]
"""

import argparse
import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.durability import harness
from tests.durability.harness import NETWORK, alive, contents, descendants, result, until, waves


def _has(pattern):
    return lambda store: any(store.glob(pattern))


# What to wait for, and the most seconds to wait after that. Equal odds over time would seldom hit
# the short phases.
MOMENTS = {
    "start": (lambda store: True, 1.5),
    "database": (_has(".create.lock"), 0.005),
    "training": (waves, 0.1),
    "recording": (_has("studies/*/recorded.json"), 0.3),
    "commit": (_has("studies/*/result-*"), 0.03),
    "publishing": (_has("studies/*/result.json"), 0.03),
}
BLOWS = ("Ctrl-C", "SIGTERM", "kill -9", "kill -9 of a worker")


def strike(store, moment, blow, chance):
    """Start the sweep and kill it. Says whether there was still anything to kill."""
    reached, spread = MOMENTS[moment]
    # A job in a shell's background would pass on its deafness to Ctrl-C.
    sweep = harness.start(store, "sweep", *NETWORK, preexec_fn=_hear_interrupts)
    try:
        until(lambda: reached(store) or sweep.poll() is not None, every=0.001)
        time.sleep(chance.uniform(0, spread))
        workers = descendants(sweep)
        if sweep.poll() is not None:
            result(sweep)
            return False
        if blow == "kill -9 of a worker":
            victims = [w for w in workers if is_worker(w)]
            with suppress(psutil.NoSuchProcess):
                victims and chance.choice(victims).kill()
            result(sweep)  # the sweep itself goes on
            return bool(victims)
        number = {"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM}.get(blow, signal.SIGKILL)
        (os.killpg if blow == "Ctrl-C" else os.kill)(sweep.pid, number)
        _, err = sweep.communicate(timeout=harness.PATIENCE)
        assert sweep.returncode in (0, 128 + number, -number) or "Study" not in err, err
        assert "Traceback" not in err or "Study" not in err, err  # Python's own start is not ours
        assert "died" not in err, err
        until(lambda: not any(map(alive, workers)))
        return sweep.returncode != 0
    finally:
        sweep.kill()


def _hear_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def words(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def is_worker(process):
    return "pipeline.executors.worker" in words(process)


def survive(store, blows, expected, chance):
    """Deal the (moment, blow) pairs to one study, finish it, and return those that landed."""
    landed, finished = [], {}
    for moment, blow in blows:
        if strike(store, moment, blow, chance):
            landed.append((moment, blow))
        finished = waves(store) | finished
    answer = result(harness.start(store, "sweep", *NETWORK))
    assert finished.items() <= waves(store).items(), "a finished wave was trained again"
    assert (answer, contents(store)) == expected, f"after {landed}"
    harness.assert_tidy(store)
    return landed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    chance, landed, studies = random.Random(args.seed), [], 0
    with TemporaryDirectory() as scratch:
        whole = Path(scratch, "whole")
        expected = result(harness.start(whole, "sweep", *NETWORK)), contents(whole)
        while len(landed) < args.kills:
            moments = sorted(chance.choices(list(MOMENTS), k=5), key=list(MOMENTS).index)
            blows = [(moment, chance.choice(BLOWS[:3])) for moment in moments]
            if chance.random() < 0.5:  # this one lets the sweep finish, so it comes last
                blows = [*blows[: chance.randrange(4)], ("training", BLOWS[3])]
            store, studies = Path(scratch, str(studies)), studies + 1
            landed += survive(store, blows, expected, chance)
            shutil.rmtree(store)
            print(f"{len(landed)} kills, {studies} studies, all identical", flush=True)
    for counts in map(Counter, zip(*landed, strict=True)):
        print(", ".join(f"{name}: {count}" for name, count in counts.most_common()))


if __name__ == "__main__":
    main()
