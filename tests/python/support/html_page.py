"""Reading the page of `write_html` without a browser."""

import base64
import json
import re

import numpy as np


def read_page_data(path):
    """The page's JSON, with the points of all layers decoded to `rows`, `labels` and `points`.

    `hover` maps each column's name to its text by row.
    """
    pattern = r'<script id="data" type="application/json">(.*?)</script>'
    data = json.loads(re.search(pattern, path.read_text(encoding="utf-8"))[1])

    def decode_arrays(texts, dtype):
        return np.frombuffer(b"".join(map(base64.b64decode, texts)), dtype)

    layers = data["layers"]
    coordinates = zip(*(layer["coordinates"] for layer in layers), strict=True)
    hover_rows = decode_arrays([data["hover"]["rows"]], "<u4").tolist()
    return data | {
        "hover": {
            name: dict(zip(hover_rows, texts, strict=True))
            for name, texts in data["hover"]["fields"]
        },
        "rows": decode_arrays((layer["rows"] for layer in layers), "<u4"),
        "labels": decode_arrays((layer["labels"] for layer in layers), "<i4"),
        "points": np.column_stack([decode_arrays(texts, "<f8") for texts in coordinates]),
    }
