"""The oracle against plain fractions, and the judge against fits that are known to be wrong."""

from dataclasses import replace
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import pytest
import rational

import gramfit as gf

from . import judge
from .oracle import Oracle, rounded
from .tables import Table, draw, with_new_rows


def small_tables(number):
    def small(table):
        plain = not table.is_frame and table.y.ndim == 1
        return plain and len(table.y) <= 30 and len(table.terms(table.degree)) <= 9

    return list(islice(filter(small, map(draw, count())), number))


def by_fractions(table, rows):
    X, y, weights = table.part(rows)
    return rational.Problem(X, y, weights=weights, l2=table.l2, **table.model)


def assert_rounds(got, want):
    np.testing.assert_allclose(np.ravel(got), np.ravel(want).astype(float), rtol=2.0**-50)


def table_of(y, **columns):
    rng = np.random.default_rng(0)
    columns = {name: with_new_rows(np.array(column), rng) for name, column in columns.items()}
    return Table("", columns, np.array(y, float))


@pytest.mark.parametrize("table", small_tables(40), ids=lambda table: table.name)
def test_the_oracle_agrees_with_fractions(table):
    got, want = Oracle(table).problem(), by_fractions(table, table.rows)
    assert got.rank - table.intercept == by_fractions(replace(table, l2=0), table.rows).rank
    assert got.undetermined.tolist() == want.undetermined.tolist()
    assert_rounds(got.params, want.params)
    assert_rounds(got.rss, want.rss)
    assert_rounds(got.stderr, want.stderr)
    assert_rounds(rounded(got.fitted(np.arange(len(table.X)))), want.predict(table.X))

    row = got.rows[-1:]
    rest = by_fractions(table, got.rows[:-1])
    error = (rest.predict(table.X[row]) - rational.exactly(table.y[row])) ** 2
    assert_rounds(Oracle(table).problem(got.rows[:-1]).mse(row), error)
    assert_rounds(got.left_out(row)[1], error if rest.rank == want.rank else np.inf)


def test_the_oracle_accepts_only_the_signs_of_the_lasso_optimum():
    table = table_of([11, 13, 12, 15, 14, 18], x0=[1, 2, 3, 4, 5, 6], x1=[0, 1, 1, 0, 1, 0])
    got, want = Oracle(table).problem(), by_fractions(table, table.rows)
    for l1 in 0.1, 3, 100:
        for signs in np.ndindex(3, 3):
            signs = np.array(signs) - 1
            found = got.lasso(np.append(1.0, signs)[:, None], l1)
            optimum = want.lasso(signs, l1)
            assert (found is None) == (optimum is None)
            if found:
                assert_rounds(rounded(found[0]), optimum)


@pytest.mark.parametrize(("last", "ambiguous"), [(1.3, True), (1.31, False)])
def test_prices_in_step_with_a_count_are_ambiguous(last, ambiguous):
    table = table_of([1, 4, 2], x0=[1.1, 1.2, last], x1=[1, 2, 3])
    assert Oracle(table).problem().ambiguous == ambiguous


@pytest.mark.parametrize(
    ("member", "spoil", "kinds"),
    [
        ("rank", lambda rank: rank - 1, {"rank"}),
        ("params", lambda params: params * (1 + 1e-10), {"coef", "overclaim"}),
        ("params", lambda params: params * (1 + 1e-12), {"overclaim"}),
        ("stderr", lambda stderr: stderr * (1 + 1e-9), {"stderr", "overclaim"}),
        ("stderr", lambda stderr: stderr * np.nan, {"stderr NaN"}),
        ("predict", lambda predict: lambda X: predict(X) + 1e-9, {"fitted", "predicted"}),
        ("names", lambda names: [*names, "x0^2"], {"terms"}),
    ],
)
def test_the_judge_names_what_is_wrong(member, spoil, kinds):
    table = table_of([11, 13, 12, 15, 14, 18], x0=[1, 2, 3, 4, 5, 6])
    fit = gf.least_squares(table.features(table.rows), table.y)
    members = {m: getattr(fit, m) for m in ("names", "rank", "params", "stderr", "predict")}
    members[member] = spoil(members[member])
    spoilt = SimpleNamespace(digits=15, **members)
    assert set(judge.fit(Oracle(table).problem(), spoilt).faults) == kinds
