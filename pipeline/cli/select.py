"""occam select"""

from collections.abc import Sequence

from pipeline.cli import arguments


def run(argv: Sequence[str]) -> None:
    args = arguments.parser(
        "select",
        "[STUDY] [rule=path|min|one_se] [store=DIR]",
        "Derive the selection again from the MLflow records alone. The store is not changed.",
    ).parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1, ["rule"])

    from pipeline import api
    from pipeline.study.report import summary

    study = api.load(names[0] if names else None, values["store"], values.get("rule"))
    arguments.emit(study.answer, summary(study.result, study.record, study.store), args.json)
