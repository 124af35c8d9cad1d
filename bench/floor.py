"""The least time that this machine could take: bytes over bandwidth, or flops over peak."""

import timeit
from functools import cache, partial

import numpy as np


def best_time(run, rounds=3):
    return min(timeit.repeat(run, number=1, repeat=rounds))


@cache
def machine(threads=None):
    """Bytes read per second from memory, and float64 flops, as BLAS reaches them."""
    from threadpoolctl import threadpool_limits

    tall, square = np.ones((2**20, 32)), np.ones((4000, 4000))
    with threadpool_limits(threads):
        wide = tall.reshape(32, -1).T  # the same memory in Fortran order
        bandwidth = tall.nbytes / min(
            best_time(partial(np.dot, a, tall[0]), 10) for a in (tall, wide)
        )
        return bandwidth, 2 * len(square) ** 3 / best_time(lambda: square @ square)


def gram_flops(rows, terms):
    """A triangle of products of [1, terms, y], and its factorisation."""
    short, long = sorted((rows, terms + 2))
    return long * short**2 + short**3 / 3


def floor_seconds(size, flops, threads=None):
    bandwidth, peak = machine(threads)
    return max(size / bandwidth, flops / peak)
