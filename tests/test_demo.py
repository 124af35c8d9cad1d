"""The demo reproduces the known results of its experiments, and saves their figures."""

import re

import numpy as np
import pytest
from matplotlib import image, pyplot

from gramfit.demo import __main__ as demo
from gramfit.demo._linear import run_linear
from gramfit.demo._toboggan import run_toboggan

# The relative standard error of an MSE over 100,000 rows is about √(2/n); this allows six.
SAMPLING = 6 * np.sqrt(2 / 100_000)


@pytest.fixture(scope="module")
def toboggan():
    return run_toboggan()


@pytest.fixture(scope="module")
def linear():
    return run_linear()


@pytest.mark.parametrize(
    ("number", "mse", "steps"),
    [
        ("1", 2.57e-4, (0, 0)),
        ("2", 1.00e-4, (0, 0)),
        ("3", 2.57e-4, (0, 0)),
        ("4", 2.57e-4, (7000, 7400)),
        ("5", 2.57e-4, (1000, 99_999)),
        ("6", 6.6e-4, (100_000, 100_000)),
        ("7", 1.45e-4, (40_000, 55_000)),
        ("7+", 1.00e-4, (1, 1000)),
    ],
)
def test_toboggan_errors_and_steps(toboggan, number, mse, steps):
    trial = toboggan.trials[number]
    assert trial.test_mse == pytest.approx(mse, rel=SAMPLING)
    assert steps[0] <= trial.fit.n_iter <= steps[1]
    assert (trial.note == "not converged") == (number == "6")


def test_degree_four_reaches_the_noise_floor(toboggan):
    assert toboggan.trials["2"].truth_mse < 5e-8
    assert toboggan.trials["7+"].truth_mse < 2e-8


def test_three_methods_find_one_plane(toboggan):
    exact, lstsq, descent = (toboggan.trials[number].fit for number in "134")
    np.testing.assert_allclose(exact.params, [0.344, 0.113, 0], atol=2e-3)
    for member in ("intercept", "coef", "rank", "rss", "singular_values"):
        np.testing.assert_allclose(getattr(lstsq, member), getattr(exact, member), 1e-11, 1e-14)
    # ‖g‖ ≤ 1e-3, and the least eigenvalue of the Gram is above 1,000.
    np.testing.assert_allclose(descent.params, exact.params, atol=1e-6)


def test_descent_climbs_to_the_exact_line(linear):
    exact, descent = linear.exact_line.fit, linear.descended_line.fit
    np.testing.assert_allclose(descent.params, exact.params, rtol=1e-9)
    assert np.diff(descent.history.score).min() > -1e-12
    assert descent.history.score[-1] == pytest.approx(exact.r2)


def test_scores_rise_with_the_features_until_the_exact_fit_interpolates(linear):
    none, most = linear.tall.trials[0], linear.tall.trials[-1]
    assert max(none.fit.r2, none.test_r2) < 1e-12
    assert min(most.fit.r2, most.test_r2) > 0.98
    for trial in linear.square_descent.trials[100:]:
        assert (trial.fit.r2, trial.test_r2) == pytest.approx((0.9, 0.9), abs=0.05)
    square = linear.square_exact.trials[-1]
    assert square.fit.r2 == pytest.approx(1)
    assert square.test_r2 < 0.5


def test_command_prints_the_table_and_saves_figures(
    toboggan, linear, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(demo, "run_toboggan", lambda: toboggan)
    monkeypatch.setattr(demo, "run_linear", lambda: linear)
    monkeypatch.chdir(tmp_path)
    windows = pyplot.get_fignums()
    demo.main([])
    table, key, saved = capsys.readouterr().out.strip().split("\n\n")
    header, *rows = table.splitlines()
    for column in re.split(r"\s{2,}", header)[2:]:
        assert re.search(f"^{column}  ", key, re.MULTILINE)
    assert " ".join(row.split()[0] for row in rows) == "1 2 3 4 5 6 7 7+ 8 8 9a 9b 9b"
    assert f"{toboggan.trials['6'].test_mse:.2e}" in rows[5]
    files = list((tmp_path / "gramfit-demo").glob("*.png"))
    assert saved == f"Saved {len(files)} figures in gramfit-demo"
    assert len(files) == 27
    assert all(image.imread(file).std() > 0 for file in files)
    assert pyplot.get_fignums() == windows


def test_a_folder_that_cannot_be_made_is_named(tmp_path, capsys):
    (taken := tmp_path / "taken").touch()
    with pytest.raises(SystemExit):
        demo.main(["--out", str(taken)])
    assert f"cannot make the folder {taken}" in capsys.readouterr().err
