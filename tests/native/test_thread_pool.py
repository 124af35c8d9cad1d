"""The pool at the edges of a process's life: its exit, a fork, and threads that cannot start."""

import os
import platform
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, sys, threading, time
import numpy as np
import gramfit as gf

X, y = gf.datasets.linear(16).sample(100_000)
forever = dict(max_iter=10**15, tol=0)

def bits(threads):
    return gf.least_squares(X, y, threads=threads).params.tobytes()

def repeat_in_a_daemon(call):
    def repeat():
        while True:
            call()

    threading.Thread(target=repeat, daemon=True).start()

def thread_count():
    return len(os.listdir("/proc/self/task"))
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


def run(script):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr


@pytest.mark.parametrize(
    "call",
    [
        "gf.least_squares(X, y, threads=4)",
        "gf.fit_rolling(X, y, 100, threads=4)",
        "gf.gradient_descent(X, y, **forever)",
        "gf.sgd(X, y, batch_size=2000, threads=4, **forever)",
        "gf.datasets.linear(16).sample(100_000)",
    ],
)
def test_exit_while_a_daemon_thread_is_in_the_core(call):
    # Finalisation is drawn out, so that the thread wants the GIL during it. The main thread keeps
    # the GIL until then, so that the thread may already be waiting for it.
    run(f"""
        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        sys.modules["lingering"] = Lingering()
        repeat_in_a_daemon(lambda: {call})
        time.sleep(0.3)
        sum(range(5_000_000))
    """)


def test_a_fit_in_an_exit_handler():
    run("""
        import atexit
        expected = bits(4)
        atexit._run_exitfuncs()
        assert bits(4) == expected
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_another_thread_is_in_a_job():
    run("""
        import signal
        expected = bits(1)
        repeat_in_a_daemon(lambda: bits(4))
        for _ in range(20):
            time.sleep(0.003)
            if (child := os.fork()) == 0:
                signal.alarm(100)
                right = bits(4) == expected and (sys.platform != "linux" or thread_count() >= 4)
                os._exit(0 if right else 1)
            assert os.waitpid(child, 0)[1] == 0
    """)


@linux_only
def test_the_pool_grows_to_the_most_threads_asked_for():
    run("""
        before = thread_count()
        for threads, pooled in [(1, 0), (3, 2), (2, 2), (5, 4), (5, 4)]:
            bits(threads)
            assert thread_count() - before == pooled
    """)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="sets glibc's default stack size")
def test_fewer_threads_do_the_work_if_more_cannot_be_started():
    run("""
        import ctypes

        def set_stack_size(size):
            libc, attributes = ctypes.CDLL(None), (ctypes.c_long * 16)()
            assert libc.pthread_attr_init(attributes) == 0
            assert libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(size)) == 0
            assert libc.pthread_setattr_default_np(attributes) == 0

        expected, before = bits(2), thread_count()
        set_stack_size(2**60)
        assert bits(4) == expected and thread_count() == before
        set_stack_size(2**23)
        assert bits(4) == expected and thread_count() == before + 2
    """)
