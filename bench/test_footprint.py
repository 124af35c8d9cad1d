"""Memory and import time, each measured in a fresh process."""

import subprocess
import sys

import pytest

# VmHWM is the peak of this process alone; ru_maxrss would start at its parent's.
MEMORY = """
import pathlib, re, sys
import numpy as np
import gramfit as gf

def peak_bytes():
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status)[1])

rows, rng = int(sys.argv[1]), np.random.default_rng(0)
X, y = rng.random((rows, 2)), rng.random(rows)
before = peak_bytes()
gf.least_squares(X, y, degree=4).params
print(peak_bytes() - before)
"""

IMPORT = """
import time
import numpy

start = time.perf_counter()
import gramfit
print(time.perf_counter() - start)
"""


def printed_number(script, *arguments):
    return float(subprocess.check_output([sys.executable, "-c", script, *arguments]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(scale, scoreboard):
    extra = printed_number(MEMORY, str(max(int(10_000_000 * scale), 100)))
    scoreboard.add_cost("memory-degree4-10Mx2", extra / 1e6, limit=20, unit="MB")


def test_import(scoreboard):
    seconds = min(printed_number(IMPORT) for _ in range(7))
    scoreboard.add_cost("import", seconds * 1e3, limit=30, unit="ms")
