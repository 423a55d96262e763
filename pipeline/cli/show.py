"""occam sweep --cfg: the settings that a study would run with. Nothing is written."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.config.compose import compose, compose_values
from pipeline.core.settings.as_yaml import as_written
from pipeline.core.settings.check import plain
from pipeline.errors import InputError, redact
from pipeline.store.store import Store
from pipeline.study.plan import make_plan


def shown(words: Sequence[str], where: Mapping[str, Any], resolve: bool) -> dict[str, Any]:
    """Without `resolve`, interpolations stay as written: ${oc.env:...} may be a secret."""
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
