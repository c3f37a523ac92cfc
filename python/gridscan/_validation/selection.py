"""Validation of the arguments that select HDBSCAN's clusters."""

from typing import Any, NamedTuple

from gridscan._native import SELECTION_METHODS as SELECTION_METHODS
from gridscan._validation.parameters import (
    validate_choice,
    validate_count,
    validate_flag,
    validate_positive,
)


class Selection(NamedTuple):
    """The validated arguments, in the order in which the engine takes them."""

    min_cluster_size: int
    method: str = "eom"
    epsilon: float = 0.0
    max_cluster_size: int | None = None
    allow_single_cluster: bool = False

    def to_arguments(self) -> dict[str, Any]:
        """The values under their names in the public functions."""
        return {
            "min_cluster_size": self.min_cluster_size,
            "cluster_selection_method": self.method,
            "cluster_selection_epsilon": self.epsilon,
            "max_cluster_size": self.max_cluster_size,
            "allow_single_cluster": self.allow_single_cluster,
        }


def validate_selection(
    min_cluster_size: Any,
    cluster_selection_method: Any,
    cluster_selection_epsilon: Any,
    max_cluster_size: Any,
    allow_single_cluster: Any,
) -> Selection:
    """Validate the arguments of the same names."""
    return Selection(
        validate_count("min_cluster_size", min_cluster_size),
        validate_choice("cluster_selection_method", cluster_selection_method, SELECTION_METHODS),
        validate_positive("cluster_selection_epsilon", cluster_selection_epsilon, allow_zero=True),
        None if max_cluster_size is None else validate_count("max_cluster_size", max_cluster_size),
        validate_flag("allow_single_cluster", allow_single_cluster),
    )
