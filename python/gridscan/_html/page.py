"""Assembly of the page from its template, its script, plotly.js and the data."""

import json
import os
import shutil
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Any

from gridscan._optional import import_optional

# The browser enforces this, so no code in the page can make a request. WebGL traces need `eval`.
_OFFLINE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:"
)
_BASEMAP_HOST = "https://tiles.openfreemap.org"
_BASEMAP_STYLE = f"{_BASEMAP_HOST}/styles/positron"
# In a page opened from disk, plotly.js fetches its worker from a blob and starts it as data.
_BASEMAP_POLICY = (
    f"{_OFFLINE_POLICY} {_BASEMAP_HOST}; connect-src {_BASEMAP_HOST} blob:; worker-src blob: data:"
)


def read_plotly_script() -> str:
    """The source of plotly.js."""
    script: str = import_optional("plotly.offline", "html").get_plotlyjs()
    return script


def render_page(data: dict[str, Any], plotly_script: str) -> bytes:
    """The UTF-8 page that draws `data`."""
    directory = files(__package__)
    template = Template((directory / "page.html").read_text(encoding="utf-8"))
    if data["basemap"]:
        data = data | {"basemapStyle": _BASEMAP_STYLE}
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    return template.substitute(
        policy=_BASEMAP_POLICY if data["basemap"] else _OFFLINE_POLICY,
        # Without "<", no text in the data can close its element or open a comment.
        data=text.replace("<", r"\u003c"),
        plotly_script=plotly_script,
        page_script=(directory / "page.js").read_text(encoding="utf-8"),
    ).encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def write_page(path: str | os.PathLike[str], page: bytes) -> None:
    """Write `page` to `path`. If that fails, as on a full disk, an existing file stays whole."""
    if not os.path.isfile(path) or not os.access(path, os.W_OK):
        Path(path).write_bytes(page)
        return
    destination = Path(path).resolve()
    with TemporaryDirectory(prefix=".gridscan-", dir=destination.parent) as directory:
        temporary_path = Path(directory, "page.html")
        temporary_path.write_bytes(page)
        shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)
