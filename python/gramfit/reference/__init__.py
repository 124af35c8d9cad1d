"""The three solvers in plain numpy: the oracle of the tests and the baseline of the benchmarks.

The signatures are those of `gramfit`. Given a learning rate and a seed, the iterative solvers draw
the same batches and take the same steps; without one, they use the same methods and reach the same
answer. The arithmetic is ordinary float64. An option that is not mirrored raises
`NotImplementedError`.

>>> from gramfit import reference
>>> options = dict(learning_rate=1e-4, max_iter=10, tol=0, seed=7)
>>> source = gf.datasets.toboggan()
>>> np.allclose(reference.sgd(source, **options).params, gf.sgd(source, **options).params)
True
"""

from gramfit.reference._descent import gradient_descent
from gramfit.reference._exact import least_squares
from gramfit.reference._result import Result
from gramfit.reference._sgd import sgd

__all__ = ["Result", "gradient_descent", "least_squares", "sgd"]
