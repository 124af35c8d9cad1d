"""Write the stored pickles: python tests/stored/make.py

They stand for files that users keep. A new format gets a new folder, and the old ones stay.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import gramfit as gf

HERE = Path(__file__).parent

# The data are whole numbers over powers of two, so that every platform makes the same.
_k = np.arange(48)
X = np.c_[_k * 7 % 11, _k * 5 % 13] / 4
Y = 1 + X @ [2, -3] + (_k**2 % 17 - 8) / 16
FRAME = pd.DataFrame({"dose": X[:, 0], "site": pd.Categorical(np.array(["a", "b", "c"])[_k % 3])})
CLOSE = np.c_[X[:, 0], X[:, 0] + 2.0**-36 * X[:, 1]]

#: name: (what makes the object, rows to predict at)
CASES = {
    "plain": (lambda: gf.least_squares(X, np.c_[Y, Y**2], degree=2, weights=1 + _k % 4), X),
    "frame": (lambda: gf.least_squares(FRAME, Y, cov_type="HC3"), FRAME),
    "ill_conditioned": (lambda: gf.least_squares(CLOSE, Y), CLOSE),
    "history": (
        lambda: gf.gradient_descent(X, Y, learning_rate=1e-3, max_iter=9, tol=0, record=3),
        X,
    ),
    "gram": (lambda: gf.Gram(degree=2).update(X[:20] + 1e6, Y[:20]), X + 1e6),
}

if __name__ == "__main__":
    folder = HERE / f"format{gf.Gram().__getstate__()['format']}"
    folder.mkdir(exist_ok=True)
    for name, (make, _) in CASES.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(make(), protocol=4))
