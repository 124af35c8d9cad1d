"""How many threads a job gets."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def thread_count(threads: int | None) -> int:
    """Resolve the `threads` option."""
    if threads is not None:
        return threads
    if text := os.environ.get("GRAMFIT_THREADS"):
        if not text.strip().isdecimal() or int(text) < 1:
            raise ValueError(f"GRAMFIT_THREADS must be a positive integer, not {text!r}")
        return int(text)
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, cpu_quota() or cpus)


@cache
def cpu_quota(root: str = "/") -> int | None:
    """The CPUs' worth of time that a container allows: the least of its cgroup and those above."""
    quotas, lines = [], []
    with suppress(OSError):
        lines = Path(root, "proc/self/cgroup").read_text(errors="replace").splitlines()
    for line in lines:
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        # A container may have its own group mounted at the top, under the host's name for it.
        for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            folder = Path(root, "sys/fs/cgroup", controllers and "cpu", level)
            with suppress(OSError, ValueError):  # no quota is "max" in version 2, and -1 in 1
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                quotas += [math.ceil(quota / period)] if quota > 0 and period > 0 else []
    return min(quotas, default=None)


def threads_for(entries: int, threads: int | None) -> int:
    """As `thread_count`, but spare a job too small to share the look at the environment."""
    return 1 if threads is None and entries < 16384 else thread_count(threads)
