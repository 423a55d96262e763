"""MLflow's own server, run inside this process: it starts sooner, and can leave no orphan."""

import logging
import os
import socket
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode

from pipeline.errors import OccamError
from pipeline.store.store import Store
from pipeline.tracking.database import load_mlflow

HOST = "127.0.0.1"
PORTS_TRIED = 20
ASSISTANT_CLOSED = (
    b'<script>localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = true</script>'
)
WAITING = """<!doctype html><title>Occam</title><meta http-equiv="refresh" content="1">
<meta name="viewport" content="width=device-width"><body style="font: 1rem system-ui; margin: 3rem">
<p>Waiting for <code>occam sweep</code>. This page opens by itself when there is something to show.
<p><a href="/#/experiments?workflowType=machine_learning">All studies</a>"""

Pages = Callable[[str | None], Mapping[str, str]]  # a study's links, by its name


def listen(port: int) -> socket.socket:
    """A loopback socket on this port or, if it is taken, on the next free one."""
    for candidate in (*range(port, min(port + PORTS_TRIED, 65_536)), 0):
        with suppress(OSError):
            return socket.create_server((HOST, candidate))
    raise OccamError(f"Cannot listen on any port of {HOST}. Check the firewall's rules.")


def _without_assistant(response: Any) -> Any:
    """On a first visit the page would give a third of its width to a panel that is not served."""
    from flask import request

    if request.path == "/" and response.status_code == 200:
        response.direct_passthrough = False
        response.data = response.data.replace(b"<head>", b"<head>" + ASSISTANT_CLOSED, 1)
    return response


def current(page: str, study: str | None) -> str:
    """A link that leads to this page of the study, or of the latest, as it is when followed."""
    return f"occam/{page}" + (f"?{urlencode({'study': study})}" if study else "")


def _lead_to(pages: Pages, page: str) -> Any:
    from flask import redirect, request

    with suppress(OccamError, KeyError):
        return redirect("/" + pages(request.args.get("study"))[page])
    return WAITING


def serve(store: Store, listener: socket.socket, pages: Pages, ready: Callable[[], None]) -> None:
    """Serve the store until the process is interrupted."""
    # What `mlflow server` hands to its workers. The app reads them on import, and only then adds
    # its checks of Host and Origin.
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": store.uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": store.uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": store.artifacts.as_uri(),
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    load_mlflow()
    from mlflow.server import app  # Flask's part, without the assistant and the model gateway
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="mlflow")  # deprecations within MLflow itself
    app.after_request(_without_assistant)
    app.add_url_rule("/occam/<page>", "occam", partial(_lead_to, pages))
    server = make_server(HOST, listener.getsockname()[1], app, threaded=True, fd=listener.fileno())
    ready()  # the socket holds any request until the loop starts
    server.serve_forever()
