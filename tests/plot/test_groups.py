import matplotlib
import numpy as np
import pytest
from hypothesis import given
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import gpuseq
from gpuseq import plot
from gpuseq.plot.canvas import ITEM_COLOURS
from gpuseq.plot.groups import panels
from gpuseq.plot.periods import Timeline
from gpuseq.plot.timelines import OTHER, shares_by_period
from tests import reference
from tests.plot.test_plot import rendered_text

BASKETS = [[{"a", "b"}, {"c"}], [{"a"}, {"a", "c"}, {"b"}], [{"a"}]]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@given(reference.collections)
def test_shares_match_a_plain_loop(nested):
    X = gpuseq.pack(nested)
    weights, palette = np.arange(len(X)) + 1.0, dict.fromkeys(range(len(X.items)))
    periods = np.array([position // 2 - 1 for sequence in nested for position in range(len(sequence))], int)
    found = shares_by_period(X, weights, palette, periods, 3)
    for (code, period), share in np.ndenumerate(found):
        parts = [(s[2 * period + 2 :][:2], weight) for s, weight in zip(nested, weights, strict=True)]
        own = [
            (np.mean([X.items[code] in items for items in part]), weight) for part, weight in parts if part
        ]
        expected = sum(a * b for a, b in own) / sum(b for _, b in own) if own else np.nan
        assert share == pytest.approx(expected, nan_ok=True)


def test_sets_get_a_line_for_each_item(ax):
    plot.shares(BASKETS, items=["a", "c"], weights=[1, 3, 1], ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[1, 0.75, 0], [0, 1, 0]]
    assert (legend_of(ax), ax.get_xlabel()) == (["a", "c"], "position")


def test_a_line_ends_with_the_last_sequence_that_has_weight(ax):
    plot.shares(BASKETS, items=["a"], weights=[1, 0, 1], ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [1, 0]]


def test_states_are_stacked(ax):
    plot.shares(["aab", "abb", "aac", "aab"], items="b", ax=ax)
    assert [patch.get_data().values.tolist() for patch in ax.patches] == [[1, 1, 1], [0, 0.25, 0.75]]
    assert legend_of(ax) == ["b", "none of these"]


def test_months_fall_in_one_period_each():
    months = np.arange("2001-01", "2011-01", dtype="M8[M]").astype("M8[D]")
    X = gpuseq.pack(["a" * 100] * 12, times=[months[start:][:100] for start in range(12)])
    assert Timeline.of(X).periods(X, 120)[1].tolist() == list(range(100)) * 12


def test_the_axis_is_time_where_there_is_any_and_ignores_a_long_tail(ax):
    X = gpuseq.pack(["ab"] * 50, times=[["2024-01-01", "2024-01-08"]] * 49 + [["2024-01-01", "2090-01-01"]])
    assert (plot.shares(X, ax=ax).get_xlabel(), ax.get_xlim()) == ("days", (-3.5, 10.5))
    assert plot.shares(X, by="position", ax=ax).get_xlabel() == "position"
    assert "Jan" in rendered_text(plot.shares(X.with_origin("calendar"), ax=ax))


def test_a_cell_is_split_among_its_items_and_like_rows_are_together(ax):
    plot.sequences([[{"a", "b"}, "x"], ["b"]] * 3, items=["a", "b"], ax=ax)
    pixels = np.apply_along_axis(lambda pixel: to_hex(pixel / 255), 2, ax.images[0].get_array()).tolist()
    a, b = ITEM_COLOURS[:2]
    first, second = ([[a, OTHER]] * 6 + [[b, OTHER]] * 6) * 3, [[b, "#ffffff"]] * 36
    assert pixels in (first + second, second + first)


def test_rows_are_a_sample_of_those_with_weight(ax):
    plot.sequences(["a", "b"] * 50, weights=[1, 0] * 50, max_sequences=7, ax=ax)
    assert (ax.get_ylabel(), legend_of(ax)[0]) == ("7 of 100 sequences", "a")
    assert len(np.unique(ax.images[0].get_array().reshape(-1, 4), axis=0)) == 1


def test_a_consensus_shows_shares_and_changes(ax):
    plot.consensus(gpuseq.consensus([["a", {"a", "b"}, "b"]] * 3 + [["a", "a", "b"]]), ax=ax)
    assert ax.images[0].get_array().tolist() == [[1, 1, 0], [0, 0.75, 1]]
    joins, leaves = (marks.get_offsets().tolist() for marks in ax.collections)
    assert (joins, leaves) == ([[0.5, 0], [1.5, 1]], [[2.5, 0]])


def test_an_empty_consensus_says_so(ax):
    assert "no item is held" in rendered_text(plot.consensus(gpuseq.consensus(["a", "b", "c"]), ax=ax))


def test_an_item_keeps_its_colour_and_no_two_in_a_group_share_one():
    X = gpuseq.pack([[range(start, start + 9)] for start in (0, 5, 10, 2)])
    first, second, *others = panels(X, None, np.arange(4)[:, None], [[]] * 4)
    assert all(len(set(panel.palette.values())) == 9 for panel in (first, second, *others))
    assert all(first.palette[code] == second.palette[code] for code in map(X.item_codes.get, range(5, 9)))


def test_a_row_of_pictures_for_each_label():
    matplotlib.use("agg")
    from matplotlib import pyplot

    X = ["abc", "abc", "abd", "xy", "xyy"]
    grid = plot.pathways(X, ["m", "f", "m", "f", "m"])
    assert [(left.get_title("left"), right.get_ylabel()) for left, right in grid] == [
        ("f", "2 sequences"),
        ("m", "3 sequences"),
    ]
    pyplot.close("all")


@pytest.mark.parametrize(
    "draw", [plot.shares, plot.sequences, lambda X, ax: plot.consensus(gpuseq.consensus(X), ax=ax)]
)
def test_items_stay_text_and_empty_sequences_are_drawn(draw, ax):
    page = rendered_text(draw([[{r"$\oops{$", "_hidden"}]], ax=ax))
    assert all(f">{name}<" in page for name in (r"$\oops{$", "_hidden"))
    for X in [[]], [[set()], []]:
        assert rendered_text(draw(X, ax=Figure().subplots()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.shares([]), "no sequences"),
        (lambda: plot.shares(BASKETS, by="time"), "needs a time"),
        (lambda: plot.shares(BASKETS, by="week"), "unknown by"),
        (lambda: plot.sequences(BASKETS, items=["z"]), "no item 'z'"),
        (lambda: plot.sequences([range(20)], items=range(20)), "colours for 18"),
        (lambda: plot.consensus(BASKETS), "gpuseq.consensus"),
    ],
)
def test_what_cannot_be_drawn_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
