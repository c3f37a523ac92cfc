"""The examples of the guide to topic modelling, with PCA in place of UMAP, which needs numba."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA

from support.html_page import read_page_data

PAGE = (Path(__file__).parents[3] / "docs" / "topic-modelling.md").read_text(encoding="utf-8")


def test_examples_without_bertopic_find_the_topics(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    umap = SimpleNamespace(UMAP=lambda n_components, **_: PCA(n_components))
    monkeypatch.setitem(sys.modules, "umap", umap)
    plt.switch_backend("agg")
    topics = np.repeat([0, 1, 2], 40)
    texts = [f"topic {topic}" for topic in topics]
    embeddings = np.random.default_rng(0).normal(np.eye(20)[topics], 0.03)
    variables = {"texts": texts, "embeddings": embeddings}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        if "BERTopic" not in code:
            exec(code, variables)
    plt.close("all")

    assert_array_equal(variables["result"].labels, topics)
    assert_array_equal(variables["paraphrases"].labels, topics)
    printed_topics = sorted(capsys.readouterr().out.splitlines()[1:])
    assert printed_topics == ["40 topic 0", "40 topic 1", "40 topic 2"]
    assert read_page_data(Path("topics.html"))["hover"] == {"text": dict(enumerate(texts))}
