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

    from pipeline.api.output import check_destination, writing
    from pipeline.store.record import REPORT
    from pipeline.tracking.catalog import find_record

    if args.output:
        check_destination(args.output, (".html", ".htm"))
    study = find_record(values["store"], *names)
    path = args.output or values["store"].study(study.name).path / REPORT
    if not args.output:
        path.parent.mkdir(parents=True, exist_ok=True)
    if args.output or not path.exists() or os.access(path, os.W_OK):  # a store may be read-only
        page = study.read(REPORT, Path.read_bytes)
        with writing(path, study.result) as draft:
            draft.write_bytes(page)
    arguments.emit({"study": study.name, "report": str(path)}, str(path), args.json)
