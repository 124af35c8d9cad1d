"""Look for cliffs: `python -m bench.sweep shapes|degrees|layouts|growth`.

The first three time `least_squares` over sizes that nothing was tuned to, as a share of the
machine's floor. The last shows how each feature's time and memory grow with ten times the rows.
"""

import argparse
import multiprocessing
import time
from functools import partial
from pathlib import Path

import numpy as np

import gramfit as gf

from .floor import best_time, floor_seconds, gram_flops, machine
from .job import plane

FEATURES = (1, 2, 3, 5, 7, 13, 21, 47, 65, 101, 189, 193, 300)
ROWS = (50, 777, 12_345, 300_001, 3_000_017, 20_000_000)
MOST_VALUES = 1.5e8


def cell(X, y, threads, degree=1):
    run = partial(gf.least_squares, X, y, degree=degree, threads=threads)
    first = best_time(run, 1)
    seconds = best_time(run, int(np.clip(0.1 / first, 2, 200)))
    floor = floor_seconds(X.nbytes + y.nbytes, gram_flops(len(y), X.shape[1] * degree), threads)
    return f"{seconds * 1e3:9.3f} {floor / seconds:4.0%}"


def table(title, rows, columns, make_cell):
    print(f"\n{title}: ms, and share of the floor\n{'':12}", *(f"{c!s:>14}" for c in columns))
    for row in rows:
        print(f"{row!s:12}", *(f"{make_cell(row, column):>14}" for column in columns), flush=True)


def shapes(threads):
    def make_cell(features, rows):
        fits = features < rows and rows * features <= MOST_VALUES
        return cell(*plane(rows, features), threads) if fits else ""

    table(f"features × rows, threads={threads}", FEATURES, ROWS, make_cell)


def degrees(threads):
    def make_cell(degree, shape):
        return cell(*plane(*shape), threads, degree)

    sizes = [(777, 1), (777, 3), (300_001, 1), (300_001, 3), (300_001, 13), (20_000_000, 1)]
    table(f"degree × shape, threads={threads}", range(1, 9), sizes, make_cell)


def layouts(threads):
    arrangements = {
        "C": np.ascontiguousarray,
        "Fortran": np.asfortranarray,
        "every 2nd": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        "reversed": lambda X: X[::-1].copy()[::-1],
    }
    for features in (3, 21):
        X, y = plane(1_000_003, features)

        def make_cell(dtype, layout, X=X, y=y):
            values = X if "f" in dtype else X > 0 if dtype == "?" else (X + 1) * 60
            return cell(arrangements[layout](values.astype(dtype)), y, threads)

        dtypes = ("f8", "f4", "f2", ">f8", "i8", "i4", "i2", "u1", "?")
        table(f"1M × {features}, threads={threads}", dtypes, arrangements, make_cell)


FEATURE_CALLS = {
    "least_squares": lambda X, y, g: gf.least_squares(X, y, degree=2),
    "hard input": lambda X, y, g: gf.least_squares(X, X[:, 0], degree=12),
    "HC3": lambda X, y, g: gf.least_squares(X, y, cov_type="HC3"),
    "cluster": lambda X, y, g: gf.least_squares(X, y, cov_type="cluster", clusters=g),
    "HAC": lambda X, y, g: gf.least_squares(X, y, cov_type="HAC", lags=50),
    "lasso": lambda X, y, g: gf.least_squares(X, y, l1=10),
    "predict": lambda X, y, g: gf.least_squares(X[:99], y[:99]).predict(X),
    "stream": lambda X, y, g: gf.least_squares(
        (X[i : i + 5000], y[i : i + 5000]) for i in range(0, len(y), 5000)
    ),
    "descent": lambda X, y, g: gf.gradient_descent(X, y),
    "sgd": lambda X, y, g: gf.sgd(X, y, epochs=2),
    "5 folds": lambda X, y, g: gf.cross_validate(X, y, l2=[0, 1, 10]),
    "loo": lambda X, y, g: gf.cross_validate(X, y, l2=[0, 1, 10], folds="loo"),
    "groups": lambda X, y, g: gf.fit_groups(X, y, g),
    "rolling": lambda X, y, g: gf.fit_rolling(X, y, len(y) // 100),
}


def resident_megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def cost(name, rows):
    """Seconds, and the peak memory beyond the input; in a process of its own, on Linux."""
    X, y = plane(rows, 7)
    run = partial(
        FEATURE_CALLS[name], X, y, np.random.default_rng(0).integers(rows // 100, size=rows)
    )
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_megabytes("VmRSS")
    run()
    memory = resident_megabytes("VmHWM") - before
    time.sleep(0.3)  # BLAS threads spin after making the data
    return best_time(run), memory


def growth():
    headings = ("ms at 1M", "at 10M", "ratio", "MB at 1M", "at 10M")
    print(f"{'7 features':14}", *(f"{heading:>9}" for heading in headings))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in FEATURE_CALLS:
            (t1, m1), (t10, m10) = (pool.apply(cost, (name, rows)) for rows in (10**6, 10**7))
            figures = (t1 * 1e3, t10 * 1e3, t10 / t1, m1, m10)
            print(f"{name:14}", *(f"{figure:9.1f}" for figure in figures))


if __name__ == "__main__":
    sweeps = {"shapes": shapes, "degrees": degrees, "layouts": layouts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", choices=[*sweeps, "growth"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    if arguments.sweep == "growth":
        growth()
    for count in arguments.threads if arguments.sweep in sweeps else ():
        print("\n{:.1f} GB/s, {:.1f} GFLOP/s".format(*np.divide(machine(count), 1e9)))
        sweeps[arguments.sweep](count)
