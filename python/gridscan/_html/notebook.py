"""The display of a result in a notebook."""

from collections.abc import Iterable, Mapping
from html import escape

import numpy as np

from gridscan._types import Labels

_MAX_TABLE_ROWS = 10
_MAX_VALUE_LENGTH = 60  # characters of a parameter's value


def render_display(result: object, params: Mapping[str, object], table: str = "") -> str:
    """HTML with the `repr` of `result`, the `params` that are not None, and `table`."""
    settings = ", ".join(
        f"{name}={repr(value)[:_MAX_VALUE_LENGTH]}"
        for name, value in params.items()
        if value is not None
    )
    title = escape(repr(result).strip("<>"))
    return f"<div><p><b>{title}</b></p><p><code>{escape(settings)}</code></p>{table}</div>"


def render_size_table(heading: str, keys: Labels, row_count: int) -> str:
    """An HTML table of the most frequent `keys`, with their counts and shares of `row_count`."""
    sizes = np.bincount(keys)
    key_count = np.count_nonzero(sizes)
    if not key_count:
        return ""
    largest = np.argsort(-sizes, kind="stable")[: min(key_count, _MAX_TABLE_ROWS)]
    rows = "".join(
        _render_row("td", (key, f"{sizes[key]:,}", f"{sizes[key] / row_count:.1%}"))
        for key in largest
    )
    note = f"<p>and {key_count - len(largest):,} more</p>" if key_count > len(largest) else ""
    header = _render_row("th", (heading, "rows", "share"))
    return f"<table><thead>{header}</thead><tbody>{rows}</tbody></table>{note}"


def _render_row(tag: str, cells: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"
