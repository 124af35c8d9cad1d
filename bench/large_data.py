"""Checks on data too large for the test suite. Each prints a Markdown table.

python bench/large_data.py generated --rows 1e9
python bench/large_data.py parquet --gigabytes 3
python bench/large_data.py dask --rows 4e6 --columns 32
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import gramfit as gf

FILES = 10  # so that a tenth of the data set is one file


def in_fresh_process(function, *arguments):
    """Peak memory never falls, so each measurement needs a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(batches, source, **options):
    """Fit a stream, and return one row of the table."""
    start = time.perf_counter()
    fit = gf.least_squares(batches, degree=len(source.coef), **options)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    error = np.abs((fit.params - np.r_[source.intercept, source.coef.ravel()]) / fit.stderr).max()
    return (
        f"| {fit.n_rows:,} | {seconds:.2f} | {fit.n_rows / seconds / 1e6:.1f} "
        f"| {peak / 2**20:.0f} | {error:.1f} |"
    )


def print_header():
    print("| rows | seconds | million rows/s | peak MiB | largest error, in standard errors |")
    print("| --- | --- | --- | --- | --- |", flush=True)


def draw(source, rows, batch, first_seed=0):
    for seed, start in enumerate(range(0, rows, batch), first_seed):
        yield source.sample(min(batch, rows - start), seed)


def fit_generated(rows, batch):
    source = gf.datasets.toboggan()
    return measure(draw(source, rows, batch), source)


def generated(options):
    """Toboggan rows at degree 4. The time includes drawing them."""
    print_header()
    for rows in (options.rows // 10, options.rows):
        print(in_fresh_process(fit_generated, rows, options.batch), flush=True)


def write_parquet(paths, rows, columns, batch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema((name, pa.float64()) for name in [*(f"x{j}" for j in range(columns)), "y"])
    for index, path in enumerate(paths):
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for X, y in draw(gf.datasets.linear(columns), rows, batch, index * rows):
                writer.write_table(pa.table([*X.T, y], schema=schema))


def fit_parquet(paths, columns):
    import pyarrow.parquet as pq

    batches = (
        batch for path in paths for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches()
    )
    return measure(batches, gf.datasets.linear(columns), y="y")


def parquet(options):
    """Parquet files, written to a temporary folder (under TMPDIR). The time includes reading."""
    rows = int(options.gigabytes * 1e9 / (8 * (options.columns + 1)) / FILES)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.parquet") for index in range(FILES)]
        in_fresh_process(write_parquet, paths, rows, options.columns, options.batch)
        size = sum(path.stat().st_size for path in paths)
        print(f"{size / 1e9:.3g} GB in {FILES} files, {options.columns} features\n")
        print_header()
        for part in (paths[:1], paths):
            print(in_fresh_process(fit_parquet, part, options.columns), flush=True)


def against_dask(options):
    """The Dask fit against dask.array.linalg.lstsq, on arrays held by one local cluster."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    cluster = LocalCluster(
        n_workers=options.workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        rng = da.random.default_rng(0)
        X = rng.random((options.rows, options.columns), chunks=(options.batch, -1))
        y = X.sum(axis=1) + rng.normal(size=options.rows, chunks=options.batch)
        X, y = client.persist([X, y])
        wait([X, y])
        # lstsq has no intercept, so neither fits one.
        solvers = {
            "gramfit": lambda: gf.least_squares(X, y, intercept=False).coef,
            "dask.array.linalg.lstsq": lambda: da.linalg.lstsq(X, y)[0].compute(),
        }
        seconds = {name: [] for name in solvers}
        answers = {}
        for _ in range(1 + options.repeats):  # the first round warms the workers up
            for name, solve in solvers.items():
                start = time.perf_counter()
                answers[name] = solve()
                seconds[name].append(time.perf_counter() - start)
    np.testing.assert_allclose(*answers.values(), rtol=1e-8)
    print(f"{X.shape[0]:,} × {X.shape[1]} in {X.npartitions} blocks, {options.workers} workers\n")
    print("| solver | median seconds | against gramfit |\n| --- | --- | --- |")
    medians = {name: np.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"| {name} | {median:.3f} | {median / medians['gramfit']:.1f}× |")


def count(text):
    """An integer that may be written as 1e9."""
    return int(float(text))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for name, run, defaults in (
        ("generated", generated, {"rows": 10**9, "batch": 10**6}),
        ("parquet", parquet, {"gigabytes": 3.0, "columns": 16, "batch": 250_000}),
        (
            "dask",
            against_dask,
            {"rows": 4 * 10**6, "columns": 32, "batch": 250_000, "workers": 2, "repeats": 3},
        ),
    ):
        command = commands.add_parser(name, help=run.__doc__)
        command.set_defaults(run=run)
        for option, default in defaults.items():
            kind = count if isinstance(default, int) else float
            command.add_argument(
                f"--{option}", type=kind, default=default, help=f"default {default:,}"
            )
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
