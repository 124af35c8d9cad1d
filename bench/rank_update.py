"""The wide Gram by gramfit and by SciPy's BLAS, on one thread: `python -m bench.rank_update`."""

from functools import partial

from scipy.linalg.blas import dsyrk
from threadpoolctl import threadpool_limits

import gramfit as gf

from .floor import best_time
from .job import plane

if __name__ == "__main__":
    print("GFLOP/s counting the rank update alone; gramfit's time includes reading and solving")
    for rows, features in ((200_000, 32), (100_000, 128), (50_000, 512), (10_000, 2000)):
        X, y = plane(rows, features)
        with threadpool_limits(1):
            blas = best_time(partial(dsyrk, 1.0, X.T))
        ours = best_time(partial(gf.least_squares, X, y, threads=1))
        flops = rows * features**2 / 1e9
        print(f"{rows} × {features}: gramfit {flops / ours:.1f}, dsyrk {flops / blas:.1f}")
