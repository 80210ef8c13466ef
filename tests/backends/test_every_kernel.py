"""One case for each kind of CPU kernel, against NumPy's bits. `.ci/arm` runs them on an emulated ARM too.

Compiling is slow there, so the cases are few, and each checks that it reached the kernel that it is for.
"""

import platform

import numpy as np
import pytest

import gpuseq
from gpuseq import Measure
from gpuseq.backends.cpu import batches, one_to_many, pairs, sweep
from gpuseq.backends.cpu.queries import QuerySearch
from gpuseq.backends.cpu.sources import BY_COUNTS, BY_HITS
from gpuseq.simd import shuffles
from gpuseq.simd.vectors import AVX2, AVX512, NEON
from gpuseq.support.thresholds import using
from tests import samples


@pytest.fixture
def watch(monkeypatch):
    """A function that starts a list of the arguments of each call to `owner.name`."""

    def start(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *given, **named: calls.append(given) or function(*given, **named)
        )
        return calls

    return start


def assert_same_bits(call, *arguments, **keywords):
    found, expected = (call(*arguments, backend=name, workers=1, **keywords) for name in ("cpu", "numpy"))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_every_arm_processor_shuffles():
    assert (platform.machine() in ("aarch64", "arm64")) == NEON
    assert shuffles.CAN_SHUFFLE or not NEON


COSINE, WEIGHTS = Measure(cost="cosine"), Measure(item_weights={0: 0, 1: 0.1, 2: 7})
LIFT, TIMED = Measure(cost="lift", universe=100), Measure(time_cost=0.25, window=3)
SWEEPS = {
    "shuffle of 16 words": (3, Measure(), {"source": "shuffle", "state": np.uint16, "entries": 16}),
    "shuffle that shares zero": (5, Measure(), {"source": "shuffle", "shares_zero": AVX2 and not AVX512}),
    "shuffle of 32 words": (6, Measure(), {"source": "shuffle", "state": np.uint16, "entries": 32}),
    "shuffle of 16 integers": (3, COSINE, {"source": "shuffle", "state": np.int32, "entries": 16}),
    "shuffle of 32 integers": (6, COSINE, {"source": "shuffle", "state": np.int32, "entries": 32}),
    "formula": (12, COSINE, {"source": "formula"}),
    "by hits": (12, Measure(), {"source": "formula", "patched": BY_HITS}),
    "weights": (12, WEIGHTS, {"source": "formula", "weighted": True}),
    "few weights": (5, WEIGHTS, {"source": "formula", "by_subsets": AVX512}),
    "table": (12, LIFT, {"source": "table"}),
    "table by counts": (12, LIFT, {"source": "table", "patched": BY_COUNTS}),
    "differences": (12, Measure(insert=500), {"source": "formula", "state": np.int32}),
    "timed": (3, TIMED, {"source": "shuffle", "time": (True, True)}),
}


@pytest.mark.parametrize(("largest", "measure", "kind"), SWEEPS.values(), ids=SWEEPS)
def test_a_matrix(watch, largest, measure, kind):
    if kind["source"] == "shuffle" and not shuffles.CAN_SHUFFLE:
        pytest.skip("this processor has no shuffle")
    kernels, kind = watch(sweep, "kernel_for"), {"patched": ""} | kind
    with using(hits_per_cell={"": 0, BY_COUNTS: 0.3, BY_HITS: 99}[kind["patched"]]):
        X = samples.uneven(150, sizes=(int(largest == 5), largest), vocabulary=30)
        assert_same_bits(gpuseq.cdist, X, measure=measure, dtype=np.float64)
    if AVX512:
        kind.pop("entries", None)  # its tables have one size
    assert kind in [{name: getattr(variant, name) for name in kind} for variant, *_ in kernels]


def test_short_pairs(watch):
    calls, X = watch(batches, "gains"), samples.uneven(100)
    assert_same_bits(gpuseq.paired, X, X[::-1])
    assert calls


def test_a_long_pair(watch):
    calls, X = watch(pairs, "gains"), samples.sequences([pairs.STRIP + 1, 300])
    assert_same_bits(gpuseq.paired, X[:1], X[1:])
    assert any(len(rows) for _, _, rows, *_ in calls)


def test_a_search_by_query(watch):
    calls = watch(QuerySearch, "__init__")
    with using(worth_bounding=(1, 0), bound_share=1e9):
        assert_same_bits(gpuseq.kneighbors, samples.uneven(20, seed=1), samples.uneven(400), k=3)
    assert calls


def test_a_search_among_candidates(watch):
    calls, shortlists = watch(one_to_many, "gains"), np.arange(400).reshape(10, 40)
    queries, corpus = samples.uneven(10, seed=1), samples.uneven(400)
    assert_same_bits(gpuseq.kneighbors, queries, corpus, k=3, candidates=shortlists)
    assert calls


def test_a_search_by_tiles_and_mean_distances():
    X = samples.uneven(150, sizes=(0, 3), vocabulary=30)
    assert_same_bits(gpuseq.kneighbors, X, k=3)
    assert_same_bits(gpuseq.mean_distances, X, None, np.arange(len(X)) % 3)
