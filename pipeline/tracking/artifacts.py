"""Where a run's files go.

MLflow stores a folder as an absolute path, which breaks when the store moves. Occam's experiments
therefore have `mlflow-artifacts:/` locations. A server resolves those, or else `inside` does.
"""

import os
from contextlib import ExitStack, suppress
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import urlparse

SCHEME = "mlflow-artifacts:"


def inside(root: Path, artifact_uri: str) -> Path:
    path = PureWindowsPath(urlparse(artifact_uri).path.lstrip("/"))  # which knows both separators
    if path.anchor or ".." in path.parts:
        raise ValueError(f"{artifact_uri} is outside the store")
    return root.joinpath(*path.parts)


def is_plain_path(artifact_uri: str) -> bool:
    return urlparse(artifact_uri).scheme in ("", "file") or bool(Path(artifact_uri).drive)


def server_sees(server: str, run: Any) -> bool:
    """Whether a file written here, in the run's plain-path folder, shows on the server."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.file_utils import local_file_uri_to_path
    from mlflow.utils.rest_utils import http_request_safe

    probe = Path(local_file_uri_to_path(run.info.artifact_uri), f".probe-{os.urandom(4).hex()}")
    with suppress(OSError), ExitStack() as undo:
        for folder in reversed(probe.parents):
            if not folder.exists():
                folder.mkdir()
                undo.callback(folder.rmdir)
        probe.touch()
        undo.callback(probe.unlink)
        listing, query = "/api/2.0/mlflow/artifacts/list", {"run_id": run.info.run_id}
        reply = http_request_safe(get_default_host_creds(server), listing, "GET", params=query)
        return probe.name in reply.text
    return False
