"""Where a study trains and where it is recorded. Neither changes its results."""

from dataclasses import dataclass
from typing import Literal

from pipeline.settings.base import Checked


@dataclass(frozen=True, kw_only=True)
class Executor(Checked):
    kind: Literal["local"] = "local"
