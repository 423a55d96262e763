"""Whole commands beside release 0.2, in one run: the median of several tries, taking turns.

python -m benchmarks.release [STORE ...]
"""

import compileall
import io
import statistics
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import OCCAM, ROOT, header, row, timed
from benchmarks.speed import WORKLOADS

RELEASE = "3ae22d8"
TINY = ["model=legendre", "trials=8"]
# The store, the words and the tries of each sweep, and then of each command that reads one.
SWEEPS = {
    "The default sweep": ("default", [], 5),
    "2,000 trials": ("long", ["trials=2000"], 3),
    "`-m`, 100 studies of 8 ridge trials": ("many", ["-m", "seed=range(100)", *TINY], 1),
}
for name in "medium", "large":
    files = f"data.path={name}/data.csv", f"data.test_path={name}/test.csv"
    SWEEPS[f"The {name} workload"] = name, [*files, *WORKLOADS[name].overrides], 3
READS = {
    "`select`": ("default", ["select"], 9),
    "`select`, 2,000 trials": ("long", ["select"], 9),
    "`studies`": ("default", ["studies"], 9),
    "`studies`, 2,000 trials": ("long", ["studies"], 9),
    "`studies`, 100 studies": ("many", ["studies"], 9),
    "`compare`, 100 studies": ("many", ["compare"], 9),
    "`report`": ("default", ["report"], 9),
    "`export`, 2,000 trials": ("long", ["export", "-o", "trials.csv"], 9),
    "`predict`, 2 rows": ("default", ["predict", "rows.csv", "-o", "out.csv"], 9),
}


def checked_out(commit, folder):
    """An earlier release, with its bytecode, as a folder for PYTHONPATH."""
    release = folder / "release"
    archive = subprocess.check_output(["git", "archive", commit, "pipeline", "conf"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(release, filter="data")
    (release / "conf").rename(release / "pipeline" / "conf")
    compileall.compile_dir(release, quiet=1)
    return release


def main():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "rows.csv").write_text("x\n0.5\n-0.25\n")
        for name, workload in WORKLOADS.items():
            (folder / name).mkdir()
            workload.write(folder / name)
        sides = {"old": {"PYTHONPATH": str(checked_out(RELEASE, folder))}, "new": {}}
        for side, variables in sides.items():  # compiles the kernel
            timed([*OCCAM, "sweep", "trials=1", f"store=first-{side}", "--json"], folder, variables)
        header("Command", "Release 0.2", "Now", "Ratio")
        for label, (store, words, tries) in (SWEEPS | READS).items():
            if sys.argv[1:] and store not in sys.argv[1:]:
                continue
            seconds = {side: [] for side in sides}
            for attempt in range(tries):
                for side, variables in sides.items():
                    own = ["sweep", *words] if label in SWEEPS else words
                    where = f"store={side}-{store}-{attempt if label in SWEEPS else 0}"
                    run = timed([*OCCAM, *own, where, "--json"], folder, variables)
                    seconds[side].append(run.seconds)
            old, new = map(statistics.median, seconds.values())
            row(label, f"{old:.2f} s", f"{new:.2f} s", f"**{old / new:.2f}×**")


if __name__ == "__main__":
    main()
