"""Failures that users can fix. A saved model raises them too, so `model/` defines most."""

from pipeline.model.errors import InputError, OccamError, redact, suggestion

__all__ = [
    "InputError",
    "OccamError",
    "StoreError",
    "printable",
    "redact",
    "root_cause",
    "suggestion",
]


class StoreError(OccamError):
    """A database or server failed. The missing records can be written once it is back."""


def printable(text: str) -> str:
    """With escapes for what UTF-8 or a database cannot hold, such as a file name's stray bytes."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def root_cause(failure: BaseException) -> str:
    """The first line of the failure that the libraries' layers have wrapped."""
    while inner := failure.__cause__ or (not failure.__suppress_context__ and failure.__context__):
        failure = inner
    line = str(failure).strip().partition("\n")[0] or type(failure).__name__
    return redact(line)[:300].rstrip(".")
