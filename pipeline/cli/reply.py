"""What a command has to say."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple


class Reply(NamedTuple):
    result: Mapping[str, Any]
    text: str
    exit_code: int = 0

    def show(self, as_json: bool) -> None:
        print(json.dumps(_finite(self.result), indent=1) if as_json else self.text, flush=True)


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
