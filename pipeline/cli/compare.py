"""occam compare"""

import sys
from collections.abc import Sequence
from itertools import islice

from pipeline.cli import arguments


def run(argv: Sequence[str]) -> None:
    args = arguments.parser(
        "compare",
        "[STUDY ...] [store=DIR]",
        "Set studies side by side, with the settings that differ. The default is the last two.",
    ).parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, sys.maxsize)

    from pipeline.reports.listing import comparison_text
    from pipeline.study.browse import compare
    from pipeline.tracking.read import record, records
    from pipeline.tracking.store import Store

    store = Store.at(values["store"])
    finished = (study.name for study in records(store) if study.find_selection())
    chosen = names or list(islice(finished, 2)) or [record(store).name]
    result = compare([record(store, name) for name in chosen])
    arguments.emit(result, comparison_text(result), args.json)
