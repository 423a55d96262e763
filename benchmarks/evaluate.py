"""`occam evaluate` beside `occam predict` on the same file, and memory with many classes.

python -m benchmarks.evaluate
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import header, row
from benchmarks.scale import TABLE, occam, write_table


def main():
    header(
        "Target", "Rows", "`predict`", "`evaluate`", "Ratio", "Peak of `evaluate`", "Of the sweep"
    )
    for classes, sizes in (0, (100, 100_000, 1_000_000)), (3, (100_000,)), (150, (2000, 20_000)):
        with TemporaryDirectory() as scratch:
            write_table(folder := Path(scratch), 2000, 10, classes)
            sweep = occam(folder, "sweep", *TABLE)
            (new := folder / "new").mkdir()
            for rows in sizes:
                write_table(new, rows, 10, classes)
                predict = occam(folder, "predict", new / "table.csv", "-o", "out.csv")
                evaluate = occam(folder, "evaluate", new / "table.csv")
                row(
                    f"{classes} classes" if classes else "Numbers",
                    f"{rows:,}",
                    *(f"{run.seconds:.1f} s" for run in (predict, evaluate)),
                    f"{evaluate.seconds / predict.seconds:.2f}",
                    *(f"{run.gigabytes:.2f} GB" for run in (evaluate, sweep)),
                )


if __name__ == "__main__":
    main()
