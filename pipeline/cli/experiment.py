"""occam experiment. Listing the experiments imports no large library."""

import sys
from argparse import Namespace

from pipeline.cli.commands import experiments_help
from pipeline.cli.reply import Reply
from pipeline.core.settings.experiments import EXPERIMENTS, named


def experiment(args: Namespace) -> Reply:
    about = {name: str(kind.__doc__) for name, kind in EXPERIMENTS.items()}
    if not (name := next((word for word in args.words if "=" not in word), None)):
        return Reply({"experiments": about}, experiments_help())
    named(name)
    args.words.remove(name)
    from pipeline.api.experiment import run_experiment
    from pipeline.config.experiment import compose_experiment

    settings = compose_experiment(name, args.words)
    print(f"Running {name}: {about[name]}", file=sys.stderr)
    return Reply(*run_experiment(name, settings, args.words))
