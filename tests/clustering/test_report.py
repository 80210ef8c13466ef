import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import gpuseq
from gpuseq import Hierarchy, Measure, plot
from gpuseq.clustering.report import stages, write_report
from tests.clustering.planted import pathways
from tests.command_line import run

MARKUP = ["<script>document.title='run'</script>", '"><img src=x>', "{{ 7*7 }} &amp; $\\bad$"]


class Page(HTMLParser):
    """The tags, links and texts of a page, and the text of each section that has an id."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts, self.sections, self._section = [], [], [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "section":
            self._section = dict(attributes).get("id")

    def handle_data(self, text):
        self.texts.append(text)
        self.sections[self._section] = re.sub(r"\s+", " ", f"{self.sections.get(self._section, '')} {text}")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report_of(found):
    write_report(found, "report.html", "shoppers")
    return Page(Path("report.html").read_text())


@pytest.fixture(scope="module")
def planted():
    X, _ = pathways([40, 30])
    outcomes = ["well"] * 30 + ["ill"] * 41
    return gpuseq.cluster(gpuseq.pack([*X, ["alone"]], labels=outcomes), clusters=range(2, 4))


def test_the_page_has_the_verdict_then_the_clusters_and_then_the_tables(planted):
    page = report_of(planted)
    order = ["verdict", "cluster-0", "cluster-1", "unassigned", "outcomes", "trials"]
    assert list(filter(None, page.sections)) == order
    assert all(text in page.sections["verdict"] for text in (planted.verdict, *planted.remarks()))
    first = page.sections["cluster-0"]
    assert f"Size 40 (56%) mean length {planted.clusters[0].mean_length:.1f} stable: 1.00" in first
    assert "ill : 25% · well : 75%" in first
    assert "Size 1" in page.sections["unassigned"]
    assert " ".join(planted.trial_table.rows[0]) in page.sections["trials"]
    assert " ".join(planted.outcome_table.rows[-1]) in page.sections["outcomes"]
    assert page.tags.count("img") == 3 * 2 + 3
    assert "Clusters of shoppers" in page.texts


def test_the_same_pictures_come_as_a_figure(planted):
    matplotlib.use("agg")
    from matplotlib import pyplot

    grid = plot.pathways(planted)
    assert [ax.get_title("left") for ax in grid[:, 0]] == ["cluster 0", "cluster 1", "in no cluster"]
    named = {tick.get_text() for tick in grid[1, 2].get_yticklabels()}
    assert named == set(map(str, frozenset().union(*planted.clusters[1].consensus.sets)))
    pyplot.close("all")


def test_equal_steps_are_one_stage_which_names_what_changed():
    X = gpuseq.pack([["a", "a", {"a", "b"}, "c"]], times=[[0, 1, 5, 9]])
    assert stages(gpuseq.consensus(X)) == [
        ([0, 1], [0, 1], [("a", 1, True)], []),
        ([2], [5], [("a", 1, False), ("b", 1, True)], []),
        ([3], [9], [("c", 1, True)], ["a", "b"]),
    ]


def test_an_ancestor_does_not_leave_when_an_item_under_it_joins():
    X = [[code, "428.9", code] for code in ("428.0", "428.1", "428.2")]
    found = stages(gpuseq.consensus(X, measure=Measure(hierarchy=Hierarchy.from_prefixes([3]))))
    assert [(stage.items, stage.gone) for stage in found] == [
        ([("428", 1, True)], []),
        ([("428.9", 1, True)], []),
        ([("428", 1, False)], ["428.9"]),
    ]


def test_a_loose_cluster_shows_a_consensus_of_lower_support():
    text = report_of(gpuseq.cluster(list("aabbcc"), clusters=1, backend="numpy")).sections["cluster-0"]
    assert "of 25% or more No step is held by half of the members. step 1 a 33%" in text


def test_dates_and_ancestors():
    X = gpuseq.pack(
        [["flu", code] for code in ("428.0", "428.1", "428.2")], times=[["2024-01-01", "2024-03-01"]] * 3
    )
    measure = Measure(window=5, hierarchy=Hierarchy.from_prefixes([3]))
    for sequences, when in (X, "day 60"), (X.with_origin("calendar"), "2024-03-01"):
        found = gpuseq.cluster(sequences, clusters=1, measure=measure, backend="numpy")
        assert f"step 2 {when} 428 100% flu" in report_of(found).sections["cluster-0"]


def test_a_report_of_nothing_but_noise():
    page = report_of(gpuseq.cluster(["ab", "cd", "", "e"], "dbscan", eps=0))
    assert "0 clusters and 4 as noise" in " ".join(page.texts)
    assert "unassigned" in page.sections


def test_only_the_largest_of_many_clusters_have_pictures(monkeypatch):
    monkeypatch.setattr("gpuseq.clustering.report.COLOURS", ["red"])
    page = report_of(gpuseq.cluster(np.repeat(["ab", "cd", "ef"], 3).tolist(), clusters=3))
    assert page.tags.count("img") == 2 + 3
    assert "Medoid" in page.sections["cluster-2"]


def test_a_large_collection_is_reported_from_its_sample(tune):
    tune(clustering_matrix=25, clustering_sample=25)
    found = gpuseq.cluster(pathways([40, 30])[0], clusters=2)
    assert "on 25 sequences" in report_of(found).sections["verdict"]
    assert not found.distances.at_hand


@pytest.fixture(scope="module")
def marked_up_report(tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("marked up"), MARKUP * 2
    nested = [[[text, f"\x1b[2J{text}"]] for text in texts]
    ids = [text * (1 + row // 3) for row, text in enumerate(texts)]
    gpuseq.write(gpuseq.pack(nested, ids=ids, labels=texts), folder / "<b>.parquet")
    run("cluster", folder / "<b>.parquet", "-k", len(MARKUP), "--report", folder / "report.html")
    return folder / "report.html"


def require_inert(html):
    page = Page(html)
    assert not {"script", "b", "link"} & set(page.tags)
    assert all(link.startswith("data:image/png;base64,") for link in page.links)
    assert {*MARKUP, "Clusters of <b>.parquet"} <= set(page.texts)
    assert all(text in page.sections["outcomes"] for text in MARKUP[1:])
    assert "\x1b" not in html


def test_users_text_stays_text(marked_up_report):
    require_inert(marked_up_report.read_text())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_users_text_stays_text_in_a_browser(marked_up_report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    browser = ["chromium", *flags, "--dump-dom", marked_up_report.as_uri()]
    require_inert(subprocess.run(browser, capture_output=True, text=True, check=True, timeout=120).stdout)
