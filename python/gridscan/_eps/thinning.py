"""The hierarchy of a random fraction of a large input, where that only rescales its levels."""

import numpy as np

from gridscan import _native
from gridscan._dataset import Dataset
from gridscan._eps.cuts import HierarchyCuts
from gridscan._sampling import sample_rows
from gridscan._validation.attributes import Attributes
from gridscan._validation.groups import Groups
from gridscan._validation.parameters import Settings

_MIN_ROW_COUNT = 400_000
_THINNING_FACTOR = 8
_PROBE_ROW_COUNT = 4096
_PROBE_QUANTILES = 0.1, 0.25, 0.5, 0.75, 0.9
_MAX_RATIO_SPREAD = 1.25


def try_thinning(dataset: Dataset, settings: Settings) -> tuple[HierarchyCuts, float] | None:
    """The cuts of a sample, and the factor that converts its `eps` to that of all rows.

    None if the input is small, or if the sample's k-distances are not those of all rows times one
    factor, as happens with duplicates and with clusters or groups of a few rows.
    """
    row_count, attributes = dataset.backend.row_count, dataset.attributes
    if row_count <= _MIN_ROW_COUNT:
        return None
    rows = sample_rows(np.arange(row_count), row_count // _THINNING_FACTOR)
    groups = attributes.groups or Groups(np.zeros(row_count, np.uint32), np.zeros(1))
    ids = np.full(row_count, _native.NO_GROUP, np.uint32)
    ids[rows] = groups.ids[rows]
    thinned = dataset._replace(attributes=attributes._replace(groups=Groups(ids, groups.keys)))
    hierarchy = thinned.build_hierarchy(settings)
    core_distances = hierarchy.get_core_distances()

    is_probe = np.zeros(row_count, bool)
    is_probe[sample_rows(rows, _PROBE_ROW_COUNT)] = True
    expected = dataset.compute_k_distances(settings, None, is_probe)
    if not (is_probe := is_probe & np.isfinite(expected)).any():
        return None
    distances = expected[is_probe], core_distances[is_probe]
    with np.errstate(all="ignore"):
        ratios = np.divide(*np.quantile(distances, _PROBE_QUANTILES, axis=1, method="lower").T)
    # Rows along a line are stretched most: by the thinning factor.
    is_plausible = ratios.min() * _MAX_RATIO_SPREAD > 1 / _THINNING_FACTOR
    if not (is_plausible and ratios.max() <= ratios.min() * _MAX_RATIO_SPREAD):
        return None

    # Without the excluded rows, each cut takes time proportional to the sample.
    sampled = Attributes(
        None if attributes.weights is None else attributes.weights[rows],
        attributes.groups and Groups(groups.ids[rows], groups.keys),
        attributes.skip_missing,
    )
    edge_rows, levels = hierarchy.get_edges()
    new_indices = np.empty(row_count, np.uint32)
    new_indices[rows] = np.arange(len(rows))
    hierarchy = _native.Hierarchy(
        core_distances[rows], new_indices[edge_rows], levels, sampled.to_native(), settings.n_jobs
    )
    return HierarchyCuts(hierarchy, sampled, settings.n_jobs), float(np.median(ratios))
