"""The generated look-alikes of the real files."""

import pytest

from benchmarks.shapes import SHAPES, look_alike


@pytest.mark.parametrize("name", SHAPES)
def test_look_alikes_stretch_to_a_mean_length(name):
    X = look_alike(name, 400, mean_length=10)
    assert len(X) == 400
    assert X.lengths.mean() == pytest.approx(10, rel=0.15)
