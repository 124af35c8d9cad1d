"""The linear algebra that the three solvers share."""

import numpy as np

from gramfit._arrays import Floats
from gramfit.reference._rows import Rows, squares

EPS = float(np.finfo(np.float64).eps)


def solve(rows: Rows, penalty: Floats, intercept: bool) -> tuple[Floats, bool]:
    """Return the parameters, and whether they are unique. If not, `coef` is of least norm."""
    a, y = augment(rows, penalty)
    z, to_raw = standardise(a, intercept)
    x, _, rank, _ = np.linalg.lstsq(z, y)
    w = to_raw @ x
    if rank < len(w):
        null = to_raw @ np.linalg.eigh(z.T @ z).eigenvectors[:, : len(w) - rank]
        w -= null @ np.linalg.lstsq(null[int(intercept) :], w[int(intercept) :])[0]
    return w, bool(rank == len(w))


def whitener_of(rows: Rows, penalty: Floats) -> Floats:
    """W with Wᵀ(AᵀA + l2·D)W = I, on the directions that the rows determine."""
    z, to_raw = standardise(augment(rows, penalty)[0], centre=True)
    values, vectors = np.linalg.eigh(z.T @ z)
    kept = values > len(values) * EPS * values[-1]
    whitener: Floats = to_raw @ vectors[:, kept] / np.sqrt(values[kept])
    return whitener


def augment(rows: Rows, penalty: Floats) -> tuple[Floats, Floats]:
    """Ridge is least squares with the rows √(l2·D) appended, whose targets are 0."""
    if not penalty.any():
        return rows.a, rows.y
    zeros = np.zeros((len(penalty), rows.y.shape[1]))
    return np.vstack([rows.a, np.diagflat(np.sqrt(penalty))]), np.vstack([rows.y, zeros])


def standardise(a: Floats, centre: bool) -> tuple[Floats, Floats]:
    """Return Z = A·T and T. Z's columns have norm 1, and if `centre` are orthogonal to the first.

    A column of which only rounding is left becomes 0.
    """
    to_raw, z = np.eye(a.shape[1]), a
    if centre and a[:, 0].any():
        to_raw[0, 1:] = -(a[:, 0] @ a[:, 1:]) / (a[:, 0] @ a[:, 0])
        z = np.array(a, order="F")
        z[:, 1:] += np.outer(to_raw[0, 1:], a[:, 0]).T
    norms = np.sqrt(squares(z))
    varies = norms > 8 * EPS * np.sqrt(squares(a))
    scales = 1 / np.where(varies, norms, 1)
    return z * (scales * varies), to_raw * scales
