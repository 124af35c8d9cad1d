"""How many threads a call takes: the option, and a container's quota."""

import pickle

import dask.array as da
import numpy as np
import pytest

import gramfit as gf
from gramfit._native import threads

V1 = "3:cpuset:/\n2:cpu,cpuacct:/pod/box\n"
PERIOD = {"cpu/pod/box/cpu.cfs_period_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/\n", {"cpu.max": "nonsense"}, None),
        ("0::/pod/box\n", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "400000 100000"}, 2),
        (V1, PERIOD | {"cpu/pod/box/cpu.cfs_quota_us": "400000\n"}, 4),
        (V1, PERIOD | {"cpu/cpu.cfs_quota_us": "150000\n"}, 2),
        (V1, PERIOD | {"cpu/pod/box/cpu.cfs_quota_us": "-1\n"}, None),
        (None, {}, None),
    ],
)
def test_the_quota_of_a_container(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.cpu_quota(str(tmp_path)) == expected


def test_the_quota_limits_only_the_default(monkeypatch):
    monkeypatch.delenv("GRAMFIT_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: 3)
    assert gf.info()["threads"] == 3
    monkeypatch.setenv("GRAMFIT_THREADS", "5")
    assert gf.info()["threads"] == 5


X, Y = gf.datasets.linear(2).sample(20_000)
GROUPS = np.arange(len(Y)) % 2


def use(fit):
    fit = pickle.loads(pickle.dumps(fit))
    return fit.score(X, Y), fit.rank, fit.singular_values, fit.summary()


CALLS = {
    "exact": lambda **o: use(gf.least_squares(X, Y, cov_type="HC1", **o)),
    "interval": lambda **o: gf.least_squares(X, Y, **o).predict_interval(X, weights=Y),
    "constant": lambda **o: gf.least_squares(X, Y, degree=0, **o).predict(X),
    "batches": lambda **o: use(gf.least_squares([(X, Y)] * 2, **o)),
    "gram": lambda **o: use(pickle.loads(pickle.dumps(gf.Gram(**o))).update(X, Y).solve()),
    "descent": lambda **o: use(gf.gradient_descent(X, Y, **o)),
    "sgd": lambda **o: use(gf.sgd(X, Y, **o)),
    "folds": lambda **o: use(gf.cross_validate(X, Y, **o).best),
    "groups": lambda **o: gf.fit_groups(X, Y, GROUPS, **o).predict(X, GROUPS),
    "windows": lambda **o: gf.fit_rolling(X, Y, 9, **o),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_pass_asks_for_the_default_when_threads_is_given(name, monkeypatch):
    monkeypatch.setenv("GRAMFIT_THREADS", "asked")
    CALLS[name](threads=1, missing="drop")
    with pytest.raises(ValueError, match="GRAMFIT_THREADS"):
        CALLS[name](missing="drop")


def test_a_fit_sent_to_a_worker_takes_one_thread(monkeypatch):
    fit = gf.least_squares(X, Y, missing="drop")
    lazy, expected = fit.predict(da.from_array(X, (10_000, 2))), fit.predict(X)
    monkeypatch.setenv("GRAMFIT_THREADS", "asked")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(lazy)).compute(), expected)
