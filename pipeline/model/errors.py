"""Failures that users can fix. The command line prints them without a traceback."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches

# A secret may have any name, so all parameters of an address are masked except these.
PUBLIC = (
    "user|host|port|dbname|sslmode|sslrootcert|connect_timeout|tcp_user_timeout|application_name"
)
USER_INFO = re.compile(r"(?<=://)\S+(?=@)")
PARAMETER = re.compile(rf"([?&](?!(?:{PUBLIC})=)[\w.%-]+=|password=|token=|secret=)[^&\s]+", re.I)
SECRET_VARIABLES = (
    "MLFLOW_TRACKING_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "PGPASSWORD",
    "RAY_AUTH_TOKEN",
)


class OccamError(Exception):
    """Work could not finish. The message names the cause and the fix."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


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


def redact(text: str) -> str:
    """Mask the credentials in any address, and those that the environment holds."""
    for secret in (os.environ.get(name, "") for name in SECRET_VARIABLES):
        if len(secret) >= 6:  # masking a shorter one would garble ordinary words
            text = text.replace(secret, "***")
    return PARAMETER.sub(r"\1***", USER_INFO.sub("***", text))
