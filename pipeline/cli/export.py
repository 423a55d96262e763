"""occam export"""

from collections.abc import Sequence
from pathlib import Path

from pipeline.cli import arguments


def run(argv: Sequence[str]) -> None:
    parser = arguments.parser(
        "export",
        "[STUDY] -o FILE.csv|FILE.parquet [store=DIR]",
        "Write a row for each trial, with its params and errors.",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", required=True)
    args = parser.parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1)

    from pipeline.api.listing import export
    from pipeline.reports.text import counted
    from pipeline.tracking.catalog import find

    study, _ = find(values["store"], *names)
    trials = export(study, args.output)
    result = {"study": study.name, "trials": trials, "output": str(args.output)}
    arguments.emit(result, f"Wrote {counted(trials, 'trial')} to {args.output}", args.json)
