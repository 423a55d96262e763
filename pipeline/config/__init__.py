"""YAML and overrides to checked settings. The only importer of Hydra."""

from importlib.resources import files
from pathlib import Path

PACKAGED = Path(str(files("pipeline.conf")))
