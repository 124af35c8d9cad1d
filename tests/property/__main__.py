"""Judge many tables, for example: python -m tests.property --tables 20000 --seed 1000 --jobs 2

Prints a line per failure, which starts with the table's name, and exits with 1 if there is any.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import gramfit as gf

from . import real
from .routes import ROUTES
from .runner import examine, table_named, verdicts

OUTCOMES = ("judged", "skipped", "wrong", "overclaimed", "warned")


def parser():
    def listed(text):
        return text.split(",")

    parser = argparse.ArgumentParser("python -m tests.property", description=__doc__)
    add = parser.add_argument
    add("--tables", type=int, default=300, help="how many to draw")
    add("--seed", type=int, default=0, help="of the first table; the others count on from it")
    add("--real", action="store_true", help="real data sets instead, with columns picked by --seed")
    add("--sparse", action="store_true", help="tables with many levels, or with few non-zeros")
    add("--only", metavar="NAME", help="one table, with the values that differ; try python -i")
    add("--routes", type=listed, default=list(ROUTES), help=f"some of {','.join(ROUTES)}")
    add("--isas", type=listed, default=[], help="instruction sets to repeat the run on")
    add("--jobs", type=int, default=1, help="processes")
    return parser


def run(names, routes, jobs):
    """Return whether all passed."""
    start, totals, work = time.perf_counter(), Counter(), partial(examine, routes=routes)
    if jobs > 1:
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
        results = pool.map(work, names, chunksize=4)
    else:
        results = map(work, names)
    for lines, counts in results:
        totals.update(counts)
        for line in lines:
            print(line, flush=True)

    each = 1000 * (time.perf_counter() - start) / len(names)
    print(f"\n{len(names)} tables on {gf.info()['isa']}, {each:.0f} ms each")
    print(" " * 12, *(f"{outcome:>11}" for outcome in OUTCOMES))
    for route in routes:
        print(f"{route:12}", *(f"{totals[route, outcome]:11}" for outcome in OUTCOMES))
    faults = [f"{n} {kind}" for (key, kind), n in totals.most_common() if key == "fault"]
    print("faults:", ", ".join(faults) or "none", flush=True)
    return not faults


def show(table, routes):
    """Print the table and every verdict on it. Return whether all passed."""
    X, y, weights = table.part(table.rows)
    print(table, f"X =\n{X!r}", f"y = {y!r}", f"weights = {weights!r}", sep="\n")
    passed = True
    for route, verdict in verdicts(table, routes):
        print(route, verdict.where, "skipped" if verdict.skipped else verdict.faults or "right")
        passed &= not verdict.faults
        for kind in verdict.faults.keys() & verdict.compared.keys():
            pairs = np.column_stack([np.ravel(values) for values in verdict.compared[kind]])
            print(
                f"  {kind}, got and right:", *(f"{a:25.16e}{b:25.16e}" for a, b in pairs), sep="\n"
            )
    return passed


def on_instruction_set(isa):
    """The set is chosen at import, so each takes a process. The last --isas overrides."""
    command = [sys.executable, "-m", __package__, *sys.argv[1:], "--isas", isa]
    return subprocess.run(command, env=os.environ | {"GRAMFIT_ISA": isa}).returncode == 0


if __name__ == "__main__":
    options = parser().parse_args()
    if unknown := set(options.routes) - set(ROUTES):
        parser().error(f"no such route: {', '.join(unknown)}")
    if options.isas not in ([], [gf.info()["isa"]]):
        passed = min(on_instruction_set(isa) for isa in options.isas)
    elif options.only:
        table = table_named(options.only)
        passed = show(table, options.routes)
    else:
        seeds = range(options.seed, options.seed + options.tables)
        names = (
            real.names(options.seed)
            if options.real
            else [f"{'s' * options.sparse}{k}" for k in seeds]
        )
        passed = run(names, options.routes, options.jobs)
    if not sys.flags.interactive:
        sys.exit(not passed)
