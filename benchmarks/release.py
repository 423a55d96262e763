"""Whole commands beside release 0.2, in one run: the median of several tries, taking turns.

python -m benchmarks.release
"""

import compileall
import io
import statistics
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import OCCAM, ROOT, header, row, timed

RELEASE = "3ae22d8"
# The words and the tries of each command. The first makes the stores that the others read.
COMMANDS = {
    "The default sweep": (["sweep"], 5),
    "`select`": (["select"], 9),
    "`report`": (["report"], 9),
    "`predict`, 2 rows": (["predict", "rows.csv", "-o", "out.csv"], 9),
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
        sides = {"old": {"PYTHONPATH": str(checked_out(RELEASE, folder))}, "new": {}}
        for side, variables in sides.items():  # compiles the kernel
            timed([*OCCAM, "sweep", "trials=1", f"store=first-{side}", "--json"], folder, variables)
        header("Command", "Release 0.2", "Now", "Ratio")
        for label, (words, tries) in COMMANDS.items():
            seconds = {side: [] for side in sides}
            for attempt in range(tries):
                for side, variables in sides.items():
                    where = f"store={side}-{attempt if words == ['sweep'] else 0}"
                    run = timed([*OCCAM, *words, where, "--json"], folder, variables)
                    seconds[side].append(run.seconds)
            old, new = map(statistics.median, seconds.values())
            row(label, f"{old:.2f} s", f"{new:.2f} s", f"**{old / new:.2f}×**")


if __name__ == "__main__":
    main()
