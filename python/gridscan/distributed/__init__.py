"""DBSCAN on Dask: the labels of `gridscan.cluster`, for data larger than one machine's memory."""

from gridscan._optional import import_optional

for _module in ("dask", "distributed", "pandas", "pyarrow"):
    import_optional(_module, "dask")

from gridscan.distributed._api import attach, cluster  # noqa: E402

__all__ = ["attach", "cluster"]
