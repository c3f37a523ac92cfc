"""Optional dependencies, imported on first use."""

import importlib
from types import ModuleType


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an error that names the `extra` that provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"the package {error.name!r} is required: install gridscan with the extra [{extra}]",
            name=error.name,
        ) from error
