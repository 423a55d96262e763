"""occam predict"""

from collections.abc import Sequence
from pathlib import Path

from pipeline.cli import arguments
from pipeline.core.settings.code import CODE_ARGUMENTS
from pipeline.errors import InputError


def run(argv: Sequence[str]) -> None:
    parser = arguments.parser(
        "predict",
        "[STUDY] FILE -o OUT.csv [--keep COLUMN] [--interval LEVEL] [model.build=CODE] [store=DIR]",
        "Write a `prediction` for each row of FILE, with class probabilities where there are any.",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.csv", help="default: stdout")
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="copy it to the output; may be repeated",
    )
    parser.add_argument(
        "--interval", type=float, metavar="LEVEL", help="add `low` and `high`, as in --interval 0.9"
    )
    args = parser.parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 2, CODE_ARGUMENTS)
    if not names:
        raise InputError("Name the file to predict for: occam predict STUDY FILE -o OUT.csv")
    if args.json and not args.output:
        raise InputError("--json takes stdout, so give -o OUT.csv for the predictions.")

    from pipeline.api.predict import predict_file
    from pipeline.tracking.catalog import find_record

    study = find_record(values["store"], *names[:-1])
    named = {key: values[key] for key in CODE_ARGUMENTS if key in values}
    codes = {}
    if model := {key: code for key, code in named.items() if CODE_ARGUMENTS[key] == "model"}:
        from pipeline.config.code import load_all

        codes = load_all(model)
    protected = [values["store"].database, *(Path(c.rpartition(":")[0]) for c in named.values())]
    files = Path(names[-1]), args.output
    summary = predict_file(study, *files, codes.get("model"), protected, args.keep, args.interval)
    if args.output:
        result = {"study": study.name, **summary, "output": str(args.output)}
        arguments.emit(result, f"Wrote {summary['rows']:,} predictions to {args.output}", args.json)
