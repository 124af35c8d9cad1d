"""Absorbed effects against the explicit dummies in exact arithmetic."""

import pytest

from .panels import failures

BLOCK = 25


@pytest.mark.parametrize("first", range(0, 75, BLOCK))
def test_drawn_panels_match_their_dummies(first):
    results = [failures(seed) for seed in range(first, first + BLOCK)]
    assert results.count(None) < BLOCK // 4
    lines = [line for lines in results for line in lines or ()]
    assert not lines, "\n".join(lines)
