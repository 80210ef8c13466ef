import json
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

import gpuseq
from gpuseq import Measure, align
from gpuseq.datasets import make_sequences
from tests import reference
from tests.command_line import refusal, run

A, B = [{1, 2}, {1}, {3, 4}], [{5, 1, 6, 2}, {5, 6, 3, 7}]


def sides(alignment):
    return (
        [(s.position_a, s.kept | s.removed) for s in alignment.steps if s.op != "insert"],
        [(s.position_b, s.kept | s.added) for s in alignment.steps if s.op != "delete"],
    )


def price(step, alignment):
    """What the definitions charge for the step."""
    measure, before, after = alignment.measure, [step.kept | step.removed], [step.kept | step.added]
    if step.op in ("keep", "replace"):
        source, target = (after, before) if alignment.backward else (before, after)
        return reference.set_cost(source[0], target[0], measure)
    before, after = (before, []) if step.op == "delete" else ([], after)
    source, target = (after, before) if alignment.backward else (before, after)
    return reference.edit(source, target, measure, 0 if measure.kind == "partial" else measure.insert)


def test_steps_of_the_worked_example():
    assert align(A, B).steps == (
        ("replace", 0, 0, 0.5, {1, 2}, {5, 6}, set()),
        ("delete", 1, None, 1.0, set(), set(), {1}),
        ("replace", 2, 1, 0.8, {3}, {5, 6, 7}, {4}),
    )


@settings(max_examples=300)
@given(reference.sequences, reference.sequences, reference.measures())
def test_steps_explain_the_distance(a, b, measure):
    alignment = align(a, b, measure)
    assert alignment.distance == gpuseq.distance(a, b, measure, backend="numpy")
    costs = [step.cost for step in alignment.steps]
    assert math.fsum(costs) == pytest.approx(alignment.distance, rel=1e-12)
    if measure.kind == "bag":
        a, b = [frozenset().union(*a)], [frozenset().union(*b)]
    assert sides(alignment) == (list(enumerate(a)), list(enumerate(b)))
    if measure.normalize is None:
        prices = [float(price(step, alignment)) for step in alignment.steps]
        assert costs == pytest.approx(prices, abs=1e-4 if measure.item_weights else 2e-6)


def test_partial_says_which_direction_won():
    forward, backward = align(B, A, "partial"), align(A, B, "partial")
    assert (forward.backward, backward.backward) == (False, True)
    assert [(step.op, step.cost) for step in forward.steps][1] == ("insert", 0)
    assert [(step.op, step.cost) for step in backward.steps][1] == ("delete", 0)
    assert "insertion is free" in str(forward)
    assert "deletion is free" in str(backward)


def test_normalising_scales_every_step_alike():
    costs = [step.cost for step in align(A, B, Measure(normalize="length")).steps]
    assert costs == pytest.approx([0.5 / 3, 1 / 3, 0.8 / 3])


def test_ties_pair_sets_early_and_keep_equal_ones():
    assert [step.op for step in align("xx", "x").steps] == ["keep", "delete"]
    assert [step.op for step in align("xy", "y", Measure(insert=0, delete=0)).steps] == ["delete", "keep"]


def test_a_cost_too_large_to_tabulate():
    weights = {item: 1 + item / 7 for item in range(12)}
    measure = Measure("partial", reference.tversky, item_weights=weights)
    assert align(A, B, measure).distance == pytest.approx(reference.distance(A, B, measure), abs=1e-4)


def test_long_sequences_need_little_memory():
    a = make_sequences(1, length=3200, set_size=3, n_items=40, seed=0)[0]
    b = [*a[:1000], {"new"}, *a[1000:2500], *a[2600:]]
    align(a, b)  # Loading the kernel takes memory too.
    tracemalloc.start()
    alignment = align(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert alignment.distance == 101
    assert sum(step.op == "keep" for step in alignment.steps) == 3100
    assert peak < len(a) * len(b) * 1.5


def test_a_pair_that_cannot_fit_is_refused(monkeypatch, tune):
    monkeypatch.setattr("gpuseq.support.memory.available_memory", lambda: 10**8)
    tune(aligned_cells=1 << 20)
    with pytest.raises(MemoryError, match="aligning 30,000 sets with 30,000"):
        align(range(30_000), range(30_000))


def test_a_tiny_pair_waits_for_no_compiler():
    script = "import sys, gpuseq; gpuseq.align('kitten', 'sitting'); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_text_table():
    assert str(align(A, B)).splitlines() == [
        "edit distance 2.3",
        "",
        "      replace       delete  replace",
        "a     {1, 2}        {1}     {3, 4}",
        "b     {1, 2, 5, 6}  -       {3, 5, 6, 7}",
        "cost  0.5           1       0.8",
    ]


def test_a_wide_table_folds_and_loses_nothing():
    a = [set(range(start, start + 40)) for start in range(1000, 7000, 40)]
    alignment = align(a, [])
    text = alignment.table(width=72)
    assert max(map(len, text.splitlines())) <= 72
    assert all(str(item) in text for item in range(1000, 7000))
    assert "the first 100 of 150 steps" in repr(alignment)


def test_items_stay_text():
    alignment = align([{"<script>", "a, b", 7, ("x",)}], [{"<script>", "\x1b[2J", "<i>&"}])
    page = alignment._repr_html_()
    assert "<b>&lt;script&gt;</b>" in page
    assert "&lt;i&gt;&amp;" in page
    assert "<script>" not in page
    assert "\x1b" not in str(alignment)
    assert "'a, b'" in str(alignment)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "shoppers.json"
    path.write_text(json.dumps({"ann": [sorted(s) for s in A], "007": [sorted(s) for s in B]}))
    return str(path)


def test_command(file):
    result = run("align", file, "ann", "007", "--measure", "partial", "--cost", "dice")
    assert result.stdout == f"{align(A, B, Measure('partial', 'dice'))}\n"


def test_command_lists_ids_when_one_is_unknown(file):
    message = refusal("align", file, "ann", "7")
    assert "has no sequence '7'; its ids are 'ann', '007'" in message


def test_real_sequences(data):
    X = gpuseq.read(data / "retail.data")[:12]
    expected = np.loadtxt(data.parent / "expected" / "retail-edit.txt")[0, :12]
    assert [align(X[0], b).distance for b in X] == pytest.approx(expected, abs=1e-4)
