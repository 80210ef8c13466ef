import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuseq
from gpuseq.alignment.pairing import pair_sets
from gpuseq.engine.job import Job
from gpuseq.support.thresholds import using
from tests import reference, samples

cuts = st.fixed_dictionaries(
    {
        "aligned_columns": st.sampled_from([1, 10, 1000]),
        "aligned_stripe": st.sampled_from([1, 20, 1000]),
        "aligned_cells": st.sampled_from([1, 30, 10_000]),
    }
)


def partners_by_align(a, Y, measure):
    steps = (step for b in Y for step in gpuseq.align(a, b, measure).steps if step.op != "delete")
    return [-1 if step.op == "insert" else step.position_a for step in steps]


@settings(max_examples=150)
@given(reference.sequences, reference.collections, reference.measures(), cuts)
def test_a_batch_is_aligned_as_each_pair_is_however_it_is_cut(a, Y, measure, sizes):
    with using(**sizes):
        found = pair_sets(Job([a], Y, measure), "numpy")
    assert found.partners.tolist() == partners_by_align(a, Y, measure)
    expected = gpuseq.cdist([a], Y, measure=measure, backend="numpy", dtype=np.float64)[0]
    assert found.distances.tolist() == expected.tolist()


def test_threads_change_nothing(tune):
    Y = samples.uneven(300)
    expected = pair_sets(Job([Y[0]], Y, "edit"), "numpy")
    tune(worth_threads=0, aligned_columns=50)
    found = pair_sets(Job([Y[0]], Y, "edit"), "cpu", 3)
    assert all((one == other).all() for one, other in zip(found, expected, strict=True))
