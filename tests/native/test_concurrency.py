"""The same bits on any number of threads, after a fork, and from many Python threads."""

import multiprocessing
import pkgutil
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramfit as gf

JOBS = {  # rows, features, options; each is large enough to be shared among threads
    "narrow": (400_001, 3, {}),
    "polynomial": (100_003, 2, {"degree": 4, "interactions": True}),
    "hundreds of columns": (3001, 230, {}),
    "nearly dependent": (100_001, 5, {}),
    "hundreds, nearly dependent": (1001, 400, {}),
    "wide": (100, 5000, {"l2": 1}),
    "lasso": (50_001, 30, {"l1": 100}),
}


def arrays(name):
    rows, width, _ = JOBS[name]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    if "dependent" in name:
        X[:, 1] = X[:, 0] + 1e-10 * X[:, 1]
        X[:, 2] += 1e9
    return X, X[:, 0] + rng.normal(size=rows), rng.random(rows)


def bits(name, threads):
    X, y, w = arrays(name)
    options = JOBS[name][2]
    fit = gf.least_squares(X, y, weights=w, threads=threads, **options)
    members = [fit.params, fit.rss, fit.digits, fit.predict(X), fit.score(X, y)]
    members += [] if {"l1", "l2"} & options.keys() else [fit.stderr]
    return np.hstack(members).tobytes()


@pytest.mark.parametrize("name", JOBS)
def test_the_same_bits_on_any_number_of_threads(name):
    assert len({bits(name, threads) for threads in (1, 2, 3, 16)}) == 1


@pytest.mark.parametrize("name", ["narrow", "hundreds of columns", "nearly dependent"])
def test_a_stream_has_the_same_bits_on_any_number_of_threads(name):
    X, y, _ = arrays(name)
    chunks = [(X[::2], y[::2]), (X[1::2], y[1::2])]
    assert len({gf.least_squares(chunks, threads=t).params.tobytes() for t in (1, 2, 5)}) == 1


@pytest.mark.parametrize("threads", [1, 8])
def test_the_first_bad_row_is_the_one_reported(threads):
    X, y, _ = arrays("narrow")
    X[123_456:, 1] = np.nan
    with pytest.raises(ValueError, match="row 123456"):
        gf.least_squares(X, y, threads=threads)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_after_a_fork():
    before = bits("narrow", 4)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside BLAS's threads
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.starmap_async(bits, [("narrow", 4)] * 2).get(timeout=300) == [before] * 2
    assert bits("narrow", 4) == before


def test_many_python_threads_fit_at_once():
    X, y, _ = arrays("narrow")

    def fit(k):
        rows = slice(k, k + 100 * 2 ** (k % 12))
        return gf.least_squares(X[rows], y[rows], degree=1 + k % 3, threads=2).params.tobytes()

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(fit, range(96))) == list(map(fit, range(96)))


def test_many_python_threads_share_a_fit():
    X, y, _ = arrays("narrow")

    def use(fit):
        return np.hstack([fit.stderr, fit.singular_values, fit.predict(X[:20_000])]).tobytes()

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(use, [gf.least_squares(X, y)] * 48)) == {use(gf.least_squares(X, y))}


def test_many_python_threads_update_one_gram():
    X, y, _ = arrays("narrow")
    gram = gf.Gram()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(gram.update, np.array_split(X, 200), np.array_split(y, 200)))
    fit, whole = gram.solve(), gf.least_squares(X, y)
    assert fit.n_rows == len(y)
    assert_allclose(fit.params, whole.params, rtol=1e-11, atol=1e-11 * whole.stderr.min())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking beside threads
@pytest.mark.parametrize(
    ("busy_in", "job"),
    [
        ("gramfit._input.buffer.Buffer.write", lambda gram: gram.update([3], [4]).n_rows),
        ("gramfit._results.estimate.Estimate.rank", lambda gram: gram.solve().stderr),
    ],
    ids=["update", "stderr"],
)
def test_a_fork_while_another_thread_uses_a_gram_or_a_fit(busy_in, job, monkeypatch):
    gram, original = gf.Gram().update([0, 1, 2], [1, 3, 2]), pkgutil.resolve_name(busy_in)
    entered, forked = threading.Event(), threading.Event()

    def held(*arguments):
        if not entered.is_set():
            entered.set()
            forked.wait()
        return original(*arguments)

    monkeypatch.setattr(busy_in, held)
    child = multiprocessing.get_context("fork").Process(target=job, args=(gram,), daemon=True)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(job, gram)
        assert entered.wait(60)
        child.start()
        forked.set()
    child.join(60)
    assert child.exitcode == 0
