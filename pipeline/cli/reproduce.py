"""occam reproduce"""

from collections.abc import Sequence

from pipeline.cli import arguments

KEYS = ("workers", "data.path", "data.val_path", "data.test_path")


def run(argv: Sequence[str]) -> int:
    parser = arguments.parser(
        "reproduce",
        "[STUDY] [--trial N] [data.path=FILE] [workers=N] [store=DIR]",
        "Retrain a study from its record and compare. Exits 1 on a mismatch.",
    )
    parser.add_argument("--trial", type=int, metavar="N", help="retrain this trial alone")
    args = parser.parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1, KEYS)

    from pipeline import api
    from pipeline.cli.progress import Printer
    from pipeline.reports.text import reproduction_text

    name, store = names[0] if names else None, values.pop("store")
    result = api.reproduce_study(name, store, args.trial, values, Printer().progressed)
    arguments.emit(result, reproduction_text(result), args.json)
    return 0 if result["reproduced"] else 1
