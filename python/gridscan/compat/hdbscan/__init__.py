"""The `hdbscan` package, with `HDBSCAN.fit` and `hdbscan` computed by gridscan.

Every other name is the package's own. Only this subpackage uses the package's private names.
"""

from gridscan._optional import import_optional

import_optional("hdbscan", "hdbscan")

from hdbscan import (  # noqa: E402
    BranchDetector,
    RobustSingleLinkage,
    all_points_membership_vectors,
    approximate_predict,
    approximate_predict_branch,
    approximate_predict_scores,
    branches,
    detect_branches_in_clusters,
    flat,
    membership_vector,
    plots,
    prediction,
    robust_single_linkage,
    validity,
    validity_index,
)

from gridscan.compat.hdbscan._estimator import HDBSCAN  # noqa: E402
from gridscan.compat.hdbscan._function import hdbscan  # noqa: E402

__all__ = [
    "HDBSCAN",
    "BranchDetector",
    "RobustSingleLinkage",
    "all_points_membership_vectors",
    "approximate_predict",
    "approximate_predict_branch",
    "approximate_predict_scores",
    "branches",
    "detect_branches_in_clusters",
    "flat",
    "hdbscan",
    "membership_vector",
    "plots",
    "prediction",
    "robust_single_linkage",
    "validity",
    "validity_index",
]

# Pickles name the public module, so that the private ones can be renamed.
HDBSCAN.__module__ = __name__
