"""occam sweep"""

import time
from collections.abc import Sequence

from pipeline.cli import arguments
from pipeline.errors import redact

KEYS = """\
common keys (--cfg prints them all):
  name=  seed=0  trials=auto  timeout=SECONDS  rule=path|min|one_se  workers=auto  store=mlruns
  data=table data.path=FILE data.target=COLUMN [data.test_path=FILE]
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
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "-m", "--multirun", action="store_true", help="one study for each value, as in seed=0,1,2"
    )
    either.add_argument(
        "-c", "--cfg", "--print-config", action="store_true", help="print the config and stop"
    )
    parser.add_argument("-cd", "--config-dir", help="a folder of custom config files")
    parser.add_argument("-cn", "--config-name", default="config", help="the file to start from")
    args = parser.parse_intermixed_args(argv)
    where = {"config_dir": args.config_dir, "config_name": args.config_name}
    if args.cfg:
        from pipeline.config.compose import compose, compose_values, to_yaml

        words = [word for word in args.words if word != "job"]  # Hydra spells it `--cfg job`
        compose(words, **where)
        values = compose_values(words, **where, resolve=False)  # ${oc.env:...} may be a secret
        for group in "tracking", "executor":
            if isinstance(given := values.get(group), dict):
                values[group] = {key: text and redact(str(text)) for key, text in given.items()}
        arguments.emit(values, to_yaml(values).rstrip(), args.json)
        return 0
    if args.multirun:
        from pipeline.cli.multirun import run_all
        from pipeline.reports.listing import comparison_text

        result = run_all(args.words, where)
        arguments.emit(result, comparison_text(result), args.json)
        return 1 if result["failed"] else 0

    from pipeline import api
    from pipeline.cli.progress import Printer
    from pipeline.reports.text import answer_text
    from pipeline.study.report import report_path

    study = api.sweep(settings=args.words, **where, observer=Printer(), started=started)
    report = report_path(study.store, study.name)
    text = answer_text(study.result, study.store.folder, report if report.exists() else None)
    arguments.emit(study.answer, text, args.json)
    return 0
