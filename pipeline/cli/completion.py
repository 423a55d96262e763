"""occam completion. It runs at each Tab, so it reads conf/ and the store with no heavy library."""

import json
import re
import shlex
import sqlite3
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from pipeline.cli import commands
from pipeline.cli.reply import Reply
from pipeline.config import PACKAGED
from pipeline.core.settings.space import DOMAINS
from pipeline.errors import InputError
from pipeline.store.fields import IDENTITY

# Both shells replace only what follows the last `=`. Neither evaluates what Occam prints.
SCRIPTS = {
    "bash": """\
_occam() {
  local found
  COMPREPLY=()
  while IFS= read -r found; do
    case $found in *[=.]) printf -v found %q "$found" ;; *) printf -v found '%q ' "$found" ;; esac
    COMPREPLY+=("$found")
  done < <(OCCAM completion --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o nospace -o default -F _occam occam""",
    "zsh": """\
_occam() {
  local -a found=(${(f)"$(OCCAM completion --line="${words[1,CURRENT]}" 2>/dev/null)"})
  compset -P '*='
  (( $#found )) || { _files; return }
  compadd -S '' -- ${(M)found:#*[=.]}
  compadd -- ${found:#*[=.]}
}
(( $+functions[compdef] )) || { autoload -U compinit && compinit }
compdef _occam occam""",
}
EITHER = 'if [ -n "${{ZSH_VERSION-}}" ]; then eval {zsh}\nelse eval {bash}\nfi'


def completion(args: Namespace) -> Reply | None:
    if args.line is not None:
        print(*(f"{found}\n" for found in complete(args.line)), sep="", end="")
        return None
    if not set(args.words) <= SCRIPTS.keys():
        raise InputError(f"There is completion for bash and zsh; got {' '.join(args.words)}.")
    python = shlex.join([sys.executable, "-P", "-m", "pipeline"])
    scripts = {shell: text.replace("OCCAM", python) for shell, text in SCRIPTS.items()}
    either = EITHER.format(**{shell: shlex.quote(text) for shell, text in scripts.items()})
    script = scripts[args.words[0]] if args.words else either
    return Reply({"script": script}, script)


def complete(line: str) -> list[str]:
    """What the last word of `line` may become, or its part after `=`."""
    try:
        _, *words, last = shlex.split(line + "\0")
    except ValueError:  # within quotes
        return []
    last = last[:-1]
    # Keys are offered one level at a time: data. before data.path=
    rest = re.compile(rf"{re.escape(last)}(\w*\.(?=.*=)|[^=]*=|.*)")
    found = (match[0] for word in _candidates(words) if (match := rest.match(word)))
    return sorted({word[last.rfind("=") + 1 :] for word in found} - {""})


def _candidates(words: Sequence[str]) -> Iterator[str]:
    if not words:
        yield from commands.COMMANDS
    if not words or words[0] not in commands.COMMANDS:
        return
    command, given = words[0], dict(word.split("=", 1) for word in words if "=" in word)
    said = commands.parser(command).format_help()
    yield from re.findall(r"(?<![\w-])--[a-z-]+", said)
    for key, values in re.findall(r"(?<![\w.])([a-z_.]+=)(\w+\|[\w|]+)?", said):
        yield from (key + value for value in values.split("|"))
    if command == "sweep":
        yield from _settings(given)
    elif command == "experiment":
        names = commands.options("experiment")
        chosen = [word for word in words if word in names]
        yield from _keys(PACKAGED / "experiment" / f"{chosen[0]}.yaml") if chosen else names
    elif command == "completion":
        yield from SCRIPTS
    else:
        yield from _studies(Path(given.get("store", "mlruns")).expanduser())


def _settings(given: dict[str, str]) -> Iterator[str]:
    """The groups' options, and the keys of the option that is chosen, or else of them all."""
    yield from _keys(PACKAGED / "config.yaml")
    yield from (f"space.{key}=" for key in DOMAINS)
    for group in commands.GROUPS:
        options = commands.options(group)
        yield from (f"{group}={option}" for option in options)
        for option in [given[group]] if given.get(group) in options else options:
            yield from _keys(PACKAGED / group / f"{option}.yaml", f"{group}.")


def _keys(file: Path, prefix: str = "") -> Iterator[str]:
    text, parent = file.read_text(encoding="utf-8"), ""
    prefix = "" if text.startswith("# @package _global_") else prefix
    for indent, key, value in re.findall(r"^(  )?(\w+): ?({}|[^\s#]?)", text, re.M):
        parent = parent if indent else key
        name = f"{prefix}{parent}.{key}" if indent else prefix + key
        if value and key != "kind":
            yield name + ("." if value == "{}" else "=")


def _studies(store: Path) -> Iterator[str]:
    """From the files directly, as the store's own code imports numpy.

    Only MLflow knows which studies were deleted, and the names of those in earlier formats.
    """
    live = {}
    for file in store.glob("studies/*/labels.json"):
        with suppress(OSError, ValueError, KeyError):
            live[json.loads(file.read_bytes())["name"]] = True
    query = (
        "SELECT name, lifecycle_stage = 'active' FROM experiments "
        "WHERE experiment_id IN (SELECT experiment_id FROM experiment_tags WHERE key = ?)"
    )
    address = f"{(store / 'mlflow.db').resolve().as_uri()}?mode=ro"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(address, timeout=0.1, uri=True)) as database,
    ):
        live |= database.execute(query, [IDENTITY])
    return (name for name, active in live.items() if active and name.isprintable())
