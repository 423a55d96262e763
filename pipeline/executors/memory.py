"""The memory that workers on this machine may take."""

from contextlib import suppress
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def free_memory(cgroup: Path = CGROUP) -> int:
    """In bytes. Inside a container psutil sees the whole machine, so its limit counts too."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # no container, or a limit of "max"
        used = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())
        free = min(free, int((cgroup / "memory.max").read_text()) - int(used["anon"]))
    if hasattr(psutil, "RLIMIT_AS"):  # ulimit -v
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, limit - process.memory_info().vms)
    return free
