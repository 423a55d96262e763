"""occam sweep"""

import time
from collections.abc import Sequence

from pipeline.cli import arguments

KEYS = """\
common keys (--cfg prints them all):
  name=  seed=0  trials=auto  timeout=SECONDS  rule=path|min|one_se  workers=auto  store=mlruns
  deliver=auto|ensemble|winner  device=cpu|cuda|auto  tags.team=vision  note=TEXT
  data=table data.path=FILE data.target=COLUMN [data.test_path=FILE]
  objective=FILE.py:NAME  loss=FILE.py:NAME  metric=FILE.py:NAME  direction=minimize|maximize
  space.depth='range(1,5)'  space.width=16,32,64  space.lam='tag(log,interval(1e-4,10))'
  space.iterations=2000  space.lr=0.01"""


def run(argv: Sequence[str]) -> int:
    started = time.time()
    parser = arguments.parser(
        "sweep",
        "[-m] [key=value ...]",
        "Run, resume or extend a study, then select.",
        f"{arguments.groups_help()}\n\n{KEYS}",
    )
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="one study for each value, as in seed=0,1,2"
    )
    parser.add_argument(
        "-c", "--cfg", "--print-config", action="store_true", help="print the config and stop"
    )
    parser.add_argument("--resolve", action="store_true", help="--cfg, with ${...} filled in")
    parser.add_argument("-cd", "--config-dir", help="a folder of custom config files")
    parser.add_argument("-cn", "--config-name", default="config", help="the file to start from")
    args = parser.parse_intermixed_args(argv)
    where = {"config_dir": args.config_dir, "config_name": args.config_name}
    if args.cfg or args.resolve:
        from pipeline.cli.multirun import combinations
        from pipeline.cli.show import shown
        from pipeline.core.settings.as_yaml import to_yaml

        words = [word for word in args.words if word != "job"]  # Hydra spells it `--cfg job`
        studies = (
            [overrides for _, overrides in combinations(words, where)] if args.multirun else [words]
        )
        configs = [shown(overrides, where, args.resolve) for overrides in studies]
        text = "---\n".join(map(to_yaml, configs)).rstrip()
        arguments.emit({"studies": configs} if args.multirun else configs[0], text, args.json)
        return 0
    if args.multirun:
        from pipeline.cli.multirun import run_all

        result, text = run_all(args.words, where)
        arguments.emit(result, text, args.json)
        return 1 if result["failed"] else 0

    from pipeline import api
    from pipeline.cli.progress import Printer

    study = api.sweep(settings=args.words, **where, observer=Printer(), started=started)
    arguments.emit(study.answer, repr(study), args.json)
    return 0
