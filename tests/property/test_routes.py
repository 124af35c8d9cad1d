"""The quick form: a fixed range of tables through every route."""

import pytest

from .runner import describe, table_named, verdicts

BLOCK = 50


def failures(names):
    tables = map(table_named, names)
    return [describe(t, route, v) for t in tables for route, v in verdicts(t) if v.faults]


@pytest.mark.parametrize("first", range(0, 600, BLOCK))
def test_drawn_tables_match_exact_arithmetic(first):
    lines = failures(map(str, range(first, first + BLOCK)))
    assert not lines, "\n".join(["see python -m tests.property --only NAME", *lines])


@pytest.mark.parametrize("name", ["anes96:3:0", "grunfeld:2:0", "longley:2:0"])
def test_real_tables_match_exact_arithmetic(name):
    lines = failures([name])
    assert not lines, "\n".join(lines)
