"""occam select"""

from collections.abc import Sequence
from typing import Any

from pipeline.cli import arguments
from pipeline.errors import InputError


def run(argv: Sequence[str]) -> None:
    args = arguments.parser(
        "select",
        "[STUDY] [rule=min|one_se] [store=DIR]",
        "Derive the selection again from the MLflow records alone. The store is not changed.",
    ).parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1, ["rule"])
    rule: Any = values.get("rule")
    if rule not in (None, "min", "one_se"):
        raise InputError(f"rule must be min or one_se; got {rule!r}.")

    from pipeline import api
    from pipeline.reports.text import answer_text

    study = api.load(names[0] if names else None, values["store"], rule)
    arguments.emit(study.answer, answer_text(study.answer, study.store.folder), args.json)
