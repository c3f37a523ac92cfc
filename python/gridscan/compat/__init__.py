"""Replacements for other packages, with those packages' names and conventions.

hdbscan
    ``from gridscan.compat import hdbscan`` replaces ``import hdbscan``. It needs the extra
    `hdbscan`.
"""
