"""occam ui"""

import sys
from argparse import Namespace
from contextlib import suppress

from pipeline.cli.reading import split_words
from pipeline.cli.reply import Reply
from pipeline.errors import InputError
from pipeline.reports.text import table
from pipeline.tracking import ui as server
from pipeline.tracking.catalog import existing_sink, open_sink
from pipeline.tracking.client import Client
from pipeline.tracking.pages import pages, refresh
from pipeline.tracking.view import MODE

KEEP = """MLflow forgets a view on reload until you click "Override saved view". If it shows its
GenAI pages, click "Model training" once."""


def ui(args: Namespace) -> Reply | None:
    store, names, values = split_words(args)
    name, port = names[0] if names else None, values.get("port", "5000")
    if not (port.isdecimal() and int(port) < 65_536):
        raise InputError(f"port must be a number up to 65535, or 0 for any; got {port!r}.")
    if not (name or store.shared):  # it may be started before the first sweep
        open_sink(store)
    title, paths = pages(store, name)

    def links_at(address: str, ending: str = "", **more: int) -> Reply:
        links = {name: f"{address}/{page}" for name, page in paths.items()}
        rows = table([[name.title(), link] for name, link in links.items()], "  ")
        result = {"study": title, "url": links["table"], **links, **more}
        return Reply(result, f"{title or 'No study yet'}\n{rows}\n{KEEP}{ending}")

    if store.is_server:  # which has a UI already
        paths = paths or {"table": f"#/experiments?{MODE}"}
        return links_at(store.place)
    if not existing_sink(store):
        raise InputError(f"There is no study in {store.place}. Run `occam sweep` first.")
    Client(store)  # which migrates the store's own database, if this MLflow needs that
    refresh(store)
    if "figures" not in paths:  # a sweep replaces the report, and may have yet to start
        shown = "table", "charts", "winner"
        paths = {page: paths.get(page) or server.current(page, title) for page in shown}
        paths["report"] = server.current("report", title)
    with server.listen(int(port)) as listener, suppress(KeyboardInterrupt):
        taken = listener.getsockname()[1]
        if int(port) not in (0, taken):
            print(f"Port {port} is not free, so this is on {taken}.", file=sys.stderr)
        ready = links_at(f"http://{server.HOST}:{taken}", "\nCtrl-C stops it.", port=taken)
        server.serve(store, listener, lambda n: pages(store, n)[1], lambda: ready.show(args.json))
    return None
