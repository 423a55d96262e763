"""occam select"""

from collections.abc import Sequence

from pipeline.cli import arguments


def run(argv: Sequence[str]) -> None:
    args = arguments.parser(
        "select",
        "[STUDY] [rule=path|min|one_se] [store=DIR]",
        "Print a study's answer again, by its own rule or another. The store is not changed.",
    ).parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1, ["rule"])

    from pipeline import api

    study = api.load(names[0] if names else None, values["store"], values.get("rule"))
    arguments.emit(study.answer, repr(study), args.json)
