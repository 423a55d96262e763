"""occam experiment"""

import sys
from collections.abc import Sequence

from pipeline.cli import arguments
from pipeline.config import PACKAGED
from pipeline.core.settings.experiments import EXPERIMENTS, named

KEYS = """\
keys of every experiment (`occam experiment NAME --help` prints its own):
  seed=0  store=mlruns  tracking.uri=ADDRESS  workers=2  figures=DIR (also copy the figures there)
A key that holds a list takes n=120, n=100,120, n=[100,120] or n='range(60,131,10)'."""


def run(argv: Sequence[str]) -> None:
    about = {name: str(kind.__doc__) for name, kind in EXPERIMENTS.items()}
    listing = "\n".join(["experiments:", *(f"  {name:<16}{line}" for name, line in about.items())])
    parser = arguments.parser(
        "experiment",
        "NAME [key=value ...]",
        "Run one of the overfitting experiments, and log its table and figures to MLflow.",
        f"{_defaults(argv[0]) if argv and argv[0] in about else listing}\n\n{KEYS}",
    )
    args = parser.parse_intermixed_args(argv)
    names = [word for word in args.words if "=" not in word]
    if not names:
        arguments.emit({"experiments": about}, f"{listing}\n\n{KEYS}", args.json)
        return
    name = names[0]
    named(name)
    args.words.remove(name)

    from pipeline.config.experiment import compose_experiment

    settings = compose_experiment(name, args.words)

    from pipeline.api.experiment import run_experiment

    print(f"Running {name}: {about[name]}", file=sys.stderr)
    arguments.emit(*run_experiment(name, settings, args.words), args.json)


def _defaults(name: str) -> str:
    yaml = PACKAGED / "experiment" / f"{name}.yaml"
    lines = yaml.read_text(encoding="utf-8").splitlines()[1:]  # the first is Hydra's own
    return "\n  ".join([f"keys of {name}, with their defaults:", *lines])
