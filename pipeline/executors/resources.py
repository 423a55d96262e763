"""The cores and memory that workers on this machine may take.

Docker, Kubernetes, systemd and most Slurm sites set their limits through cgroups. psutil sees none
of those, and joblib only the top one, which misses systemd's and Slurm's.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The files of a limit in cgroups v2, and in v1.
CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")]
    for group in _cgroups("cpu"):
        for names in CPU_FILES:
            with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                quota, period = (int(n) for name in names for n in _words(group / name))
                limits.append(math.ceil(quota / period))
    return min(limit for limit in limits if limit > 0)


def free_memory() -> int:
    """In bytes. Cached files do not count as used, since the kernel drops them when it must."""
    limits = [psutil.virtual_memory().available]
    if job := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        limits.append(job * 2**20 - psutil.Process().memory_info().rss)
    for group in _cgroups("memory"):
        for name in MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, stat = int((group / name).read_text()), _words(group / "memory.stat")
                used = stat[stat.index("anon" if "anon" in stat else "total_rss") + 1]
                limits.append(limit - int(used))
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit - psutil.Process().memory_info().vms)  # ulimit -v
    return max(0, min(limits))


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's groups and all above them. In a container, the top one is the container's."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (CGROUPS / controllers / above for above in (group, *group.parents))


def _words(file: Path) -> list[str]:
    return file.read_text().split()


def _slurm(name: str) -> int:
    """What the job was granted, or 0. Some sites enforce it only by killing the job."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0
