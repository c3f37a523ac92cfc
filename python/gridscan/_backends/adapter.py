"""The engine's dataset and predictor, in the units of a reduced metric."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from gridscan import _native
from gridscan._backends.scales import IdentityScale, MismatchScale
from gridscan._types import Floats, Labels, Mask, ProgressCallback
from gridscan._validation.attributes import Attributes


class DatasetAdapter(NamedTuple):
    """The methods of `_native.Dataset` that take or return a distance."""

    dataset: _native.Dataset
    scale: IdentityScale | MismatchScale
    attributes: Attributes
    create_fallback: Callable[[], _native.Dataset]  # with SciPy's distances

    def cluster(self, eps: float, *options: Any) -> tuple[Labels, Mask, int]:
        return self.dataset.cluster(self.scale.convert_eps(eps), *options)

    def k_distances(self, *arguments: Any) -> Floats:
        return self.scale.from_engine(self.dataset.k_distances(*arguments))

    def find_duplicates(self, eps: float, *options: Any) -> tuple[Labels, Floats]:
        rows, distances = self.dataset.find_duplicates(self.scale.convert_eps(eps), *options)
        return rows, self.scale.from_engine(distances)

    def find_nearest(
        self, rows: Any, attributes: _native.RowAttributes, eps: float, *options: Any
    ) -> tuple[Labels, Floats]:
        if isinstance(rows, _native.DistanceCallback):
            return self.create_fallback().find_nearest(rows, attributes, eps, *options)
        indices, distances = self.dataset.find_nearest(
            rows, attributes, self.scale.convert_eps(eps), *options
        )
        return indices, self.scale.from_engine(distances)

    def build_hierarchy(
        self,
        min_samples: int,
        algorithm: str,
        n_jobs: int | None,
        progress: ProgressCallback | None = None,
    ) -> _native.Hierarchy:
        hierarchy = self.dataset.build_hierarchy(min_samples, algorithm, n_jobs, progress)
        if isinstance(self.scale, IdentityScale):
            return hierarchy
        edge_rows, edge_levels = hierarchy.get_edges()
        return _native.Hierarchy(
            self.scale.from_engine(hierarchy.get_core_distances()),
            edge_rows,
            self.scale.from_engine(edge_levels),
            self.attributes.to_native(),
            n_jobs,
        )

    def predictor(
        self, labels: Labels, is_core: Mask, eps: float, *options: Any
    ) -> PredictorAdapter:
        create_fallback = self.create_fallback  # `self` would keep the transformed rows alive
        return PredictorAdapter(
            self.dataset.predictor(labels, is_core, self.scale.convert_eps(eps), *options),
            cache(lambda: create_fallback().predictor(labels, is_core, eps, *options)),
        )

    def hdbscan_predictor(
        self, core_distances: Floats, labels: Labels, thresholds: Floats, *options: Any
    ) -> PredictorAdapter:
        create_fallback, convert = self.create_fallback, self.scale.to_engine
        return PredictorAdapter(
            self.dataset.hdbscan_predictor(
                convert(core_distances), labels, convert(thresholds), *options
            ),
            cache(
                lambda: create_fallback().hdbscan_predictor(
                    core_distances, labels, thresholds, *options
                )
            ),
        )


class PredictorAdapter(NamedTuple):
    """Passes transformed rows to the engine's index, and SciPy's distances to the fallback."""

    predictor: _native.Predictor
    get_fallback: Callable[[], _native.Predictor]

    def predict(self, rows: Any, *arguments: Any) -> Labels:
        is_callback = isinstance(rows, _native.DistanceCallback)
        return (self.get_fallback() if is_callback else self.predictor).predict(rows, *arguments)
