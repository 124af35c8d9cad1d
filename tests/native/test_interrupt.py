"""Ctrl-C stops a run that would otherwise never end, and leaves the package usable."""

import signal
import subprocess
import sys

import pytest

# The announcing thread waits for the solver's frame, so the signal arrives during the run. That it
# gets to speak at all shows that the core has released the GIL.
SCRIPT = """
import itertools, signal, sys, threading, time
import gramfit as gf

def announce(main=threading.get_ident()):
    while "gramfit" not in sys._current_frames()[main].f_code.co_filename:
        time.sleep(0.01)
    time.sleep(0.2)
    print("running", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
source = gf.datasets.linear(8)
X, y = source.sample(50_000)
forever = dict(max_iter=10**15, tol=0)
threading.Thread(target=announce, daemon=True).start()
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", gf.sgd(X, y).converged)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a child cannot be sent SIGINT")
@pytest.mark.parametrize(
    "call",
    [
        "gf.gradient_descent(X, y, **forever)",
        "gf.gradient_descent(X, y, learning_rate=1e-9, progress=True, **forever)",
        "gf.sgd(source, **forever)",
        "gf.sgd(source, learning_rate=1e-5, batch_size=1, **forever)",
        "gf.sgd(X, y, threads=2, **forever)",
        "gf.sgd(X[:5], y[:5], learning_rate=1e-5, **forever)",
        "gf.sgd(itertools.repeat((X, y)), learning_rate=1e-7, **forever)",
    ],
)
def test_ctrl_c_stops_an_endless_run(call):
    command = [sys.executable, "-c", SCRIPT.format(call=call)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "interrupted True\n"
        finally:
            child.kill()
    assert child.returncode == 0
