"""Parquet files, and directories of them."""
