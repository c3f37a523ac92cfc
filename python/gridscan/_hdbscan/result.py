"""The result of HDBSCAN."""

from typing import Any

import numpy as np

from gridscan._dataset import Dataset, Predictor
from gridscan._result import Clustering
from gridscan._serialization import State
from gridscan._types import Columns, Floats, Labels
from gridscan._validation.parameters import Settings
from gridscan._validation.selection import Selection

# The labels, the probabilities, the outlier scores, and each cluster's reachability threshold and
# stability.
type Extraction = tuple[Labels, Floats, Floats, Floats, Floats]


class HdbscanClustering(Clustering):
    """A `Clustering` selected from the density hierarchy. Every labelled row is a core.

    Attributes
    ----------
    probabilities : float64 array of shape (n,)
        The strength of each row's membership, from 0 to 1. It is 0 for noise.
    outlier_scores : float64 array of shape (n,)
        Each row's GLOSH score, from 0 to 1, where 1 is an outlier. It is NaN for a missing row.

    Notes
    -----
    `predict` gives a new row the label of the fitted row of least mutual reachability, if that is
    below the `eps` at which the cluster was born.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        selection: Selection,
        core_distances: Floats,
        extraction: Extraction,
    ) -> None:
        labels, self.probabilities, self.outlier_scores = extraction[:3]
        self._thresholds, self._stabilities = extraction[3:]
        self._core_distances = core_distances
        self._selection_params = selection.to_arguments()
        super().__init__(dataset, settings, (labels, labels >= 0, len(self._thresholds)), 1)

    def _get_own_params(self) -> dict[str, Any]:
        return self._selection_params

    def _get_own_columns(self) -> Columns:
        return {"stability": self._stabilities.copy()}

    def _create_predictor(self) -> Predictor:
        return self._dataset.create_hdbscan_predictor(
            self._core_distances, self._get_clusters()[0], self._thresholds, self._settings
        )

    def _get_max_gap(self) -> Floats:
        # The `eps` of a cluster's birth is its distance to another one, and may be most of the box.
        gaps = np.zeros(len(self._thresholds) + 1)  # the last entry is for noise
        np.fmax.at(gaps, self._get_clusters()[0], self._core_distances)
        return gaps[:-1]

    def __getstate__(self) -> State:
        return super().__getstate__() | {
            "probabilities": self.probabilities,
            "outlier_scores": self.outlier_scores,
            "selection": self._selection_params,
            "core_distances": self._core_distances,
            "reachability_thresholds": self._thresholds,
            "stabilities": self._stabilities,
        }

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self.probabilities, self.outlier_scores = state["probabilities"], state["outlier_scores"]
        self._selection_params = state.get("selection", {})
        self._core_distances = state["core_distances"].astype(np.float64)
        self._thresholds = state["reachability_thresholds"].astype(np.float64)
        unknown = np.full(len(self._thresholds), np.nan)
        self._stabilities = state.get("stabilities", unknown).astype(np.float64)
