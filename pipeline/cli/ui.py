"""occam ui"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pipeline.cli import arguments
from pipeline.errors import InputError

PORT = "5000"
KEEP = """MLflow forgets a view on reload until you click "Override saved view". If it shows its
GenAI pages, click "Model training" once."""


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
    from pipeline.tracking import ui, view
    from pipeline.tracking.catalog import existing_sink, open_sink
    from pipeline.tracking.client import Client
    from pipeline.tracking.pages import pages, refresh

    store, name = values["store"], names[0] if names else None
    if not (name or store.shared):  # it may be started before the first sweep
        open_sink(store)

    def announce(server: str, paths: dict[str, str], ending: str = "", **more: int) -> None:
        links = {name: f"{server}/{page}" for name, page in paths.items()}
        rows = table([[name.title(), link] for name, link in links.items()], "  ")
        result = {"study": title, "url": links["table"], **links, **more}
        arguments.emit(result, f"{title or 'No study yet'}\n{rows}\n{KEEP}{ending}", args.json)
        sys.stdout.flush()

    title, paths = pages(store, name)
    if store.is_server:  # the server has a UI already
        announce(store.place, paths or {"table": f"#/experiments?{view.MODE}"})
        return
    if not existing_sink(store):
        raise InputError(f"There is no study in {store.place}. Run `occam sweep` first.")
    Client(store)  # which migrates the store's own database, if this MLflow needs that
    refresh(store)
    if "figures" not in paths:  # a sweep replaces the report, and may have yet to start
        paths = {
            page: paths.get(page) or ui.current(page, title)
            for page in ("table", "charts", "winner")
        }
        paths["report"] = ui.current("report", title)
    with ui.listen(int(port)) as listener, suppress(KeyboardInterrupt):
        taken = listener.getsockname()[1]
        if int(port) not in (0, taken):
            print(f"Port {port} is not free, so this is on {taken}.", file=sys.stderr)
        address = f"http://{ui.HOST}:{taken}"
        ready = partial(announce, address, paths, "\nCtrl-C stops it.", port=taken)
        ui.serve(store, listener, lambda name: pages(store, name)[1], ready)
