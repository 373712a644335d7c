"""How many threads a call may use."""

import math
import os
from functools import cache
from pathlib import Path


def count_threads(n_jobs: int | None) -> int:
    """None: the usable CPUs, at most OMP_NUM_THREADS. -1: all of them, -2: all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cpus = min(cpus, cpu_quota() or cpus)
    if n_jobs is not None:
        return max(1, cpus + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(limit) or cpus) if limit.isdecimal() else cpus


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The CPUs that Linux grants this process's cgroup and those above it, rounded up."""
    quotas = []
    for line in _words(root / "proc/self/cgroup"):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if controllers and "cpu" not in controllers.split(","):
            continue
        top = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        own = Path(group.lstrip("/"))
        for folder in (top / path for path in (own, *own.parents)):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            words = [word for name in files for word in _words(folder / name)]
            if len(words) == 2 and words[0].isdecimal():  # no limit is "max" or -1
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []
