"""The entry point. A command's module is imported only when it runs, so --help is instant."""

import argparse
import codecs
import gc
import io
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from threading import Timer
from typing import Any, NoReturn

from pipeline import __version__
from pipeline.cli.commands import COMMANDS, WAYS_IN, Parser, parser
from pipeline.errors import InputError, OccamError, redact, suggestion

ASCII = {"λ": "lambda", "σ": "sigma", "β": "beta", "γ": "gamma", "Ω": "Omega", "−": "-", "±": "+-"}


def run(argv: Sequence[str]) -> int:
    """Runs one command line, and returns its exit code."""
    try:
        if not argv or argv[0].startswith("-"):
            _parser().parse_args(argv)
            _parser().print_help()
            return 0
        if (name := argv[0]) not in COMMANDS:
            raise InputError(f"There is no command {name!r}. {suggestion(name, COMMANDS)}")
        args = parser(name, *argv[1:2]).parse_intermixed_args(argv[1:])
        args.started = time.time()  # `timeout` counts the imports too
        if reply := getattr(import_module(f"pipeline.cli.{args.command.module}"), name)(args):
            reply.show(args.json)
        return reply.exit_code if reply else 0
    except OccamError as failure:
        print(f"occam: {failure}", file=sys.stderr)
        return failure.exit_code
    except BrokenPipeError:
        return 1
    except OSError as failure:
        said = redact(str(failure))
        print(f"occam: {said}. Fix that, and run the same command again.", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("\noccam: interrupted. Run the same command to carry on.", file=sys.stderr)
        return 128 + _signal(interrupt)


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _interrupt)
    sys.unraisablehook = _interrupt_again
    codecs.register_error("occam", _spell_out)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="occam")
    notices = logging.getLogger("pipeline")
    notices.addHandler(logging.StreamHandler())
    notices.setLevel(logging.INFO)
    notices.propagate = False
    # The cores are for the workers, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing the libraries creates a million long-lived objects. Scanning them for garbage,
    # during the imports and again at exit, would cost most of a second.
    gc.set_threshold(200_000, 20, 100)
    code = run(sys.argv[1:])
    for number in signal.SIGINT, signal.SIGTERM:  # there is nothing left to save
        signal.signal(number, signal.SIG_DFL)
    gc.freeze()
    sys.exit(code)


def _spell_out(failure: Any) -> tuple[str, int]:
    """For a character that the output's encoding lacks, as cp1252 lacks λ."""
    character = failure.object[failure.start]
    return ASCII.get(character, ascii(character)[1:-1]), failure.start + 1


def _interrupt(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that arrives while a finalizer is running."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        Timer(0.01, os.kill, (os.getpid(), _signal(lost.exc_value))).start()
    else:
        sys.__unraisablehook__(lost)


def _signal(interrupt: KeyboardInterrupt) -> int:
    return signal.SIGTERM if signal.SIGTERM in interrupt.args else signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<12}{entry.summary}" for name, entry in COMMANDS.items())
    about = "Cross-validated sweeps, tracked in MLflow."
    made = Parser(
        prog="occam",
        usage="occam COMMAND [key=value ...]",
        description=f"{about}\n\n{WAYS_IN}\n\ncommands:\n{commands}",
        epilog="`occam COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    made.add_argument("--version", action="version", version=f"occam {__version__}")
    return made
