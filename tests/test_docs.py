"""The manual's Python blocks give what they show, the examples run, and the links lead somewhere."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import matplotlib
import pytest

from tests.manual import blocks, check_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p.read_text())], ids=lambda page: page.name)
def test_the_python_blocks_give_what_they_show(page):
    check_page(page.read_text(), page.name)


@pytest.mark.parametrize(
    ("page", "shown", "planted"),
    [("README.md", "# 1.83", "# 1.84"), ("docs/alignments.md", "edit distance 2.3", "edit distance 2.4")],
)
def test_a_wrong_value_planted_in_the_manual_is_caught(page, shown, planted):
    with pytest.raises(AssertionError, match="shows"):
        check_page((ROOT / page).read_text().replace(shown, planted), page)


@pytest.mark.parametrize(
    ("code", "right", "wrong"),
    [
        ("2 / 3", "0.67", "0.66"),
        ("2 / 3", "0.667: two thirds", "0.670: two thirds"),
        ("-2.25", "-2.25", "-2"),
        ("x = 1 < 2", "True", "False"),
        ("print('a: 1.5')", '"a: 1.5"', '"a: 1.50"'),
        ("import numpy; numpy.eye(2) / 3", "[[0.33, 0], [0, 0.33]]", "[[0.33, 0]]"),
        ("for x in (1, 1):\n    {'x': x}", '{"x": 1}', '{"x": 2}'),
        ("(\n    1,\n    2,\n)", "(1, 2)", "(1, 2"),
    ],
)
def test_a_value_must_match_to_the_digits_shown(code, right, wrong):
    check_page(f"```python\n{code}  # {right}\n```", "page")
    with pytest.raises(AssertionError, match="shows"):
        check_page(f"```python\n{code}  # {wrong}\n```", "page")


@pytest.mark.parametrize("code", ["if False:\n    1  # 1", "for x in [1]:  # 1\n    pass"])
def test_a_value_that_is_never_compared_fails(code):
    with pytest.raises(AssertionError, match="never compared"):
        check_page(f"```python\n{code}\n```", "page")


@pytest.mark.parametrize(
    "file",
    [file for file in sorted(ROOT.glob("gpuseq/**/*.py")) if ">>>" in file.read_text()],
    ids=lambda file: file.stem,
)
def test_the_examples_in_docstrings_give_what_they_show(file):
    name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_an_example_runs_and_reports(example, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
