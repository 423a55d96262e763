"""occam report"""

import os
from collections.abc import Sequence
from pathlib import Path

from pipeline.cli import arguments


def run(argv: Sequence[str]) -> None:
    parser = arguments.parser(
        "report",
        "[STUDY] [-o FILE.html] [store=DIR]",
        "Say where a study's report is, or save a copy. It is one file, and works offline.",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.html")
    args = parser.parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1)

    from pipeline.study.output import check_destination, writing
    from pipeline.study.report import fetch_report, report_path
    from pipeline.tracking.read import record
    from pipeline.tracking.store import Store

    if args.output:
        check_destination(args.output, (".html", ".htm"))
    store = Store.at(values["store"])
    study = record(store, names[0] if names else None)
    path = args.output or report_path(store, study.name)
    if not args.output:
        path.parent.mkdir(parents=True, exist_ok=True)
    if args.output or not path.exists() or os.access(path, os.W_OK):  # a store may be read-only
        with writing(path, study) as draft:
            fetch_report(study, draft)
    arguments.emit({"study": study.name, "report": str(path)}, str(path), args.json)
