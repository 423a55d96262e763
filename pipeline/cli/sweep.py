"""occam sweep, and its --cfg"""

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline import api
from pipeline.cli.multirun import combinations, run_all
from pipeline.cli.progress import Printer
from pipeline.cli.reply import Reply
from pipeline.config.compose import compose, compose_values
from pipeline.core.settings.as_yaml import as_written, to_yaml
from pipeline.core.settings.check import plain
from pipeline.errors import InputError, redact
from pipeline.store.store import Store
from pipeline.study.plan import make_plan


def sweep(args: Namespace) -> Reply:
    where = {"config_dir": args.config_dir, "config_name": args.config_name}
    if args.cfg or args.resolve:
        words = [word for word in args.words if word != "job"]  # Hydra spells it `--cfg job`
        studies = [own for _, own in combinations(words, where)] if args.multirun else [words]
        configs = [_config(overrides, where, args.resolve) for overrides in studies]
        text = "---\n".join(map(to_yaml, configs)).rstrip()
        return Reply({"studies": configs} if args.multirun else configs[0], text)
    if args.multirun:
        result, text = run_all(args.words, where)
        return Reply(result, text, 1 if result["failed"] else 0)
    study = api.sweep(settings=args.words, **where, observer=Printer(), started=args.started)
    return Reply(study.answer, repr(study))


def _config(words: Sequence[str], where: Mapping[str, Any], resolve: bool) -> dict[str, Any]:
    """The settings that would run. Unless `resolve`, ${...} stays, as it may be a secret."""
    given = compose(words, **where)
    try:
        local = not Store.at(given.store, given.tracking.uri).remote
        planned = make_plan(given, resume=local).settings
        values = as_written(plain(planned) | {"name": given.name})
    except InputError as failure:
        said = "Ranges and `auto` are not settled, as this would not run"
        print(f"occam: {said}: {failure}", file=sys.stderr)
        values = compose_values(words, **where)
    if not resolve:
        values = _unresolved(values, compose_values(words, **where, resolve=False))
    for group in "tracking", "executor":
        if isinstance(addresses := values.get(group), dict):
            values[group] = {key: text and redact(str(text)) for key, text in addresses.items()}
    return values


def _unresolved(value: Any, written: Any) -> Any:
    if isinstance(value, dict) and isinstance(written, dict):
        return {key: _unresolved(inner, written.get(key)) for key, inner in value.items()}
    return written if "${" in str(written) else value
