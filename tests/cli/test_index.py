from pathlib import Path

import pytest

from tests.command_line import refusal, run


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus.json").write_text('{"ann": [[1, 2], [3]], "bob": [[1], [3], [4]], "cy": [[5]]}')
    Path("queries.json").write_text('{"q": [["1"], ["3"]]}')
    run("index", "corpus.json", "-o", "corpus.index", "--normalize", "length")


@pytest.mark.parametrize("queries", [[], ["queries.json"]])
@pytest.mark.parametrize("wanted", [["-k", "2"], ["--radius", "0.5"]])
def test_an_index_gives_what_its_file_and_measure_would(queries, wanted):
    run("neighbors", *queries, "corpus.index", *wanted, "-o", "a.csv")
    run("neighbors", *queries, "corpus.json", *wanted, "-o", "b.csv", "--normalize", "length")
    assert Path("a.csv").read_text() == Path("b.csv").read_text()
    assert len(Path("a.csv").read_text().splitlines()) > 2


def test_an_index_keeps_its_own_measure_and_comes_last():
    assert "has its own measure" in refusal("neighbors", "corpus.index", "--cost", "dice", "-o", "a.csv")
    assert "the queries come first" in refusal("neighbors", "corpus.index", "queries.json", "-o", "a.csv")
    assert "end its name with .index" in refusal("index", "corpus.json", "-o", "a.csv")
