"""The command line."""

import argparse
import itertools
import time
import warnings

from . import __doc__ as description
from . import fixed, report
from .chart import save_chart
from .contest import contest
from .draw import MOST_FLOPS, MOST_VALUES, draw
from .interfaces import INTERFACES
from .problem import Problem
from .worker import Worker


def parse_arguments():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "python -m bench.workloads", None, description, formatter_class=formatter
    )
    drawn = [name for name, interface in INTERFACES.items() if interface.odds]
    names = sorted({*drawn, *(name.partition("/")[0] for name in drawn)})
    budget = f"in units of {MOST_VALUES:.0e} values and {MOST_FLOPS:.0e} flops; ids depend on it"
    add = parser.add_argument
    add("--count", type=int, default=200, help="workloads to draw")
    add("--seed", type=int, default=0)
    add("--budget", type=float, default=1, help=f"the largest workload, {budget}")
    add("--limit", type=float, help="seconds after which a call is given up (5; 15 if not drawing)")
    add("--interface", choices=names, metavar="NAME", help=", ".join(names))
    add("--only", nargs="+", metavar="ID", help="run these, and show every peer")
    add("--profile", action="store_true", help="repeat gramfit's call here, for --limit seconds")
    add("--chart", metavar="PNG", help="also draw the ratios")
    add("--dense", action="store_true", help="run the fixed workloads, against their targets")
    add("--sparse", action="store_true", help="likewise, those with many levels or few non-zeros")
    add("--threads", type=int, nargs="?", const=2, metavar="N", help="the gain of N threads (2)")
    arguments = parser.parse_args()
    arguments.fixed = fixed.DENSE * arguments.dense + fixed.SPARSE * arguments.sparse
    if arguments.limit is None:
        arguments.limit = 15 if arguments.fixed or arguments.threads or arguments.only else 5
    if arguments.profile and not arguments.only:
        parser.error("--profile needs --only")
    if arguments.budget < 1e-3:
        parser.error("--budget must be at least 0.001, so that every interface has a workload")
    return arguments


def find(name, budget):
    if listed := [work for work in fixed.DENSE + fixed.SPARSE + fixed.THREADS if work.id == name]:
        return listed[0]
    seed, _, index = name.partition(":")
    if not (seed.isdecimal() and index.isdecimal()):
        raise SystemExit(f"no workload has the id {name!r}; ids look like 0:17 or dense:3")
    return draw(int(seed), int(index), budget)


def choose(arguments):
    if arguments.only:
        return [find(name, arguments.budget) for name in arguments.only]
    drawn = (draw(arguments.seed, index, arguments.budget) for index in itertools.count())
    workloads = arguments.fixed or (fixed.THREADS if arguments.threads else drawn)
    wanted = (work for work in workloads if work.interface.startswith(arguments.interface or ""))
    return list(itertools.islice(wanted, arguments.count))


def profile(workload, seconds):
    warnings.simplefilter("ignore")
    call = INTERFACES[workload.interface].ours(Problem(workload))
    print(workload, flush=True)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        call()


def compare_threads(worker, workloads, threads, limit):
    for work in workloads:
        one, many = (worker.time(work, limit, threads=count) for count in (1, threads))
        gain = "" if one.failure or many.failure else f"{one.seconds / many.seconds:.2f}×"
        times = f"{report.milliseconds(one)} on 1, {report.milliseconds(many)} on {threads}"
        print(f"{work.id:<11}{gain:>7}  {work!s:<84}  {times}", flush=True)


def compare_peers(worker, workloads, limit, every_peer):
    results = []
    for work in workloads:
        results.append(contest(worker, work, limit))
        print(report.line(results[-1], every_peer), flush=True)
    return results


def main():
    arguments = parse_arguments()
    workloads = choose(arguments)
    with Worker() as worker:
        if arguments.profile:
            for workload in workloads:
                profile(workload, arguments.limit)
        elif arguments.threads:
            compare_threads(worker, workloads, arguments.threads, arguments.limit)
        else:
            results = compare_peers(worker, workloads, arguments.limit, bool(arguments.only))
            if not arguments.only and not arguments.fixed:
                print(*report.summary(results), sep="\n")
            if arguments.chart:
                save_chart(results, arguments.chart)


if __name__ == "__main__":
    main()
