"""The table of commands. It imports no large library, so that --help and completion are instant."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from pipeline.config import PACKAGED
from pipeline.core.settings.code import CODE_ARGUMENTS
from pipeline.errors import redact

GROUPS: tuple[str, ...] = ("data", "model", "regularizer", "loss", "metric", "validation")
GROUPS += ("sampler", "pruner", "stopping", "executor")
MOVED_DATA = ("data.path", "data.val_path", "data.test_path")
WAYS_IN = """\
start here:
  occam sweep                                                     a noisy polynomial
  occam sweep data=table data.path=FILE data.target=COLUMN        your table
  occam sweep objective=FILE.py:NAME                              your Optuna objective
  python train.py -m hydra/sweeper=occam                          your Hydra app"""
SWEEP_KEYS = """\
common keys (--cfg prints them all):
  trials=auto  timeout=SECONDS  seed=0  name=  store=mlruns
  metric=auc|f1|mae|cost|... or any scikit-learn scorer  data.positive=LABEL  data.test_path=FILE
  space.depth='range(1,5)'  space.width=16,32,64  space.lam='tag(log,interval(1e-4,10))'
  space.iterations=2000  space.lr=0.01
  rule=path|min|one_se  deliver=auto|ensemble|networks|winner
  loss=FILE.py:NAME  metric=FILE.py:NAME  direction=minimize|maximize
  workers=auto  device=cpu|cuda|auto  tags.team=vision  note=TEXT"""
EXPERIMENT_KEYS = """\
keys of every experiment (`occam experiment NAME --help` prints its own):
  seed=0  store=mlruns  tracking.uri=ADDRESS  workers=2  figures=DIR (also copy the figures there)
A key that holds a list takes n=120, n=100,120, n=[100,120] or n='range(60,131,10)'."""
REPRODUCE_NOTES = """\
The id of a trial's MLflow run retrains that trial alone.
A store never brings code. Name the study's own functions again, as FILE.py:NAME, under
objective=, model=, regularizer=, loss=, metric= or data=."""


@dataclass(frozen=True)
class Command:
    """It is carried out by the function of its name in `module`."""

    module: str
    summary: str
    usage: str
    epilog: str = ""
    flags: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # as argparse takes them
    names: int = 1  # how many studies or files it takes at most
    lead: str = ""  # of its help, after the summary
    keys: Sequence[str] = ()  # that it takes besides `store` and `tracking.uri`


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redact(message))  # it repeats the arguments


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (PACKAGED / group).glob("*.yaml"))


def groups_help() -> str:
    lines = [f"  {group:<13}{', '.join(options(group))}" for group in GROUPS]
    return "\n".join(["config groups, chosen as in data=diabetes:", *lines])


def experiments_help(name: str | None = None) -> str:
    """The list of experiments, or the keys of one."""
    from pipeline.core.settings.experiments import EXPERIMENTS

    lines = ["experiments:", *(f"{key:<16}{kind.__doc__}" for key, kind in EXPERIMENTS.items())]
    if name in EXPERIMENTS:  # the first line of its file is Hydra's own
        defaults = (PACKAGED / "experiment" / f"{name}.yaml").read_text("utf-8").splitlines()[1:]
        lines = [f"keys of {name}, with their defaults:", *defaults]
    return "\n  ".join(lines) + f"\n\n{EXPERIMENT_KEYS}"


def _switch(does: str) -> dict[str, str]:
    return {"action": "store_true", "help": does}


OUTPUT = {"type": Path, "metavar": "FILE"}
COMMANDS = {
    "sweep": Command(
        "sweep",
        "run, resume or extend a study, then select",
        "[-m] [key=value ...]",
        groups_help(),
        {
            "-m --multirun": _switch("one study for each value, as in seed=0,1,2"),
            "-c --cfg --print-config": _switch("print the config and stop"),
            "--resolve": _switch("--cfg, with ${...} filled in"),
            "-cd --config-dir": {"help": "a folder of custom config files"},
            "-cn --config-name": {"default": "config", "help": "the file to start from"},
        },
        lead=f"\n\n{WAYS_IN}\n\n{SWEEP_KEYS}",
    ),
    "predict": Command(
        "reading",
        "write a `prediction` for each row of a file, with any class probabilities",
        "[STUDY] FILE -o OUT.csv [--keep COLUMN] [--interval LEVEL] [model.build=CODE] [store=DIR]",
        flags={
            "-o --output": OUTPUT | {"help": "default: stdout"},
            "--keep": {"action": "append", "help": "copy this column; may be repeated"},
            "--interval": {"type": float, "help": "add `low` and `high`, as in --interval 0.9"},
        },
        names=2,
        keys=[*CODE_ARGUMENTS],
    ),
    "evaluate": Command(
        "reading",
        "score the delivered model on labelled rows, or say which of two is better",
        "[STUDY [OTHER]] FILE [--interval LEVEL] [metric=CODE] [store=DIR]",
        flags={"--interval": {"type": float, "help": "the level to check; default: 0.9"}},
        names=3,
        keys=[*CODE_ARGUMENTS],
    ),
    "report": Command(
        "reading",
        "find a study's report, one HTML file that works offline, or save a copy",
        "[STUDY] [-o FILE.html] [store=DIR]",
        flags={"-o --output": OUTPUT},
    ),
    "ui": Command(
        "ui",
        "serve the store in MLflow, to this machine alone, until Ctrl-C",
        "[STUDY] [port=5000] [store=DIR]",
        keys=["port"],
    ),
    "studies": Command("reading", "list the studies, the latest first", "[store=DIR]", names=0),
    "select": Command(
        "reading",
        "print a study's answer again, by its own rule or another",
        "[STUDY] [rule=path|min|one_se] [store=DIR]",
        keys=["rule"],
    ),
    "compare": Command(
        "reading",
        "set studies side by side, by default the last two",
        "[STUDY ...] [store=DIR]",
        names=1_000_000,
    ),
    "export": Command(
        "reading",
        "write a row for each trial, with its params and errors",
        "[STUDY ...] -o FILE.csv|FILE.parquet [--curves] [store=DIR]",
        "A name may be a pattern, as in 'noise-*'.",
        {
            "-o --output": OUTPUT | {"required": True},
            "--curves": _switch("a row for each checkpoint of each trial"),
        },
        names=1_000_000,
    ),
    "reproduce": Command(
        "reading",
        "retrain a study from its record and compare; exits 1 on a mismatch",
        "[STUDY|RUN_ID] [--trial N] [data.path=FILE] [objective=CODE] [workers=N] [store=DIR]",
        REPRODUCE_NOTES,
        {"--trial": {"type": int, "metavar": "N", "help": "retrain this trial alone"}},
        keys=["workers", *MOVED_DATA, *CODE_ARGUMENTS],
    ),
    "experiment": Command(
        "experiment", "run one of the overfitting experiments", "NAME [key=value ...]"
    ),
    "completion": Command(
        "completion",
        'print the script for tab completion: put eval "$(occam completion)" in your rc file',
        "[bash|zsh]",
        flags={"--line": {"help": argparse.SUPPRESS}},
    ),
}


def parser(name: str, first_word: str | None = None) -> Parser:
    """A command's parser. Its positional arguments come back as `words`."""
    command = COMMANDS[name]
    made = Parser(
        prog=f"occam {name}",
        usage=f"occam {name} {command.usage}",
        description=f"{command.summary[0].upper()}{command.summary[1:]}.{command.lead}",
        epilog=experiments_help(first_word) if name == "experiment" else command.epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    made.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    for flags, settings in {"--json": _switch("print one JSON object"), **command.flags}.items():
        made.add_argument(*flags.split(), **settings)
    made.set_defaults(command=command)
    return made
