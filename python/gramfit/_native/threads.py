"""How many threads a job gets."""

import os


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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(entries: int, threads: int | None) -> int:
    """As `thread_count`, but spare a job too small to share the look at the environment."""
    return 1 if threads is None and entries < 16384 else thread_count(threads)
