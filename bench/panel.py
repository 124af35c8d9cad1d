"""Time and peak memory of one large panel, each contender in a process of its own.

    python -m bench.panel [--rows 10000000] [--links mixed|ring|movers] [CONTENDER ...]

There are 5 features, a worker for every 10 rows and a firm for every 200. Memory is the peak beyond
what the data took. The cluster has two workers of one thread, which hold the frame beforehand, and
its memory is theirs and the client's together.
"""

import argparse
import multiprocessing
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil

import gramfit as gf

from .workloads.levels import LINKS

FEATURES, FACTORS = list("abcde"), ["worker", "firm"]


def panel(rows, links):
    rng, worker = np.random.default_rng(0), np.arange(rows) // 10
    firm = LINKS[links](rng, worker, rows // 200)
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in FEATURES})
    effects = sum(rng.normal(size=codes.max() + 1)[codes] for codes in (worker, firm))
    return frame.assign(worker=worker, firm=firm, y=frame.a + effects + rng.normal(size=rows))


@contextmanager
def in_memory(frame):
    yield lambda: gf.least_squares(frame, "y", absorb=FACTORS).coef


@contextmanager
def on_cluster(frame):
    import dask.dataframe as dd
    from distributed import Client, wait

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        wait(rows := dd.from_pandas(frame, npartitions=8).persist())
        yield lambda: gf.least_squares(rows, "y", absorb=FACTORS).coef


@contextmanager
def by_within(frame):
    import within

    codes = np.asfortranarray(frame[FACTORS], np.uint32)
    columns = np.asfortranarray(frame[[*FEATURES, "y"]])

    def run():
        rest = within.solve_batch(codes, columns).demeaned
        gram = rest.T @ rest
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    yield run


@contextmanager
def by_pyfixest(frame):
    import pyfixest

    formula = f"y ~ {' + '.join(FEATURES)} | {' + '.join(FACTORS)}"
    options = {"vcov": "iid", "lean": True, "copy_data": False, "store_data": False}
    options["demeaner"] = pyfixest.LsmrDemeaner()  # its default is far slower with few movers
    yield lambda: pyfixest.feols(formula, frame, **options).coef().to_numpy()


CONTENDERS = {
    "gramfit": in_memory,
    "dask": on_cluster,
    "within": by_within,
    "pyfixest": by_pyfixest,
}


def measure(name, rows, links):
    with CONTENDERS[name](panel(rows, links)) as run:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sizes, done = [], threading.Event()

        def watch():
            while not sizes or not done.wait(0.005):
                sizes.append(sum(process.memory_info().rss for process in processes))

        (watcher := threading.Thread(target=watch)).start()
        time.sleep(0.2)
        start = time.perf_counter()
        try:
            first = run()[0]
        finally:
            seconds = time.perf_counter() - start
            done.set()
            watcher.join()
    print(f"{name:<10}{seconds:7.2f} s{(max(sizes) - sizes[0]) / 1e6:8.0f} MB   a = {first:.12f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--links", choices=["mixed", "ring", "movers"], default="movers")
    parser.add_argument("contenders", nargs="*", default=list(CONTENDERS))
    arguments = parser.parse_args()
    for name in arguments.contenders:
        task = name, arguments.rows, arguments.links
        (process := multiprocessing.get_context("spawn").Process(target=measure, args=task)).start()
        process.join()
