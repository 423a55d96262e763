"""Where a study trains and where it is recorded. Neither changes its results."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from pipeline.core.settings.base import Checked
from pipeline.errors import InputError

DATABASES = ("postgresql", "postgres", "sqlite")
# libpq would otherwise wait minutes for a server that has stopped answering.
POSTGRES_LIMITS = {"connect_timeout": 5, "tcp_user_timeout": 15_000}


@dataclass(frozen=True, kw_only=True)
class Executor(Checked):
    kind: Literal["local", "ray"] = "local"
    address: str | None = None

    def __post_init__(self) -> None:
        if self.address and self.kind != "ray":
            raise InputError("executor.address names a Ray cluster, so add executor=ray.")


@dataclass(frozen=True, kw_only=True)
class Tracking(Checked):
    uri: str | None = field(default=None, repr=False)  # either may hold a password
    optuna: str | None = field(default=None, repr=False)


def scheme(address: str) -> str:
    return address.partition("://")[0].partition("+")[0]


def checked_address(address: str, key: str, schemes: tuple[str, ...]) -> str:
    """The address as the libraries take it. Errors omit it: a malformed one cannot be masked."""
    if "://" not in address or scheme(address) not in schemes:
        known = ", ".join(f"{name}://" for name in schemes if name != "postgres")
        raise InputError(f"{key} must begin with one of {known}. Fix it, or leave it unset.")
    if scheme(address) == "sqlite":
        return address
    try:
        parts = urlsplit(address)
        readable = parts.port != 0 and address.count("@") == ("@" in parts.netloc)
    except ValueError:
        readable = False
    if not readable or any(letter.isspace() for letter in address):
        raise InputError(
            f"Cannot read the address in {key}. Check its port, and percent-encode any @ / ? # "
            "or space in its password, as in %40 for @."
        )
    if scheme(address) not in DATABASES:
        if parts.query:  # MLflow would append its paths to it, and its libraries would log it
            raise InputError(
                f"{key} cannot have a ?query for a server. Put a key in MLFLOW_TRACKING_TOKEN."
            )
        return address.rstrip("/")
    # SQLAlchemy's default driver is psycopg 3, and the `postgres` extra installs psycopg2.
    driver = parts.scheme.partition("+")[2] or "psycopg2"
    limits = [f"{name}={limit}" for name, limit in POSTGRES_LIMITS.items() if name not in address]
    query = "&".join(filter(None, [parts.query, *limits]))
    return f"postgresql+{driver}://{parts.netloc}{parts.path}?{query}"
