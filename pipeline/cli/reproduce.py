"""occam reproduce"""

from collections.abc import Sequence
from pathlib import Path

from pipeline.cli import arguments
from pipeline.core.settings.code import CODE_ARGUMENTS

KEYS = ("workers", "data.path", "data.val_path", "data.test_path")


def run(argv: Sequence[str]) -> int:
    parser = arguments.parser(
        "reproduce",
        "[STUDY|RUN_ID] [--trial N] [data.path=FILE] [objective=CODE] [workers=N] [store=DIR]",
        "Retrain a study from its record and compare. Exits 1 on a mismatch.",
        "The id of a trial's MLflow run retrains that trial alone.\n"
        "A store never brings code. Name the study's own functions again, as FILE.py:NAME, under\n"
        "objective=, model=, regularizer=, loss=, metric= or data=.",
    )
    parser.add_argument("--trial", type=int, metavar="N", help="retrain this trial alone")
    args = parser.parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1, [*KEYS, *CODE_ARGUMENTS])

    from pipeline import api
    from pipeline.cli.progress import Printer
    from pipeline.reports.text import reproduction_text
    from pipeline.selection.answer import to_json
    from pipeline.tracking.catalog import find

    named = {key.partition(".")[0]: values[key] for key in CODE_ARGUMENTS if key in values}
    entry, of_run = find(values["store"], *names)
    study = api.load(entry.name, values["store"], **named)
    data, val, test = (values.get(key) and Path(values[key]) for key in KEYS[1:])
    workers = values.get("workers", "auto")
    trial = of_run if args.trial is None else args.trial
    result = study.reproduction(
        data, val=val, test=test, trial=trial, workers=workers, observer=Printer()
    )
    arguments.emit(to_json(result), reproduction_text(result), args.json)
    return 0 if result.reproduced else 1
