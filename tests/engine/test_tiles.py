"""Tiles cover each pair once, and stay within their limits."""

import numpy as np
import pytest

from gpuseq.backends.protocol import TileLimits
from gpuseq.engine import tiles
from gpuseq.engine.job import Job
from tests import samples


@pytest.mark.parametrize("triangle", [False, True])
@pytest.mark.parametrize("limits", [TileLimits(10, 10**6, 10**6), TileLimits(10, 110, 10**6)], ids=str)
def test_stacks_cover_each_pair_once_with_a_bounded_number_of_sets(triangle, limits):
    x = Job(samples.sequences([3, 9, 0] * 70), None, "edit").x
    plain = list(tiles.plan(x, x, limits, triangle))
    stacks, covered = list(tiles.stacked(plain, x, limits)), np.zeros((len(x), len(x)), int)
    for tile in stacks:
        assert len(x.take(tile.rows).sizes) <= 2 * limits.sets
        assert tile.mirrored == (triangle and tile.rows != tile.columns)
        for place in tile.directions:
            covered[place] += 1
    assert (covered == 1).all()
    assert len(stacks) < len(plain) / 2


def test_a_few_long_sequences_add_no_span_unless_they_break_a_limit():
    x = Job(samples.sequences([1, 1, 1, 1, 30] * 8), None, "edit").x
    assert len(tiles.spans(x, TileLimits(20, 200, 10**6))) == 2
    assert max(len(x.take(span).sizes) for span in tiles.spans(x, TileLimits(20, 100, 10**6))) <= 100
