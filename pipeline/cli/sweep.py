"""occam sweep"""

import time
from collections.abc import Sequence

from pipeline.cli import arguments
from pipeline.errors import redact

KEYS = """\
common keys (--cfg prints them all):
  name=  seed=0  trials=auto  timeout=SECONDS  rule=min|one_se  workers=auto  store=mlruns
  data=table data.path=FILE data.target=COLUMN [data.test_path=FILE]
  space.depth='range(1,5)'  space.width=16,32,64  space.lam='tag(log,interval(1e-4,10))'
  space.iterations=2000  space.lr=0.01"""


def run(argv: Sequence[str]) -> None:
    started = time.time()
    parser = arguments.parser(
        "sweep",
        "[key=value ...]",
        "Run, resume or extend a study, then select.",
        f"{arguments.groups_help()}\n\n{KEYS}",
    )
    parser.add_argument(
        "-c", "--cfg", "--print-config", action="store_true", help="print the config and stop"
    )
    parser.add_argument("-cd", "--config-dir", help="a folder of your own config files")
    parser.add_argument("-cn", "--config-name", default="config", help="the file to start from")
    args = parser.parse_intermixed_args(argv)
    where = {"config_dir": args.config_dir, "config_name": args.config_name}
    if args.cfg:
        from pipeline.config.compose import compose, compose_values, to_yaml

        words = [word for word in args.words if word != "job"]  # Hydra's own is `--cfg job`
        compose(words, **where)
        values = compose_values(words, **where, resolve=False)  # ${oc.env:...} may be a secret
        values["tracking"] = {k: v and redact(v) for k, v in values.get("tracking", {}).items()}
        arguments.emit(values, to_yaml(values).rstrip(), args.json)
        return

    from pipeline import api
    from pipeline.cli.progress import Printer
    from pipeline.reports.text import answer_text

    study = api.sweep(settings=args.words, **where, observer=Printer(), started=started)
    arguments.emit(study.answer, answer_text(study.answer, study.store.folder), args.json)
