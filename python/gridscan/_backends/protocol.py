"""The interface between `Dataset` and a kind of rows and metric."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

from gridscan import _native
from gridscan._types import Columns, Labels, Mask
from gridscan._validation.attributes import Attributes
from gridscan._validation.metric import Metric
from gridscan._validation.parameters import Settings
from gridscan._validation.points import Points

type BackendState = tuple[
    Any, str | Callable[..., Any], dict[str, Any]
]  # X, metric and metric_params


class Queries(NamedTuple):
    """The rows given to `predict` or `find_nearest`."""

    rows: Any  # in the form that `_native.Predictor.predict` takes
    row_count: int
    is_missing: Mask | None = None  # None if the engine finds missing rows itself
    compute_keys: Callable[[], list[Hashable]] | None = None  # as `Backend.get_row_keys`
    points: Points | None = None  # the conversion to `rows`, if those are dense coordinates


class Bracket(NamedTuple):
    """Embedded rows whose neighbors at `inner_eps` and `outer_eps` bound the true neighbors."""

    backend: Backend
    inner_eps: float
    outer_eps: float


class Backend(Protocol):
    """Supplies the engine with rows or distances. The clustering rules are all in the engine."""

    metric: Metric
    row_count: int
    points: Points | None = None  # None unless the rows are dense coordinates
    periods: list[float] | None = None  # of each column of a periodic box, with 0 for an open axis

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        """The engine's dataset for one call, in which distances above `eps` may be absent."""

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        """Validate and convert the rows given to `predict` or `find_nearest`."""

    def export_state(self) -> BackendState:
        """The arguments that recreate this backend."""

    def detach(self, n_jobs: int | None, *, copy: bool) -> None:
        """Release all that a result does not need. With `copy`, release the caller's arrays too."""
        return None

    def bracket_eps(self, eps: float) -> Bracket | None:
        """A bracket that the engine's index can cluster, if the metric has one."""
        return None

    def get_row_keys(self, row_mask: Mask) -> list[Hashable] | None:
        """Keys that identify equal rows, if those need not be at distance 0."""
        return None

    def compute_statistics(
        self,
        attributes: Attributes,
        labels: Labels,
        is_core: Mask,
        n_clusters: int,
        n_jobs: int | None,
    ) -> Columns:
        """Per-cluster statistics, as `_native.Dataset.summary` returns them."""
        dataset = self.create_dataset(attributes, float("inf"), n_jobs)
        return dataset.summary(labels, is_core, n_clusters, n_jobs)
