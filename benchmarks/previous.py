"""The default network beside release 0.1, whole process, on the same trials.

make bench ARGS='default default-avx2'
"""

import compileall
import io
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import OCCAM, ROOT, header, row, timed

RELEASE = "892c6c1"
TABLES = [(300, 8, 32), (3000, 8, 32), (20_000, 8, 16), (3000, 60, 16)]  # rows, columns, trials
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
# Random search gives both sides the same trials, where TPE's would part ways.
WORDS = ["sweep", "data=table", "data.path=data.csv", "data.test_path=test.csv", "data.target=y"]
WORDS += ["sampler=random", "model.precision=float32", "lam_path=false", "--json"]

# The release's defaults, where today's differ.
SAME = ["deliver=winner", "model.scaling=robust", "model.beta2=0.95", "model.embedding=4"]
SAME += ["space.frequency=tag(log,interval(0.3,30))"]
RANGES = {
    300: ("1e-4,10", "400,2000"),
    3000: ("1e-3,30", "600,3000"),
    20_000: ("1e-3,30", "1500,6000"),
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


def compare(write_table, variables):
    """`write_table(rows, columns, folder)` writes the data."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        release = checked_out(RELEASE, folder)
        sides = {"old": variables | {"PYTHONPATH": str(release)}, "new": variables}
        write_table(300, 8, folder)
        for side, own in sides.items():  # compiles the kernel, and Python's own bytecode
            timed([*OCCAM, *WORDS, "trials=1", f"store=first-{side}"], folder, own)

        header("Rows × columns", "Trials", "Release 0.1", "Now", "Ratio", "E_out")
        for rows, columns, trials in TABLES:
            write_table(rows, columns, folder)
            ranges = zip(("lam", "iterations"), RANGES[rows], strict=True)
            same = [*SAME, *(f"space.{key}=tag(log,interval({ends}))" for key, ends in ranges)]
            old, new = (
                timed(
                    [
                        *OCCAM,
                        *WORDS,
                        f"trials={trials}",
                        f"store={side}{rows}{columns}",
                        *(same if side == "new" else []),
                    ],
                    folder,
                    own,
                )
                for side, own in sides.items()
            )
            times = f"{old.seconds:.1f} s", f"{new.seconds:.1f} s"
            errors = ", ".join(f"{run.result['final']['E_out']:.4f}" for run in (old, new))
            row(
                f"{rows:,} × {columns}",
                trials,
                *times,
                f"**{old.seconds / new.seconds:.2f}×**",
                errors,
            )
