"""The quick form: a fixed range of tables through every route."""

import pytest

from .runner import examine

BLOCK = 50


def failures(names):
    return [line for name in names for line in examine(name)[0]]


@pytest.mark.parametrize("first", range(0, 600, BLOCK))
def test_drawn_tables_match_exact_arithmetic(first):
    lines = failures(map(str, range(first, first + BLOCK)))
    assert not lines, "\n".join(["see python -m tests.property --only NAME", *lines])


def test_sparse_tables_match_exact_arithmetic():
    routes = ["memory", "sparse", "batches", "grams", "folds"]
    lines = [line for seed in range(8) for line in examine(f"s{seed}", routes)[0]]
    assert not lines, "\n".join(lines)


REAL = ["anes96:3:0", "grunfeld:2:0", "longley:2:0", "breast_cancer:3:0"]
# Sentinels at high degrees, and a weighted ridge on few rows.
RARELY_DRAWN = [
    "3909",
    "3963",
    "8287",
    "12520",
    "15296",
    "100188",
    "208201",
    "217827",
    "408228",
    "519610",
]


@pytest.mark.parametrize("name", REAL + RARELY_DRAWN)
def test_chosen_tables_match_exact_arithmetic(name):
    lines = failures([name])
    assert not lines, "\n".join(lines)
