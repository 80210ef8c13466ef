import numpy as np
import pytest
from hypothesis import given, settings

import gpuseq
from gpuseq import Hierarchy, Measure, consensus
from tests import reference


def planted(count, length=8, items=60, drop=0.2, seed=0):
    """A pathway, and copies of it with steps dropped and with noise items and noise sets added."""
    rng = np.random.default_rng(seed)

    def some(most):
        return frozenset(rng.choice(items, rng.integers(1, most + 1), replace=False).tolist())

    def copy():
        for step in pathway:
            if rng.random() < 0.25:
                yield some(3)
            if rng.random() >= drop:
                yield step | some(2) if rng.random() < 0.4 else step

    pathway = [some(3) for _ in range(length)]
    return pathway, [list(copy()) for _ in range(count)]


@pytest.mark.parametrize("measure", ["edit", "partial", Measure(cost="dice", normalize="length")])
@pytest.mark.parametrize("seed", range(4))
def test_a_planted_pathway_is_found_with_its_shares(seed, measure):
    pathway, X = planted(120, seed=seed)
    found = consensus(X, measure=measure)
    assert found.sets == pathway
    shares = [found.shares[step][item] for step, items in enumerate(pathway) for item in items]
    assert np.mean(shares) == pytest.approx(0.8, abs=0.05)


def test_steps_that_no_one_member_has_all_of_are_found():
    pathway, X = planted(80, length=60, drop=0.3)
    assert consensus(X).sets == pathway


def test_a_sample_finds_the_steps_and_everyone_is_counted(tune):
    pathway, X = planted(400)
    expected = consensus(X)
    tune(consensus_cells=5e4, aligned_columns=500)
    assert consensus(X) == expected
    assert expected.sets == pathway


def test_shares_list_what_the_others_do_instead():
    found = consensus(["abc"] * 6 + ["axc"] * 3 + ["ac"])
    assert found.sets == [{"a"}, {"b"}, {"c"}]
    assert found.shares == [{"a": 1}, {"b": 0.6, "x": 0.3}, {"c": 1}]


@pytest.mark.parametrize(("support", "second"), [(0.3, [{"b", "x"}]), (0.6, [{"b"}]), (0.61, []), (1, [])])
def test_the_support_is_a_least_share(support, second):
    found = consensus(["abc"] * 6 + ["axc"] * 3 + ["ac"], support)
    assert found.sets == [{"a"}, *second, {"c"}]


def test_a_repeated_step_is_kept_as_often_as_most_repeat_it():
    assert consensus(["a" * count + "b" for count in (1, 2, 20, 21, 40)]).outline() == "{a} x20 > {b}"


@settings(max_examples=40)
@given(reference.sequences)
def test_equal_sequences_are_their_own_consensus(sequence):
    found = consensus([sequence] * 3, backend="numpy")
    assert found.sets == sequence
    assert found.shares == [dict.fromkeys(items, 1) for items in sequence]


@settings(max_examples=60)
@given(reference.collections.filter(len), reference.measures())
def test_the_sets_are_the_items_with_the_support(X, measure):
    found = consensus(X, measure=measure, backend="numpy")
    assert found.sets == [{item for item, share in step.items() if share >= 0.5} for step in found.shares]
    # No member can back a step with an item more often than it holds the item.
    for item in reference.ITEMS:
        held = np.mean([sum(item in items for items in sequence) for sequence in X])
        assert sum(step.get(item, 0) for step in found.shares) <= held + 1e-8


def test_weights_count_as_repeats():
    _, X = planted(30, drop=0.45)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = [sequence for sequence, weight in zip(X, weights, strict=True) for _ in range(weight)]
    assert consensus(X, weights=weights) == consensus(repeated) != consensus(X)


def test_a_bag_has_one_step():
    assert consensus(["ab", "ba", "bc"], measure="bag").sets == [{"a", "b"}]
    assert consensus(["ab", "cd", "ef"], measure="bag").sets == []


def test_an_ancestor_stands_in_for_items_that_have_the_support_only_together():
    X = [["401.9", code] for code in ("428.0", "428.1", "428.2")]
    found = consensus(X, measure=Measure(hierarchy=Hierarchy.from_prefixes([3])))
    assert found.sets == [{"401.9"}, {"428"}]
    assert found.shares[1]["428.0"] == pytest.approx(1 / 3)


def test_each_step_has_its_median_time():
    X = gpuseq.pack(["ab", "ab", "axb"], times=[[0, 10], [0, 30], [0, 1, 900]])
    assert consensus(X).times == [0, 30]
    assert consensus(X, weights=[5, 1, 1]).times == [0, 10]
    assert consensus(["ab"]).times is None


def test_text():
    X = gpuseq.pack([[{"a", "b"}, "c, d"], ["b", "c, d"]], times=[[0, 7], [0, 7]])
    assert str(consensus(X)).splitlines() == [
        "consensus: 2 steps, at a support of 50%",
        "",
        "step      time  items",
        "   1         0  b (100%), a (50%)",
        "   2         7  'c, d' (100%)",
    ]
    assert consensus(X).outline(12) == "{b, a} > ..."
    assert "no step is held by 50%" in repr(consensus("abc"[i] for i in range(3)))


def test_progress_ends_at_its_total():
    calls = []
    consensus(["ab", "ab"], progress=lambda done, total: calls.append(done / total))
    assert calls == sorted(calls)
    assert calls[0] < calls[-1] == 1


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([], {}, "no sequences"),
        (["ab"], {"support": 0}, "support"),
        (["ab"], {"support": 50}, "support"),
        (["ab"], {"support": float("nan")}, "support"),
        (["ab"], {"weights": [1, 2]}, "weights"),
        (["ab"], {"weights": [0]}, "every weight"),
        (["ab"], {"backend": "gpu"}, "unknown backend"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises(ValueError, match=message):
        consensus(X, **options)
