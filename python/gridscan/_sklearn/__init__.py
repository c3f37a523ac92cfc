"""scikit-learn's estimators on gridscan's engine."""

from gridscan._sklearn.dbscan_estimator import DBSCAN, dbscan
from gridscan._sklearn.hdbscan_estimator import HDBSCAN

__all__ = ["DBSCAN", "HDBSCAN", "dbscan"]

DBSCAN.__module__ = HDBSCAN.__module__ = "gridscan"  # the name under which they are pickled
