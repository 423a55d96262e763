"""The code, libraries and hardware that a result came from."""

import hashlib
import os
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy  # noqa: F401 (loads the BLAS that threadpoolctl reports on)
from threadpoolctl import threadpool_info

from pipeline import __version__

COMPUTING = ("model/*.py", "core/*.py", "learners/**/*.py", "data/*.py", "selection/*.py")
LIBRARIES = (
    "numpy",
    "numba",
    "scipy",
    "torch",
    "optuna",
    "mlflow",
    "hydra-core",
    "pandas",
    "scikit-learn",
)
PACKAGE = Path(__file__).parents[1]


def _processor() -> str:
    """Linux's name for the first core; elsewhere, Python's."""
    core = {}
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
        core = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    model = [core.get(key, "") for key in ("model name", "cpu family", "model")]
    return " ".join(model).strip() or platform.processor()


@cache
def card() -> str:
    """The GPU's name and driver, from nvidia-smi, since torch would take a context on the card."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["--query-gpu=name,driver_version", "--format=csv,noheader"]
    return _output("nvidia-smi", f"--id={first}", *query)


@cache
def environment(portable: bool, device: str) -> str:
    """A digest of the code, libraries and hardware that a fit's bits depend on."""
    # Of the libraries, a portable fit depends only on numpy's streams of random numbers.
    device = card() if device == "cuda" else device
    facts = [_source_digest(), version("numpy")] if portable else [*_setup().values(), device]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def provenance(device: str = "cpu") -> dict[str, str]:
    return _setup() | {"commit": _commit()} | ({"gpu": card()} if device == "cuda" else {})


@cache
def _setup() -> dict[str, str]:
    blas = [lib for lib in threadpool_info() if "numpy" in lib["filepath"]]
    return {
        "occam": __version__,
        "source": _source_digest(),
        "python": platform.python_version(),
        **{name: version(name) for name in LIBRARIES},
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "blas": " ".join(f"{lib['internal_api']} {lib.get('architecture')}" for lib in blas),
    }


@cache
def _source_digest() -> str:
    """Covers the code that computes results, committed or not."""
    digest = hashlib.sha256()
    for path in sorted(path for part in COMPUTING for path in PACKAGE.glob(part)):
        digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()[:12]


@cache
def _commit() -> str:
    if not (PACKAGE.parent / ".git").exists():
        return "unknown"
    return _output("git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=12")


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            command, text=True, stderr=subprocess.DEVNULL, timeout=10
        ).strip()
    return "unknown"
