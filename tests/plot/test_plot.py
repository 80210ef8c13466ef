import io
import tracemalloc
from collections import Counter
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform

import gpuseq
from gpuseq import plot
from gpuseq.datasets import make_sequences
from gpuseq.plot.profiles import mean_jaccard_by_lag

WORDS = ["kitten", "sitting", "mitten", "kit", "fitting"]
MATRIX_PLOTS = [plot.heatmap, plot.projection, plot.distances]
PLOTS = [*MATRIX_PLOTS, plot.lengths, plot.recency]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def rendered_text(ax):
    """Text that is not set as a formula appears in an SVG as it is."""
    page = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page, format="svg")
    return page.getvalue()


def test_heatmap_gathers_each_label(ax):
    labels = np.arange(12) % 3
    plot.heatmap((labels[:, None] != labels).astype(float), np.array(["b", "c", "a"])[labels], ax=ax)
    assert (ax.images[0].get_array() == 1 - np.kron(np.eye(3), np.ones((4, 4)))).all()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["a", "b", "c"]
    assert ax.get_yticks().tolist() == [1.5, 5.5, 9.5]


def test_heatmap_finds_clusters_without_labels(ax):
    hidden = np.arange(12) % 3
    plot.heatmap((hidden[:, None] != hidden).astype(float), ax=ax)
    assert (ax.images[0].get_array() == 1 - np.kron(np.eye(3), np.ones((4, 4)))).all()


def test_sequences_and_both_forms_of_their_matrix_give_one_picture(ax):
    for data in WORDS, gpuseq.cdist(WORDS, measure="partial"), gpuseq.pdist(WORDS, measure="partial"):
        plot.heatmap(data, measure="partial", ax=ax)
    first, *others = (image.get_array().tolist() for image in ax.images)
    assert others == [first, first]


def test_a_large_matrix_is_sampled_by_share_and_never_copied(ax):
    labels = np.arange(20_000) % 4 == 0
    matrix = np.broadcast_to(labels.astype(np.float32), (20_000, 20_000))
    tracemalloc.start()
    plot.heatmap(matrix, labels, ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 5
    assert ax.images[0].get_array()[0].tolist() == [0] * 1500 + [1] * 500
    assert ax.get_xlabel() == "2,000 of 20,000 sequences"


def test_projection_recovers_points_in_a_plane(ax):
    distances = pdist(np.random.default_rng(0).normal(size=(30, 2)))
    plot.projection(squareform(distances), ax=ax)
    assert np.sort(pdist(ax.collections[0].get_offsets())) == pytest.approx(np.sort(distances))


def colours_of_points(ax):
    return [to_hex(colour) for colour in ax.collections[0].get_facecolors()]


def test_many_labels_share_grey_and_lose_no_point(ax):
    plot.projection(np.ones((60, 60)) - np.eye(60), np.arange(60) // 2 - 1, ax=ax)
    assert sorted(Counter(colours_of_points(ax)).values()) == [2] * 18 + [24]
    assert ax.get_legend().get_texts()[-1].get_text() == "12 others"


def test_equally_distant_clusters_each_get_a_place_of_their_own(ax):
    labels = np.arange(160) % 8
    plot.projection((labels[:, None] != labels).astype(float), labels, ax=ax)
    colours = np.array(colours_of_points(ax))
    apart = squareform(pdist(ax.collections[0].get_offsets()))
    assert apart[colours[:, None] != colours].min() > 0.3


def test_clusters_that_mingle_are_drawn_in_turns(ax):
    plot.projection(np.ones((200, 200)) - np.eye(200), np.arange(200) // 100, ax=ax)
    assert max(Counter(colours_of_points(ax)[-60:]).values()) < 40


def test_a_sample_of_points_leaves_out_no_cluster(ax):
    labels = np.repeat([0, 1, 2], [500, 3, 497])
    plot.projection((labels[:, None] != labels).astype(float), labels, max_sequences=20, ax=ax)
    assert sorted(Counter(colours_of_points(ax)).values()) == [3, 10, 10]


def test_distances_part_the_pairs_by_label(ax):
    plot.distances(["aa", "ab", "xyz", "xyw"], [0, 0, 1, 1], ax=ax)
    within, between = (patch.get_data() for patch in ax.patches)
    assert (within.values[0], between.values[-1]) == (1, 1)
    assert (within.edges[0], within.edges[-1]) == (1, 3)


def test_lengths_stack_the_labels_that_the_sequences_hold(ax):
    plot.lengths(make_sequences([3, 5], length=[2, 4], set_size=1), ax=ax)
    first, second = (patch.get_data() for patch in ax.patches)
    assert (first.values.tolist(), second.values.tolist()) == ([3, 0, 0], [3, 0, 5])
    assert first.edges.tolist() == [1.5, 2.5, 3.5, 4.5]


@given(st.lists(st.lists(st.frozensets(st.integers(0, 4)), max_size=6), min_size=1, max_size=5))
def test_recency_matches_a_plain_loop(nested):
    by_lag = (
        [len(a & b) / len(a | b) if a | b else 1 for x in nested for a, b in zip(x, x[lag:], strict=False)]
        for lag in range(1, 5)
    )
    assert mean_jaccard_by_lag(gpuseq.pack(nested), 4) == pytest.approx([np.mean(v) for v in by_lag if v])


def test_recency_draws_a_line_for_each_label(ax):
    plot.recency(["aaaa", "abab"], ["steady", "swinging"], max_lag=3, ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[1, 1, 1], [0, 1, 0]]


def test_alignment_shows_items_and_costs_by_column(ax):
    plot.alignment([{1, 2}, {"$x^$"}, set()], [{1, 5}, set()], ax=ax)
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (1, 2): "2", (1, 1): "1", (1, 0): "0.67", (1, -1): "1", (1, -2): "5",
        (2, 1): "$x^$", (2, 0): "1", (2, -1): "—",
        (3, 1): "∅", (3, 0): "0", (3, -1): "∅",
    }  # fmt: skip
    assert ">$x^$<" in rendered_text(ax)


@pytest.mark.parametrize("length", [0, 300])
def test_an_empty_or_long_alignment_has_no_boxes(ax, length):
    plot.alignment(gpuseq.align("ab" * length, "b" * length), ax=ax)
    assert not ax.texts
    assert f"edit distance {length})" in rendered_text(ax)


def test_large_sets_with_long_names_get_a_row_for_each_item():
    drugs = [f"Metoprolol succinate extended release oral tablet {dose} MG" for dose in range(24)]
    days = np.datetime64("2024-01-01") + np.arange(30)
    X = gpuseq.pack([[drugs[:20]] * 30, [drugs[4:]] * 30], times=[days, days + 366])
    ax = plot.alignment(X[0], X[1], ax=Figure((16, 8), layout="constrained").subplots())
    names = [tick.get_text() for tick in ax.get_yticklabels()[1:]]
    kinds = dict(zip(names, ax.images[0].get_array()[:, 0].tolist(), strict=True))
    assert [kinds[drug] for drug in drugs] == [3] * 4 + [1] * 16 + [4] * 4
    page = rendered_text(ax)
    assert all(f">{day}<" in page for day in ("2024-01-30 (day 29)", "2025-01-01 (day 0)"))


def test_an_alignment_says_when_it_leaves_items_out(ax):
    plot.alignment([range(500)], [range(1, 501)], ax=ax)
    assert "commonest of 501 items" in ax.get_xlabel()


def test_related_items_name_their_ancestor(ax):
    plot.alignment(
        ["428.0"], ["428.22"], gpuseq.Measure(hierarchy=gpuseq.Hierarchy.from_prefixes([3])), ax=ax
    )
    assert {"428.0 (under 428)", "428.22 (under 428)"} < {text.get_text() for text in ax.texts}


@pytest.mark.parametrize("draw", [plot.heatmap, plot.projection, plot.lengths, plot.recency])
def test_labels_of_any_kind_stay_text(ax, draw):
    assert draw(WORDS, [r"$\oops{$", "_hidden", 1, None, float("nan")], ax=ax) is ax
    page = rendered_text(ax)
    assert all(f">{name}<" in page for name in (r"$\oops{$", "_hidden", "None"))


@pytest.mark.parametrize("draw", PLOTS)
def test_without_axes_a_figure_is_made(draw):
    matplotlib.use("agg")
    from matplotlib import pyplot

    ax = draw(["same", "same"])
    assert ax.has_data()
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


@pytest.mark.parametrize("draw", PLOTS)
def test_no_sequences_and_labels_of_the_wrong_length_are_refused(draw):
    with pytest.raises(ValueError, match="no sequences"):
        draw([])
    with pytest.raises(ValueError, match="5 sequences but 2 labels"):
        draw(WORDS, [0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.projection(WORDS, measure=gpuseq.Measure(insert=2)), "symmetric"),
        (lambda: plot.heatmap(np.zeros((3, 4))), "square"),
        (lambda: plot.heatmap(np.full((3, 3), np.nan)), "NaN"),
        (lambda: plot.heatmap(WORDS, max_sequences=0), "max_sequences"),
        (lambda: plot.distances(["alone"]), "two sequences"),
        (lambda: plot.recency(["a", "b"]), "two sets"),
    ],
)
def test_what_cannot_be_drawn_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_store_and_a_frame_draw_as_the_matrix_does(tmp_path):
    matrix = gpuseq.cdist(WORDS)
    forms = matrix, gpuseq.cdist(WORDS, out=tmp_path / "d.zarr"), pd.DataFrame(matrix), pd.Series(WORDS)
    drawn = [plot.heatmap(form, max_sequences=4, ax=Figure().subplots()).images[0] for form in forms]
    assert all((image.get_array() == drawn[0].get_array()).all() for image in drawn[1:])


def test_a_stray_keyword_is_refused_with_a_matrix_too(ax):
    with pytest.raises(TypeError, match="cmap"):
        plot.heatmap(np.zeros((2, 2)), cmap="gray", ax=ax)


@pytest.mark.parametrize("draw", PLOTS)
def test_control_characters_in_labels_leave_the_svg_valid(draw):
    figure, svg = Figure(), io.BytesIO()
    draw(WORDS, ["a\x1b[0m", "b\0", "b\0", "a\x1b[0m", "\ud800"], ax=figure.subplots())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    texts = set(ElementTree.fromstring(svg.getvalue()).itertext())
    assert draw is plot.distances or {r"a\x1b[0m", r"b\x00"} <= texts
