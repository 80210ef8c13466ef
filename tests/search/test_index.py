"""An index answers as `cdist` does on what it should hold, whatever was done to it."""

import json
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import gpuseq
from gpuseq import Index, Measure
from tests.search.test_by_query import always_by_query, crowd


def assert_holds(index, held, queries, k, among=None, backend="cpu"):
    ids = [id for id in held if among is None or id in among]
    matrix = gpuseq.cdist(queries, [held[id] for id in ids], measure=index.measure, backend="cpu")
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    distances, found = index.search(queries, k, among, backend=backend)
    assert found.tolist() == [[ids[j] for j in row] for row in order]
    assert distances.tobytes() == np.take_along_axis(matrix, order, axis=1).tobytes()


@pytest.mark.parametrize(
    ("backend", "measure", "thresholds"),
    [
        ("cpu", Measure(normalize="length"), always_by_query),
        ("cpu", Measure(item_weights={0: 0, 1: 3}), {"largest_tile": (40, 1 << 20, 1 << 20)}),
        ("numpy", Measure("partial"), {}),
    ],
)
def test_a_seeded_life_of_changes(backend, measure, thresholds, tune, tmp_path):
    tune(**thresholds)
    pool, rng = list(crowd(400)), np.random.default_rng(0)
    held = dict(enumerate(pool * 3 if backend == "cpu" else pool[:100]))
    index, ever = Index(list(held.values()), measure), set(held)

    def some(population, most):
        population = list(population)
        return [population[i] for i in rng.choice(len(population), rng.integers(1, most + 1), replace=False)]

    for _ in range(60):
        action = rng.choice(["add", "replace", "remove", "reload"], p=[0.3, 0.3, 0.32, 0.08])
        if action == "add":
            new = some(pool, 30)
            ids = index.add(new).tolist()
            assert ever.isdisjoint(ids)
            held.update(zip(ids, new, strict=True))
        elif action == "replace":
            new = {id: some(pool, 1)[0] for id in [*some(held, 5), f"guest {rng.integers(9)}"]}
            assert index.add(new).tolist() == list(new)
            held = {id: sequence for id, sequence in held.items() if id not in new} | new
        elif action == "remove":
            index.remove(gone := some(held, len(held) // 5))
            held = {id: sequence for id, sequence in held.items() if id not in gone}
        else:
            index.save(tmp_path / "a.index")
            index = Index.load(tmp_path / "a.index")
        ever |= set(held)
        assert (len(index), index.ids.tolist()) == (len(held), list(held))
        assert_holds(index, held, some(pool, 3), 7, backend=backend)
        among = some(held, rng.choice([4, len(held)]))
        assert_holds(index, held, some(pool, 3), min(len(among), 5), among, backend)
    assert list(index.sequences) == list(held.values())


def test_removed_sequences_stay_hidden_on_every_back_end(backend):
    index = Index(["ab", "ab", "abc", "x", "ab"])
    index.remove([0, 4])
    assert index.search(["ab"], 2, backend=backend)[1].tolist() == [[1, 2]]


def test_default_ids_never_replace():
    X = gpuseq.pack(["a", "b", "c", "d"])
    index = Index(X[2:])
    assert index.add(X[:3]).tolist() == [4, 5, 6]
    index.remove(6)
    assert index.add(["e"]).tolist() == [7]
    assert (index.ids.tolist(), 6 in index, 7 in index) == ([2, 3, 4, 5, 7], False, True)
    assert Index({"7": "a"}).add(["b"]).tolist() == [8]


def test_an_index_may_be_empty(tmp_path):
    index = Index()
    index.remove(index.add(["ab"]))
    index.save(tmp_path / "empty.index")
    assert Index.load(tmp_path / "empty.index").add(["ab"]).tolist() == [1]
    assert Index(["ab"]).search([], 1)[1].shape == (0, 1)


def test_churn_leaves_few_segments_and_no_dead_items():
    index = Index(crowd(5000))
    for step in range(600):
        index.add({f"guest {step % 50}": [{f"item {step}"}, {1}]})
    assert len(index._segments) <= 3
    assert sum(len(segment.sequences.items) for segment in index._segments) < 60 + 4 * 50


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda index: index.search(["a"], 4), "the index holds only 3 sequences"),
        (lambda index: index.search(["a"], 2, among=[1, 1]), "among names only 1 sequence$"),
        (lambda index: index.search(["a"], 1, among=[1, 9]), "no sequence has the id 9"),
        (lambda index: index.search(["a"], 1, among=np.array([True, False, True])), "not a mask"),
        (lambda index: index.remove([0, "1"]), "there is 1, which is of another type"),
        (lambda index: index.remove([0, 0]), "the id 0 is given 2 times"),
        (lambda index: index.add(gpuseq.pack(["a", "b"], ids=[1, 1])), "the id 1 is given 2 times"),
        (lambda index: index.add({"1": "a"}), "the index has 1, which is of another type"),
        (lambda index: index.add([[{7}]]), "no item in common, but would have as text"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(act, message):
    index = Index(["a", "b", "7"])
    with pytest.raises((ValueError, TypeError), match=message):
        act(index)
    assert index.ids.tolist() == [0, 1, 2]


def test_searches_see_a_change_whole_or_not_at_all(tune):
    tune(**always_by_query)
    index = Index(crowd(1000))
    index.add({"a": "xyz", "b": "xyz"})

    def change():
        for step in range(150):
            index.add(dict.fromkeys("ab", "xyz" + "w" * (step % 2)))

    def search():
        return [index.search(["xyz"], 2, backend="cpu") for _ in range(100)]

    with ThreadPoolExecutor(4) as pool:
        changing, searching = pool.submit(change), [pool.submit(search) for _ in range(3)]
        changing.result()
        for distances, ids in (result for future in searching for result in future.result()):
            assert ids.tolist() == [["a", "b"]]
            assert distances[0, 0] == distances[0, 1]


def test_the_first_format_opens_whole():
    index = Index.load(Path(__file__).parents[1] / "indexes" / "format-1.index")
    assert index.measure == Measure(cost="dice", insert=0.5, normalize="length", item_weights={"tea": 2})
    assert index.ids.tolist() == ["ann", date(2024, 1, 31), 7]
    assert index.sequences.labels.tolist() == ["x", "y", None]
    assert list(index.sequences) == [[{"tea", ("milk", 2)}, set()], [], [{3}, {"tea"}]]
    assert index.add([[{"tea"}]]).tolist() == [9]
    assert pickle.loads(pickle.dumps(index)).ids.tolist() == index.ids.tolist()


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    path, X = tmp_path / "a.index", gpuseq.pack({"ann": "abc", "bob": "cd"})
    Index(X).save(path)
    whole, refusals = path.read_bytes(), []
    flips = (whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(len(whole)))
    for damaged in (*flips, whole[:-30], b""):
        path.write_bytes(damaged)
        try:
            index = Index.load(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert (list(index.sequences), index.ids.tolist()) == (list(X), ["ann", "bob"])
    assert len(refusals) > len(whole) / 2
    assert all("a.index" in message for message in refusals)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.index", "w") as archive:
        archive.writestr("index.json", json.dumps({"version": 2}))
    with pytest.raises(ValueError, match="upgrade gpuseq"):
        Index.load(tmp_path / "a.index")


def test_a_function_must_be_given_again(tmp_path):
    measure = Measure(insert=lambda size: size / 2)
    Index(["ab"], measure).save(tmp_path / "a.index")
    with pytest.raises(ValueError, match="give the measure again"):
        Index.load(tmp_path / "a.index")
    assert Index.load(tmp_path / "a.index", measure).search(["a"], 1)[0].tolist() == [[0.5]]
