"""occam predict"""

from collections.abc import Sequence
from pathlib import Path

from pipeline.cli import arguments
from pipeline.errors import InputError


def run(argv: Sequence[str]) -> None:
    parser = arguments.parser(
        "predict",
        "[STUDY] FILE -o OUT.csv [model.build=CODE] [store=DIR]",
        "Write a `prediction` for each row of FILE, with class probabilities where there are any.",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.csv", help="default: stdout")
    args = parser.parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 2, ["model.build"])
    if not names:
        raise InputError("Name the file to predict for: occam predict STUDY FILE -o OUT.csv")
    if args.json and not args.output:
        raise InputError("--json takes stdout, so give -o OUT.csv for the predictions.")

    from pipeline.config.code import load_all
    from pipeline.study.predict import predict_file
    from pipeline.tracking.read import record
    from pipeline.tracking.store import Store

    study = record(Store.at(values["store"]), names[0] if len(names) == 2 else None)
    codes = load_all({"model": values.get("model.build")})
    code_file = Path(values.get("model.build", "").rpartition(":")[0])
    protected = [values["store"].database, code_file]
    summary, csv = predict_file(study, Path(names[-1]), args.output, codes, protected)
    wrote = f"Wrote {summary['rows']:,} predictions to {args.output}"
    result = {"study": study.name, **summary, "output": str(args.output)}
    arguments.emit(result, wrote if csv is None else csv.rstrip("\n"), args.json)
