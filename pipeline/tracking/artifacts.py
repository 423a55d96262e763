"""An MLflow plugin that lets a client on a SQLite store open that store's artifacts.

MLflow stores file locations as absolute paths, which a moved folder breaks. Occam therefore uses
`mlflow-artifacts:/` locations, which MLflow alone resolves only through a server.
"""

from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

SQLITE = "sqlite:///"
SCHEME = "mlflow-artifacts:"


def sqlite_file(uri: str) -> Path:
    return Path(unquote(uri.partition(":///")[2].partition("?")[0])).resolve()


def inside(root: Path, artifact_uri: str) -> Path:
    # MLflow loads this module while it is itself being imported.
    from mlflow.utils.uri import validate_path_is_safe

    return root / validate_path_is_safe(urlparse(artifact_uri).path.lstrip("/"))


def repository(
    artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
) -> Any:
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
    from mlflow.store.artifact.mlflow_artifacts_repo import MlflowArtifactsRepository
    from mlflow.tracking import get_tracking_uri

    store = tracking_uri or get_tracking_uri()
    if not store.startswith(SQLITE):
        return MlflowArtifactsRepository(artifact_uri, tracking_uri, registry_uri)
    root = sqlite_file(store).parent / "artifacts"
    return LocalArtifactRepository(inside(root, artifact_uri).as_uri())
