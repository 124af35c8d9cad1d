"""Timing in a process of its own, which can be killed: BLAS does not answer to signals."""

import functools
import multiprocessing
import os
import time
import warnings
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from .interfaces import INTERFACES
from .problem import Problem

PAUSE = 0.15  # seconds; OpenBLAS's threads spin for 2²⁸ cycles after a call
PREPARATION_LIMIT = 60  # seconds to make and arrange the data

#: A call is repeated until it has had this many seconds, or this many rounds...
ENOUGH_SECONDS, ENOUGH_ROUNDS = 0.05, 200
#: ... but the first round, which meets cold caches and lazy imports, suffices only if this long.
LONG_ROUND = 1.0


class Timing(NamedTuple):
    seconds: float | None = None
    answer: np.ndarray | None = None
    failure: str = ""


GAVE_UP = Timing(failure="gave up")


class Worker:
    """A context that times calls. It keeps the last workload's data, unless it had to be killed."""

    def __init__(self):
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        self._context = multiprocessing.get_context("forkserver" if forks else "spawn")
        if forks:  # makes a restart quick; polars is left out, as it does not survive a fork
            self._context.set_forkserver_preload(["gramfit.sklearn", "pandas"])
        self._process = self._pipe = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._kill()

    def time(self, workload, limit, *, peer=None, threads=None):
        """The best time of gramfit or of the named peer, if a call ends within `limit` seconds."""
        if self._process is None:
            self._pipe, far_end = self._context.Pipe()
            self._process = self._context.Process(target=_serve, args=(far_end,), daemon=True)
            self._process.start()
            far_end.close()
        self._pipe.send((workload, peer, threads))
        try:
            for seconds in (PREPARATION_LIMIT, limit, PREPARATION_LIMIT + limit):
                if not self._pipe.poll(seconds):
                    self._kill()
                    return GAVE_UP
                if (timing := self._pipe.recv()) is not None:
                    break
        except EOFError:
            self._kill()
            return Timing(failure="crashed")
        return timing

    def _kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        self._process = None


def _serve(pipe):
    """Sends None once the call is prepared and again after its first round, and then the timing."""
    warnings.simplefilter("ignore")
    problem_of = functools.lru_cache(maxsize=1)(Problem)
    blas = ThreadpoolController()
    while True:
        workload, peer, threads = pipe.recv()
        if threads is not None:
            os.environ["GRAMFIT_THREADS"] = str(threads)
        interface = INTERFACES[workload.interface]
        prepare = {each.name: each.prepare for each in interface.peers}.get(peer, interface.ours)
        try:
            problem = problem_of(workload)
            call = prepare(problem)
            time.sleep(PAUSE)
            pipe.send(None)
            seconds, answer = _one_round(call)
            pipe.send(None)
            if seconds < LONG_ROUND:
                seconds = min(seconds, _best_round(call))
            if seconds < LONG_ROUND and peer:  # BLAS's threads can slow a small call many times
                with blas.limit(limits=1):
                    seconds = min(seconds, _best_round(call))
            answer = interface.compared(problem, answer() if callable(answer) else answer)
            pipe.send(Timing(seconds, answer))
        except BaseException as error:  # a panic in a polars plugin is not an Exception
            pipe.send(Timing(failure=f"{type(error).__name__}: {error}".splitlines()[0][:100]))


def _one_round(call):
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


def _best_round(call):
    rounds = []
    while sum(rounds) < ENOUGH_SECONDS and len(rounds) < ENOUGH_ROUNDS:
        rounds.append(_one_round(call)[0])
    return min(rounds)
