"""gramfit against the fastest peer, on workloads drawn at random from what users bring.

    python -m bench.workloads --count 200 --seed 1
    python -m bench.workloads --only 1:17 [--profile]
    python -m bench.workloads --dense
    python -m bench.workloads --sparse
    python -m bench.workloads --threads

A `Workload` is drawn (`draw`) or listed (`fixed`), and becomes a `Problem` with data. Its entry in
`interfaces` names gramfit's call and the peers, which `worker` times and `contest` compares.
"""

import os

# These slow numpy's BLAS on some hosts, and it reads them as it loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
