import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuseq.datasets import LogNormal, Normal, Uniform, Zipf, make_sequences


def lag_similarity(X, lag):
    return np.mean([len(a & b) / len(a | b) for x in X for a, b in zip(x, x[lag:], strict=False)])


def test_the_defaults_are_the_authors():
    X = make_sequences(2000, seed=0)
    for values, mean, sd in (X.lengths, 20, 4), (X.set_sizes, 20, 4), (X.codes, 250, 50):
        assert values.mean() == pytest.approx(mean, rel=0.02)
        assert values.std() == pytest.approx(sd, rel=0.05)


def test_a_seed_fixes_the_result():
    first, again, other = (list(make_sequences(20, repeat=0.5, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_lists_set_each_class():
    X = make_sequences(
        [3, 0, 2], length=[4, 9, 1], set_size=2, item=[Uniform(0, 1), Zipf(), Uniform(8, 9)], seed=0
    )
    assert X.labels.tolist() == [0, 0, 0, 2, 2]
    assert list(X) == [[{0, 1}] * 4] * 3 + [[{8, 9}]] * 2


@given(
    size=st.integers(0, 12),
    spare=st.integers(1, 30),
    item=st.sampled_from([Uniform(), Zipf(4), Normal(0, 0), None]),
    drift=st.sampled_from([0, -7, 1000]),
    repeat=st.sampled_from([0, 0.5, 1]),
    correlation=st.sampled_from([0, 0.5, 1]),
    decay=st.sampled_from([0, 0.5, 1]),
)
def test_sets_have_exactly_their_size_however_crowded(size, spare, **settings):
    X = make_sequences(9, length=Uniform(0, 6), set_size=size, n_items=size + spare, seed=size, **settings)
    assert {len(members) for sequence in X for members in sequence} == {size}
    assert (np.diff(X.codes.reshape(len(X.set_sizes), size)) > 0).all()
    assert set(X.codes) <= set(range(size + spare))


@pytest.mark.parametrize("shape", [{"set_size": 0, "length": 3}, {"set_size": 40_000, "length": 2}])
def test_sets_on_either_side_of_a_block(shape):
    count = 2 if shape["set_size"] else 40_000
    X = make_sequences(count, n_items=100_000, item=Uniform(), repeat=0.5, seed=0, **shape)
    assert len(X.set_sizes) == count * shape["length"]
    assert {len(members) for members in X[-1]} == {shape["set_size"]}


def test_items_follow_sampling_without_replacement():
    weights = np.exp(-0.5 * ((np.arange(30) - 15) / 3) ** 2)
    rng = np.random.default_rng(0)
    plain = [rng.choice(30, 4, replace=False, p=weights / weights.sum()) for _ in range(5000)]
    X = make_sequences(5000, length=1, set_size=4, item=Normal(15, 3), n_items=30, seed=0)
    assert np.bincount(X.codes, minlength=30) == pytest.approx(
        np.bincount(np.ravel(plain), minlength=30), abs=130
    )


def test_bounds_redraw_and_pile_nothing_up():
    counts = Counter(
        make_sequences(20_000, length=Normal(10, 100, low=5, high=14), set_size=0, seed=0).lengths
    )
    assert counts == pytest.approx(dict.fromkeys(range(5, 15), 2000), rel=0.1)


@pytest.mark.parametrize("exponent", [0, 1, 1.5])
def test_zipf_weights(exponent):
    X = make_sequences(2000, length=100, set_size=1, item=Zipf(exponent, shift=3), n_items=20, seed=0)
    weights = (np.arange(1, 21) + 3.0) ** -exponent
    assert np.bincount(X.codes) / len(X.codes) == pytest.approx(weights / weights.sum(), rel=0.06)


def test_lognormal_has_the_given_mean_and_deviation():
    lengths = make_sequences(50_000, length=LogNormal(12, 8), set_size=0, seed=0).lengths
    assert (lengths.mean(), lengths.std()) == pytest.approx((12, 8), rel=0.03)


def test_drift_is_centred_on_the_middle():
    X = make_sequences(1, length=[5, 5, 1], set_size=1, item=100, drift=[40, -40, 40])
    assert X.codes.tolist() == [80, 90, 100, 110, 120, 120, 110, 100, 90, 80, 100]


def test_text_names_the_same_distributions():
    written = make_sequences(9, length="Normal(8, 2, high=9)", set_size="3", item="zipf:1.5,low=4", seed=0)
    built = make_sequences(9, length=Normal(8, 2, high=9), set_size=3, item=Zipf(1.5, low=4), seed=0)
    assert list(written) == list(built)


WIDE = {"set_size": 10, "item": Uniform(), "n_items": 100_000, "seed": 0}


@pytest.mark.parametrize("repeat", [0.2, 0.7])
def test_repeat_is_the_share_of_old_items(repeat):
    X = make_sequences(300, length=6, repeat=repeat, **WIDE)
    shares = [len(x[i] & set().union(*x[:i])) / 10 for x in X for i in range(1, 6)]
    assert np.mean(shares) == pytest.approx(repeat, abs=0.02)


def test_repeats_come_in_groups_from_sets_picked_by_the_decay():
    X = make_sequences(4000, length=4, repeat=0.5, correlation=1, decay=0.5, **WIDE)
    assert np.mean([any(x[3] & (x[0] | x[1] | x[2]) <= earlier for earlier in x[:3]) for x in X]) > 0.99
    # An item that is new in the previous set can only have come from there, at odds of 4 in 7.
    from_previous = np.mean([len(x[3] & (x[2] - x[1] - x[0])) for x in X])
    assert from_previous == pytest.approx(5 * 0.5 * 4 / 7, rel=0.05)


def test_recency_falls_under_repeated_unions_and_is_flat_without():
    plain, steep = (list(make_sequences(150, repeat=repeat, decay=0.3, seed=0)) for repeat in (0, 0.6))
    assert np.ptp([lag_similarity(plain, lag) for lag in (1, 2, 4, 8)]) < 0.005
    assert (np.diff([lag_similarity(steep, lag) for lag in (1, 2, 4, 8)]) < -0.02).all()


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"n_per_class": -1}, ValueError, "n_per_class"),
        ({"n_per_class": 2.5}, TypeError, "n_per_class"),
        ({"drift": [1, 2], "decay": [1, 1, 1]}, ValueError, "2 for drift, 3 for decay"),
        ({"drift": []}, ValueError, "each class"),
        ({"drift": float("nan")}, ValueError, "drift"),
        ({"repeat": 1.5}, ValueError, "repeat"),
        ({"length": (20, 4)}, TypeError, r"Normal\(20, 4\)"),
        ({"length": "gauss(3, 1)"}, ValueError, "length must be"),
        ({"length": "normal(3)"}, ValueError, "sd"),
        ({"length": "normal(3, -1)"}, ValueError, "sd must be"),
        ({"length": Uniform()}, ValueError, "length Uniform.* needs"),
        ({"length": Uniform(9, 3)}, ValueError, "bounds"),
        ({"length": 2_000_000}, ValueError, "longest"),
        ({"item": Normal(900, 10)}, ValueError, "n_items is 500"),
        ({"set_size": 11, "n_items": 10}, ValueError, "once at most"),
        ({"seed": -1}, ValueError, "seed"),
        ({"n_per_class": 10**6, "length": 10**6}, MemoryError, "sets needs"),
    ],
)
def test_bad_settings_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        make_sequences(**settings)


def test_generating_imports_nothing_heavy():
    code = "import sys, gpuseq; gpuseq.datasets.make_sequences(3); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"numpy", "numba", "scipy", "sklearn", "matplotlib"} & set(loaded.split()) == {"numpy"}
