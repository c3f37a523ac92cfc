"""A Dask task graph, built one stage at a time."""

# mypy: allow-untyped-calls

import operator
import uuid
from collections import UserDict
from collections.abc import Callable, Sequence
from typing import Any, cast

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.task_spec import Alias, DataNode, List, Task, TaskRef

type DaskCollection = da.Array | dd.DataFrame | dd.Series
type Stage = list[TaskRef]  # one task per chunk or per region

_FAN_IN = 32


class Graph:
    """Tasks in one flat mapping: `dask.delayed` takes quadratic time to join thousands."""

    def __init__(self) -> None:
        self._tasks: dict[Any, Any] = {}

    def add_collection(self, collection: DaskCollection) -> Stage:
        """Add the chunks of a frame, or of an array that is chunked only by rows."""
        for key, task in collection.__dask_graph__().items():
            # `from_delayed` stores aliases under other keys than their own, which breaks fusion.
            is_misnamed = isinstance(task, Alias) and task.key != key
            self._tasks[key] = Alias(key, task.target) if is_misnamed else task
        keys: list[Any] = list(collection.__dask_keys__())
        return [TaskRef(key[0] if isinstance(key, list) else key) for key in keys]

    def add_constant(self, value: object) -> TaskRef:
        """Add `value`, which is then transferred once per worker instead of once per task."""
        key = _create_unique_name(type(value).__name__.lower())
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def add_stage(self, function: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> Stage:
        """Add one task for each argument list in `calls`."""
        name = _create_unique_name(function.__name__)
        tasks = [Task((name, index), function, *call) for index, call in enumerate(calls)]
        self._tasks.update((task.key, task) for task in tasks)
        return [TaskRef(task.key) for task in tasks]

    def map(self, function: Callable[..., Any], *arguments: Any) -> Stage:
        """Add one task per item of the lists in `arguments`. Other arguments are broadcast."""
        task_count = next(len(argument) for argument in arguments if isinstance(argument, list))
        columns = [item if isinstance(item, list) else [item] * task_count for item in arguments]
        return self.add_stage(function, list(zip(*columns, strict=True)))

    def unzip(self, stage: Stage, item_count: int) -> list[Stage]:
        """Add one stage for each item of the tuples that `stage` returns."""
        return [self.map(operator.getitem, stage, index) for index in range(item_count)]

    def gather(self, stage: Stage) -> TaskRef:
        """Add one task that returns the results of `stage` as a list."""
        return self.add_stage(list, [[List(*stage)]])[0]

    def reduce(self, merge: Callable[..., Any], stage: Stage) -> TaskRef:
        """Add a tree reduction of `stage` that preserves its order."""
        while len(stage) > 1:
            starts = range(0, len(stage), _FAN_IN)
            stage = self.add_stage(merge, [stage[start : start + _FAN_IN] for start in starts])
        return stage[0]

    def shuffle(self, stage: Stage, meta: pd.DataFrame, column: str, partition_count: int) -> Stage:
        """Move each row of the frames of `stage` to the partition that its `column` names."""
        # This frame references the tasks of `stage` without containing them.
        frame = Graph().to_frame(stage, meta, (None,) * (len(stage) + 1))
        divisions = list(range(partition_count + 1))
        return self.add_collection(frame.set_index(column, divisions=divisions).optimize())

    def compute(self, task: TaskRef) -> Any:
        """Run `task` now, on the current scheduler."""
        return Delayed(task.key, dict(self._tasks)).compute()

    def to_array(self, stage: Stage, row_counts: Sequence[float], dtype: np.dtype[Any]) -> da.Array:
        """Return the lazy array whose chunks `stage` computes. A row count of NaN is unknown."""
        name, _ = cast("tuple[str, int]", stage[0].key)
        return da.Array(self._tasks, name, (tuple(row_counts),), meta=np.empty(0, dtype))

    def to_frame(self, stage: Stage, meta: pd.DataFrame, divisions: Sequence[Any]) -> dd.DataFrame:
        """Return the lazy frame whose partitions `stage` computes."""
        keys = [task.key for task in stage]
        frame = dd.from_graph(
            _PretokenizedTasks(self._tasks), meta, divisions, keys, "gridscan-frame"
        )
        return cast("dd.DataFrame", frame)


class _PretokenizedTasks(UserDict[Any, Any]):
    """A graph with a constant token: its keys are unique, so hashing every task is redundant."""

    def __dask_tokenize__(self) -> str:
        return "tasks"


def _create_unique_name(name: str) -> str:
    return f"gridscan-{name.strip('_').replace('_', '-')}-{uuid.uuid4().hex}"
