"""Computes a distance matrix in short tasks, for parallelism and a prompt Ctrl-C."""

from collections.abc import Callable
from itertools import repeat

import numpy as np

from gridscan._native import get_thread_count
from gridscan._types import Floats

# A task's cost is the number of values that it reads. Below the minimum, starting a thread takes
# longer than the task. The maximum bounds the delay before Ctrl-C takes effect.
_MIN_TASK_COST, _MAX_TASK_COST = 2**19, 2**23


def compute_in_tasks(
    compute_matrix: Callable[[Floats, Floats], Floats],
    queries: Floats,
    targets: Floats,
    pair_cost: int,
    n_jobs: int | None,
) -> Floats:
    """`compute_matrix(queries, targets)`, where one pair reads `pair_cost` values."""
    cost = len(queries) * len(targets) * pair_cost
    thread_count = min(get_thread_count(n_jobs), cost // _MIN_TASK_COST)
    task_count = min(max(thread_count, cost // _MAX_TASK_COST), max(len(queries), len(targets)))
    if task_count <= 1:
        return compute_matrix(queries, targets)
    axis = int(len(targets) >= len(queries))
    parts = np.array_split((queries, targets)[axis], task_count)
    operands = (repeat(queries), parts) if axis else (parts, repeat(targets))
    if thread_count <= 1:
        return np.concatenate(list(map(compute_matrix, *operands, strict=False)), axis)
    from concurrent.futures import ThreadPoolExecutor  # deferred: it slows `import gridscan`

    executor = ThreadPoolExecutor(thread_count)
    try:
        return np.concatenate(list(executor.map(compute_matrix, *operands)), axis)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
