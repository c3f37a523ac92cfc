"""Embed sentences that packages ship, and cache them for the wide benchmark cases.

Run it with an interpreter that has the dependency group bench-embeddings. It downloads the
models, and takes about 20 minutes of one core.
"""

import argparse
import random
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CACHE_DIRECTORY = Path.home() / ".cache" / "gridscan" / "embeddings"
MINILM, MPNET = "all-MiniLM-L6-v2", "all-mpnet-base-v2"

DOCSTRING = re.compile(r'"""(.*?)"""', re.DOTALL)
# A blank line, the underline of a numpydoc section, or the header of a numpydoc parameter.
PARAGRAPH_BREAK = re.compile(r"\n\s*\n|\n\s*-{3,}\n|\n.* : .*\n")
SENTENCE_BREAK = re.compile(r"(?<=[.?!]) ")
PROSE = re.compile(r"[A-Z][\w ,'`()-]{10,120}\.?", re.ASCII)
WORD_COUNTS = range(5, 21)


class Corpus(NamedTuple):
    source: str
    model: str
    row_count: int


# Tune on the docstrings. The WordNet glosses are held out.
CORPORA = {
    "docstrings-384": Corpus("docstrings", MINILM, 100_000),
    "docstrings-768": Corpus("docstrings", MPNET, 8000),
    "glosses-384": Corpus("glosses", MINILM, 100_000),
    "glosses-768": Corpus("glosses", MPNET, 8000),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", choices=CORPORA, help="default: those that are not cached")
    add(
        "--packages",
        nargs="+",
        type=Path,
        default=[Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")],
        help="directories of Python source (default: this interpreter's libraries)",
    )
    add("--wordnet", type=Path, default="/usr/share/wordnet", help="Debian's wordnet-base")


def get_cache_path(name: str) -> Path:
    return CACHE_DIRECTORY / f"{name}.npz"


def read_docstring_sentences(directories: Iterable[Path]) -> Iterator[str]:
    for path in (path for directory in directories for path in directory.rglob("*.py")):
        for docstring in DOCSTRING.findall(path.read_text("utf-8", errors="replace")):
            for paragraph in PARAGRAPH_BREAK.split(docstring):
                yield from filter(
                    PROSE.fullmatch, SENTENCE_BREAK.split(" ".join(paragraph.split()))
                )


def read_wordnet_glosses(directory: Path) -> Iterator[str]:
    """Yield each definition and example. They follow a `|`, separated by semicolons."""
    for path in directory.glob("data.*"):
        for line in path.read_text("utf-8").splitlines():
            yield from (clause.strip('" ') for clause in line.partition("|")[2].split(";"))


def sample_sentences(sentences: Iterable[str], row_count: int) -> list[str]:
    """Return `row_count` short sentences in random order, distinct after lowercasing."""
    distinct = {text.lower(): text for text in sentences if len(text.split()) in WORD_COUNTS}
    if len(distinct) < row_count:
        sys.exit(
            f"found {len(distinct):,} of {row_count:,} sentences: check --packages and --wordnet"
        )
    return random.Random(0).sample(sorted(distinct.values()), row_count)


def embed_sentences(sentences: list[str], model_name: str) -> NDArray[np.float32]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(f"sentence-transformers/{model_name}", device="cpu")
    # Batches of one token count need no padding. `encode` alone would sort by characters.
    token_counts = np.array([len(ids) for ids in model.tokenizer(sentences)["input_ids"]])
    points = np.empty((len(sentences), model.encode("").size), np.float32)
    for token_count in np.unique(token_counts):
        rows = np.flatnonzero(token_counts == token_count)
        points[rows] = model.encode([sentences[row] for row in rows], batch_size=64)
        print(f"embedded {np.mean(token_counts <= token_count):.0%}", end="\r", flush=True)
    return points


def run_benchmark(arguments: argparse.Namespace) -> None:
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or [name for name in CORPORA if not get_cache_path(name).exists()]:
        source, model_name, row_count = CORPORA[name]
        if source == "docstrings":
            sentences = sample_sentences(read_docstring_sentences(arguments.packages), row_count)
        else:
            sentences = sample_sentences(read_wordnet_glosses(arguments.wordnet), row_count)
        points = embed_sentences(sentences, model_name)
        partial_path = get_cache_path(f"{name}.partial")
        np.savez(partial_path, points=points, texts=np.array(sentences))
        print(partial_path.replace(get_cache_path(name)))
