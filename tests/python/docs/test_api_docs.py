"""The reference pages say what the code does."""

import doctest
import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import gridscan

DOCS = Path(__file__).parents[3] / "docs"
API = (DOCS / "api.md").read_text(encoding="utf-8")
DASK = (DOCS / "dask.md").read_text(encoding="utf-8")
SIGNATURE = re.compile(r"^gridscan\.([\w.]+)\(([^)]*)\)(?:  # without (\w+))?$", re.M)
SIGNATURES = {name: rest for name, *rest in SIGNATURE.findall(API + DASK)}
OPTIONS_TABLE = API.partition("### Options")[2].partition("###")[0]
OPTIONS = {name: eval(value) for name, value in re.findall(r"`(\w+)=(.*?)`", OPTIONS_TABLE)}


@pytest.mark.parametrize("page", ["api.md", "the-answer.md"])
def test_doctests_in_page_pass(page):
    names = {"gridscan": gridscan, "numpy": np}
    outcome = doctest.testfile(str(DOCS / page), False, globs=names, encoding="utf-8")
    assert outcome.failed == 0 < outcome.attempted


def test_every_public_name_is_documented():
    members = [name for name in dir(gridscan.cluster([], 1)) if not name.startswith("_")]
    assert [name for name in [*gridscan.__all__, *members] if f"`{name}" not in API] == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_documented_signature_matches_function(name):
    def get_parameters(function):
        parameters = inspect.signature(function).parameters
        return {key: (parameter.kind, parameter.default) for key, parameter in parameters.items()}

    arguments, omitted_option = SIGNATURES[name]
    actual = get_parameters(attrgetter(name)(gridscan))
    documented = get_parameters(eval(f"(lambda {arguments}: None)", {"inf": np.inf}))
    if "options" not in actual and documented.pop("options", None):
        for option in OPTIONS.keys() - {omitted_option}:
            documented.setdefault(option, (inspect.Parameter.KEYWORD_ONLY, OPTIONS[option]))
    assert documented == actual
    positional = [
        key for key in actual if actual[key][0] is inspect.Parameter.POSITIONAL_OR_KEYWORD
    ]
    assert list(documented)[: len(positional)] == positional


def test_relative_links_name_existing_files_and_headings():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                anchors = [
                    re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
                ]
                assert anchor in anchors, (page.name, path)


def test_first_readme_example_prints_documented_output(capsys):
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    exec(code, {})
    assert f"print(result)  # {capsys.readouterr().out.splitlines()[0]}\n" in code
