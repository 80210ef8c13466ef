from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

import gpuseq
from gpuseq.clustering import comparison
from tests.clustering.planted import BY_LENGTH, explained, pathways, sparse
from tests.command_line import refusal, run

TABLE = "id,sex,w,a,b\n1,f,2,x,y\n2,f,0.5,x,y\n3,f,1,x,z\n4,m,1,y,y\n5,m,3,z,y\n6,m,1,z,z\n"
COMMAND = "compare table.csv --sequence id --steps a:b --label sex"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text(TABLE)


@pytest.mark.parametrize("weights", [np.ones(6), np.array([1, 2, 1, 5, 0.5, 3])], ids=["plain", "weighted"])
@pytest.mark.parametrize("seed", range(3))
def test_the_figures_are_those_of_all_permutations(seed, weights):
    X, groups = sparse(6, seed, 4), np.array([0, 0, 1, 1, 2, 2]) % (2 + seed % 2)
    matrix, count = gpuseq.cdist(X, measure=BY_LENGTH), len(set(groups))
    found, r2 = (
        gpuseq.compare_groups(X, groups, weights * 1e-3, permutations=9999),
        explained(matrix, groups, weights),
    )
    assert found.pseudo_r2 == pytest.approx(r2)
    assert found.pseudo_f == pytest.approx(r2 / (count - 1) / ((1 - r2) / (6 - count)))
    shares = [explained(matrix, groups[order], weights[order]) for order in map(list, permutations(range(6)))]
    assert found.p_value == pytest.approx(np.mean(np.array(shares) >= r2 - 1e-9), abs=0.02)


def test_every_pair_counts_once_across_blocks_of_columns():
    rng, count = np.random.default_rng(0), 2 * comparison._COLUMNS + 3
    matrix = rng.random((count, count), np.float32)
    groups, weights, shares = rng.integers(1, 4, (3, count, comparison._LANES)).astype(float)
    within, total = comparison._pair_sums(matrix, groups.ravel(), weights.ravel(), shares.ravel())
    terms = np.tril(matrix, -1)[..., None] * weights
    assert total == pytest.approx((terms * weights[:, None]).sum((0, 1)))
    assert within == pytest.approx((terms * shares[:, None] * (groups[:, None] == groups)).sum((0, 1)))


def test_a_seed_fixes_the_p_value_whatever_the_threads():
    X, groups = sparse(40, 0), np.arange(40) % 3
    first, again, other = (
        gpuseq.compare_groups(X, groups, seed=s, workers=w) for s, w in [(0, 1), (0, 3), (1, 1)]
    )
    assert first.p_value == again.p_value != other.p_value
    assert "No clear sign" in str(first)


def test_without_the_matrix_the_figures_are_exact_and_a_rare_group_is_tested(tune):
    X = pathways([150, 6])[0]
    expected = gpuseq.compare_groups(X)
    tune(clustering_matrix=40, clustering_sample=20)
    found = gpuseq.compare_groups(X)
    assert (found.pseudo_f, found.pseudo_r2) == pytest.approx((expected.pseudo_f, expected.pseudo_r2))
    assert found.p_value == expected.p_value == 0.001
    assert "of a sample of 20" in found.setting


def test_sequences_with_no_group_or_no_weight_are_left_out():
    found = gpuseq.compare_groups(["a", "a", "b", "b", "c", "d"], [*"mmff", None, "m"], [1, 1, 1, 1, 1, 0])
    assert (found.pseudo_r2, found.pseudo_f) == (1, np.inf)
    assert found.groups == [("f", 2, 0.5, 0), ("m", 2, 0.5, 0)]
    assert "leaving out 2" in str(found)
    assert gpuseq.compare_groups(["a"] * 4, list("mmff")).p_value == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": None}, "no groups"),
        ({"groups": [0, 1]}, "4 sequences but 2"),
        ({"groups": [0] * 4}, "in 1 group$"),
        ({"groups": range(4)}, "in 4 groups"),
        ({"weights": [0, 0, 1, 1]}, "every weight in the group 0"),
        ({"permutations": 0}, "permutations"),
        ({"measure": gpuseq.Measure(insert=2)}, "symmetric"),
    ],
)
def test_what_cannot_be_compared_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        gpuseq.compare_groups(list("abcd"), **{"groups": [0, 0, 1, 1]} | settings)


@pytest.mark.parametrize(
    ("source", "content"),
    [
        ("w", None),
        ("w.csv", "Weight,age,ID\n1,9,6\n3,9,5\n1,9,4\n1,9,3\n0.5,9,2\n2,9,1\n"),
        ("w.json", '{"6": 1, "5": 3, "4": 1, "3": 1, "2": 0.5, "1": 2}'),
        ("w.csv", "id,weight\n6,1\n5,3\n4,1\n3,1\n2,0.5\n1,2\n7,9\n"),
        ("w.csv", "\ufeff1;2\r\n2;0,5\r\n3;1\r\n4;1\r\n5;3\r\n6;1\r\n"),
    ],
)
def test_the_commands_take_weights_from_a_column_or_a_file(source, content):
    if content:
        Path(source).write_text(content, "utf-8", newline="")
    X, weights = gpuseq.read("table.csv", sequence="id", steps="a:b", label="sex"), [2, 0.5, 1, 1, 3, 1]
    assert run(f"{COMMAND} --weights {source}").stdout == f"{gpuseq.compare_groups(X, weights=weights)}\n"
    printed = run(f"{COMMAND.replace('compare', 'cluster')} -k 2 --weights {source}").stderr
    assert printed == f"{gpuseq.cluster(X, clusters=2, weights=weights)}\n"


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        ("sex", None, "the weight of '1' is 'f'"),
        ("idf", None, "use --item-weights idf"),
        ("w.csv", "1,1\n2,1\n", "no weight for 4 of the 6 ids, such as '3'"),
        ("w.csv", "1,1\n1,2\n", "two weights"),
        ("w.csv", "id,age,w\n1,40,1\n", "more than two columns"),
        ("w.csv", "".join(f'{id},"1,200"\n' for id in range(7)), "'1,200'; it must be a plain number"),
        ("w.csv", "".join(f"{id},{3 - id}\n" for id in range(7)), "the weight of '4' is '-1'"),
        ("w.json", "[1, 2]", "must hold an object"),
    ],
)
def test_bad_weights_are_named(source, content, message):
    if content:
        Path(source).write_text(content)
    assert message in refusal(f"{COMMAND} --weights {source}")


def test_the_labels_of_a_file_that_is_no_table_are_not_taken_for_weights():
    gpuseq.write(gpuseq.pack(["a", "b", "c"], labels=[1, 2, 2]), "own.parquet")
    assert "no table" in refusal("compare own.parquet --weights w")


def test_the_figures_of_traminer(data):
    gcse, male, weight = (
        gpuseq.read(data / "mvad.csv", sequence="id", steps="Sep.93:Jun.99", label=column)
        for column in ("gcse5eq", "male", "weight")
    )
    for X, figures in (gcse, (56.303406, 0.07347404, 0.001)), (male, (6.212544, 0.00867416, 0.001)):
        found = gpuseq.compare_groups(X)
        assert (found.pseudo_f, found.pseudo_r2, found.p_value) == pytest.approx(figures, rel=5e-7)
    assert gpuseq.compare_groups(gcse, weights=weight.labels).pseudo_r2 == pytest.approx(0.11096344, rel=5e-7)
