"""occam ui"""

import sys
from collections.abc import Sequence
from contextlib import suppress

from pipeline.cli import arguments
from pipeline.errors import InputError

PORT = "5000"


def run(argv: Sequence[str]) -> None:
    args = arguments.parser(
        "ui",
        f"[STUDY] [port={PORT}] [store=DIR]",
        "Serve the store in MLflow, to this machine alone, until Ctrl-C.",
    ).parse_intermixed_args(argv)
    names, values = arguments.split_words(args.words, 1, ["port"])
    port = values.get("port", PORT)
    if not (port.isdecimal() and int(port) < 65_536):
        raise InputError(f"port must be a number up to 65535, or 0 for any; got {port!r}.")

    from pipeline.reports.text import table
    from pipeline.study.browse import pages
    from pipeline.tracking import ui
    from pipeline.tracking.experiment import experiment_pages
    from pipeline.tracking.read import record, records
    from pipeline.tracking.store import Store

    store = Store.at(values["store"])
    name = names[0] if names else None
    store.client(create=not (name or store.shared))  # it may be started before the first sweep
    if not (found := experiment_pages(store, name)) and (name or records(store)):
        study = record(store, name)
        found = study.name, pages(study)
    title, paths = found or (None, {"table": "#/experiments?workflowType=machine_learning"})

    def announce(server: str, ending: str = "", **more: int) -> None:
        links = {name: f"{server}/{page}" for name, page in paths.items()}
        rows = table([[name.title(), link] for name, link in links.items()], "  ")
        result = {"study": title, "url": links["table"], **links, **more}
        arguments.emit(result, f"{title or 'No study yet'}\n{rows}{ending}", args.json)
        sys.stdout.flush()

    if store.is_server:  # the server has a UI already
        announce(store.place)
        return
    with ui.listen(int(port)) as listener, suppress(KeyboardInterrupt):
        taken = listener.getsockname()[1]
        if int(port) not in (0, taken):
            print(f"Port {port} is not free, so this is on {taken}.", file=sys.stderr)
        address = f"http://{ui.HOST}:{taken}"
        ui.serve(store, listener, lambda: announce(address, "\nCtrl-C stops it.", port=taken))
