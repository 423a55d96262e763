"""occam studies"""

from collections.abc import Sequence

from pipeline.cli import arguments


def run(argv: Sequence[str]) -> None:
    args = arguments.parser(
        "studies", "[store=DIR]", "List the store's studies, the latest first."
    ).parse_intermixed_args(argv)
    _, values = arguments.split_words(args.words, 0)

    from pipeline.api.listing import studies
    from pipeline.reports.listing import studies_text

    store = values["store"]
    found = studies(store)
    arguments.emit({"studies": found}, studies_text(found, store.folder), args.json)
