"""The commands that take a stored study. Each returns its JSON, its text and any exit code."""

import os
from argparse import Namespace
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline import api
from pipeline.api import exporting, listing
from pipeline.api.output import check_destination, writing
from pipeline.api.predict import predict_file
from pipeline.cli.commands import MOVED_DATA
from pipeline.cli.reply import Reply
from pipeline.config.code import load_all
from pipeline.core.settings.code import CODE_ARGUMENTS
from pipeline.errors import InputError, suggestion
from pipeline.reports import tables
from pipeline.reports.evaluation import evaluation_text
from pipeline.reports.listing import comparison_text, studies_text
from pipeline.reports.reproduction import reproduction_text
from pipeline.reports.text import counted
from pipeline.selection.answer import to_json
from pipeline.store.record import REPORT
from pipeline.store.store import Store
from pipeline.tracking.catalog import entries, find, find_record


def split_words(args: Namespace) -> tuple[Store, list[str], dict[str, Any]]:
    """The store to open, the names that were given, and the values of the command's own keys."""
    names, values, keys = [], {}, ["store", "tracking.uri", *args.command.keys]
    for word in args.words:
        key, equals, value = word.partition("=")
        if equals and key in keys:
            values[key] = value
        elif equals and key.replace(".", "").isidentifier() and not os.path.exists(word):
            near = suggestion(key, keys)
            raise InputError(f"This command has no setting {key}. {near}")
        else:
            names.append(word)
    if len(names) > (most := args.command.names):
        raise InputError(f"Did not expect {names[most]!r}. See this command's --help.")
    return Store.at(values.get("store", "mlruns"), values.get("tracking.uri")), names, values


def select(args: Namespace) -> Reply:
    store, names, values = split_words(args)
    study = api.load(names[0] if names else None, store, values.get("rule"))
    return Reply(study.answer, repr(study))


def studies(args: Namespace) -> Reply:
    store, _, _ = split_words(args)
    found = listing.studies(store)
    return Reply({"studies": found}, studies_text(found, store.folder))


def compare(args: Namespace) -> Reply:
    store, names, _ = split_words(args)
    records = [find_record(store, name) for name in names]
    records = records or [*islice(filter(None, (e.record() for e in entries(store))), 2)]
    result = tables.compare([record.result for record in records or [find_record(store)]])
    return Reply(result, comparison_text(result))


def export(args: Namespace) -> Reply:
    store, names, _ = split_words(args)
    check_destination(args.output, exporting.FORMATS)
    found = exporting.matching(store, names)
    frame, configs = exporting.table(found, args.curves)
    exporting.write(frame, args.output, configs)
    searched = frame[frame["stage"] == "search"].filter(["study", "trial"])
    trials, names = len(searched.drop_duplicates()), [entry.name for entry in found]
    result = {"study": names[-1], "studies": names, "trials": trials, "output": str(args.output)}
    of = f" of {len(names):,} studies" * (len(names) > 1)
    return Reply(result, f"Wrote {counted(trials, 'trial')}{of} to {args.output}")


def report(args: Namespace) -> Reply:
    store, names, _ = split_words(args)
    if args.output:
        check_destination(args.output, (".html", ".htm"))
    study = find_record(store, *names)
    path = args.output or store.study(study.name).path / REPORT
    path.parent.mkdir(parents=True, exist_ok=True)
    if args.output or not path.exists() or os.access(path, os.W_OK):  # a store may be read-only
        with writing(path, [study.result.settings]) as draft:
            draft.write_bytes(study.read(REPORT, Path.read_bytes))
    return Reply({"study": study.name, "report": str(path)}, str(path))


def predict(args: Namespace) -> Reply | None:
    store, names, values = split_words(args)
    if not names:
        raise InputError("Name the file to predict for: occam predict STUDY FILE -o OUT.csv")
    if args.json and not args.output:
        raise InputError("--json takes stdout, so give -o OUT.csv for the predictions.")
    study = find_record(store, *names[:-1])
    named = {key: values[key] for key in CODE_ARGUMENTS if key in values}
    code = load_all({k: v for k, v in named.items() if CODE_ARGUMENTS[k] == "model"}).get("model")
    protected = [store.database, *(Path(given.rpartition(":")[0]) for given in named.values())]
    files = Path(names[-1]), args.output
    summary = predict_file(study, *files, code, protected, args.keep or [], args.interval)
    result = {"study": study.name, **summary, "output": str(args.output)}
    return args.output and Reply(result, f"Wrote {summary['rows']:,} predictions to {args.output}")


def evaluate(args: Namespace) -> Reply:
    store, names, values = split_words(args)
    if not names:
        raise InputError("Name a file whose rows have the target: occam evaluate STUDY FILE")
    codes = load_all({key: values[key] for key in CODE_ARGUMENTS if key in values})
    records = [find_record(store, name) for name in names[:-1]] or [find_record(store)]
    first, *other = (
        api.Study(
            r,
            store,
            {k: code for k, code in codes.items() if r.result.settings.get(k, {}).get("source")},
        )
        for r in records
    )
    result = first.evaluate(names[-1], against=next(iter(other), None), interval=args.interval)
    return Reply(result, evaluation_text(result))


def reproduce(args: Namespace) -> Reply:
    from pipeline.cli.progress import Printer  # which imports all that training needs

    store, names, values = split_words(args)
    named = {key.partition(".")[0]: values[key] for key in CODE_ARGUMENTS if key in values}
    entry, of_run = find(store, *names)
    data, val, test = (values.get(key) and Path(values[key]) for key in MOVED_DATA)
    trial, workers = of_run if args.trial is None else args.trial, values.get("workers", "auto")
    result = api.load(entry.name, store, **named).reproduction(
        data, val=val, test=test, trial=trial, workers=workers, observer=Printer()
    )
    return Reply(to_json(result), reproduction_text(result), 0 if result.reproduced else 1)
