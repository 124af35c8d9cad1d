"""Features as one matrix, for the few jobs that the core's tiles do not serve."""

from typing import Any

import numpy as np
import scipy.sparse


def as_matrix(X: Any) -> Any:
    """An array, or compressed rows in which no row holds a column twice. X is left as it is."""
    if not scipy.sparse.issparse(X):
        return np.asarray(X, None if isinstance(X, np.ndarray) else float)
    rows = scipy.sparse.csr_array(X, dtype=float)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def powers(matrix: Any, degree: int) -> list[Any]:
    """The blocks of terms, in the order of the coefficients."""
    return [matrix if k == 1 else matrix.astype(float) ** k for k in range(1, degree + 1)]
