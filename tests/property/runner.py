"""Sending one table through the routes."""

import traceback
import warnings
from collections import Counter

import numpy as np

import gramfit as gf

from . import real, tables
from .judge import Verdict
from .oracle import Oracle
from .routes import ROUTES


def table_named(name):
    """A drawn table such as "7" or the sparse "s7", or a real one by data:degree:seed."""
    if name.startswith("s") and ":" not in name:
        return tables.draw_sparse(int(name[1:]))
    return real.load(name) if ":" in name else tables.draw(int(name))


def verdicts(table, routes=ROUTES):
    """Yield (route, verdict). What a route draws does not depend on which others run."""
    oracle = Oracle(table)
    for route in routes:
        rng = np.random.default_rng(list(f"{table.name} {route}".encode()))
        for verdict in _watched(ROUTES[route](table, oracle, rng)):
            yield route, verdict


def _watched(route):
    """The route's verdicts, with its warnings and its exception as faults."""
    found = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            for verdict in route:
                for warning in caught:
                    if issubclass(warning.category, gf.AccuracyWarning) and not verdict.skipped:
                        verdict.faults["warning"] = str(warning.message)[:60]
                caught.clear()
                found.append(verdict)
        except Exception as error:  # one refusal must not end a run of many thousand tables
            frame = traceback.extract_tb(error.__traceback__)[-1]
            found.append(Verdict(f"in {frame.name}", faults={"raised": repr(error)[:200]}))
    return found


def describe(table, route, verdict):
    faults = "; ".join(f"{kind}: {text}" for kind, text in verdict.faults.items())
    where = f" ({verdict.where})" if verdict.where else ""
    return " ".join(f"{table.name} {route}{where} | {faults} | {table}".split())


def examine(name, routes=ROUTES):
    """The table's lines of failure, and its counts by (route, outcome) and ("fault", kind)."""
    table, lines, counts = table_named(name), [], Counter()
    for route, verdict in verdicts(table, routes):
        kinds = set(verdict.faults)
        counts[route, "skipped" if verdict.skipped else "judged"] += 1
        counts[route, "wrong"] += bool(kinds - {"overclaim", "warning"})
        counts[route, "overclaimed"] += "overclaim" in kinds
        counts[route, "warned"] += "warning" in kinds
        counts.update(("fault", kind) for kind in kinds)
        if kinds:
            lines.append(describe(table, route, verdict))
    return lines, counts
