"""Failures that users can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class OccamError(Exception):
    """Work could not finish. The message names the cause and the mend."""

    exit_code = 1


class InputError(OccamError, ValueError):
    """A setting, file or name cannot be used."""

    exit_code = 2


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, or listing the names if none is near."""
    names = {name.casefold(): name for name in known}
    if near := get_close_matches(typed.casefold(), names, n=1):
        return f"Did you mean {names[near[0]]!r}?"
    listed = list(names.values())
    return f"Choose from: {', '.join(listed[:30])}{', ...' if len(listed) > 30 else ''}."
