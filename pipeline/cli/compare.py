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
    from pipeline.reports.tables import compare
    from pipeline.tracking.catalog import entries, find_record

    store = values["store"]
    records = [find_record(store, name) for name in names]
    records = records or [*islice(filter(None, (e.record() for e in entries(store))), 2)]
    result = compare([record.result for record in records or [find_record(store)]])
    arguments.emit(result, comparison_text(result), args.json)
