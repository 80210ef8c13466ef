"""A use of every public call, estimator and command, for `everything` to time."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import gpuseq
from benchmarks.environment import ROOT
from gpuseq import Hierarchy, Measure, Sequences
from gpuseq.sequences import ragged
from gpuseq.sequences.times import with_times

Cases = Iterator[tuple[str, Callable[[], object]]]
COLUMNS = {"sequence": "sequence", "time": "time", "item": "item"}
MONTHS, STATES = 70, ["school", "college", "training", "work", "jobless"]


def annotated(X: Sequences) -> Sequences:
    """With two classes, and with one to nine days from each set to the next."""
    days = np.random.default_rng(0).integers(1, 10, len(X.set_sizes)).cumsum().astype(float)
    times = days - days[X.sequence_offsets[ragged.owners(X.sequence_offsets)]]
    return with_times(gpuseq.pack(X, labels=np.arange(len(X)) % 2), times, np.zeros(len(X)), False)


def write_tables(X: Sequences, folder: Path) -> None:
    """Write X's events as intervals of a week, and a wide table with as many rows as X has sequences."""
    events, rng = gpuseq.to_events(X), np.random.default_rng(0)
    csv.write_csv(events.append_column("stop", [events["time"].to_numpy() + 7]), folder / "intervals.csv")
    spells = (rng.random((MONTHS, len(X))) < 0.06).cumsum(0)
    states = np.take_along_axis(rng.choice(STATES, (MONTHS + 1, len(X))), spells, 0)
    months = {f"m{month + 1}": column for month, column in enumerate(states)}
    csv.write_csv(pa.table({"id": np.arange(len(X))} | months), folder / "wide.csv")


def _distances(X: Sequences, folder: Path) -> Cases:
    nested, bags = list(map(list, X)), [sets[0] for sets in X.bags()]
    families = Hierarchy.from_parents({item: f"family {k // 10}" for k, item in enumerate(X.items)})
    yield "cdist", partial(gpuseq.cdist, X)
    yield "cdist of nested lists", partial(gpuseq.cdist, nested)
    yield "cdist to Zarr", lambda: gpuseq.cdist(X, out=Path(tempfile.mkdtemp(dir=folder), "d.zarr"))
    yield "pdist", partial(gpuseq.pdist, X)
    yield "pdist with time_cost", partial(gpuseq.pdist, X, measure=Measure(time_cost=0.01))
    yield "pdist with window", partial(gpuseq.pdist, X, measure=Measure(window=30))
    yield "pdist with hierarchy", partial(gpuseq.pdist, X, measure=Measure(hierarchy=families))
    yield "mean_distances", partial(gpuseq.mean_distances, X, None, X.labels)
    yield "paired", partial(gpuseq.paired, X, X[::-1])
    yield "distance, for each sequence", lambda: [gpuseq.distance(a, nested[0]) for a in nested]
    yield "align, for one in ten", lambda: [gpuseq.align(a, nested[0]) for a in nested[::10]]
    yield "set_similarity", partial(gpuseq.set_similarity, bags)
    yield "pack", partial(gpuseq.pack, nested)
    yield "idf", partial(gpuseq.idf, X)


def _searches(X: Sequences, folder: Path) -> Cases:
    index, few, pattern = gpuseq.Index(X), list(X[:100]), X[int(X.lengths.argmax())][:3]
    shortlists = np.random.default_rng(0).integers(len(X), size=(len(X), 100))
    yield "kneighbors", partial(gpuseq.kneighbors, X, k=10)
    yield "kneighbors among 100 candidates", partial(gpuseq.kneighbors, X, X, k=10, candidates=shortlists)
    yield "radius_neighbors", partial(gpuseq.radius_neighbors, X, radius=8)
    yield "Index, 100 searches", lambda: [index.search([query], 10) for query in few]
    yield "Index, 100 adds and removals", lambda: [index.remove(index.add([new])) for new in few]
    yield "Index, save and load", lambda: (index.save(folder / "index"), gpuseq.Index.load(folder / "index"))
    yield "find", partial(gpuseq.find, pattern, X, tolerance=2)
    yield "find with within", partial(gpuseq.find, pattern, X, tolerance=2, within=30)


def _tables_and_edits(X: Sequences, folder: Path) -> Cases:
    write_tables(X, folder)
    parquet = folder / "x.parquet"
    yield "from_events", partial(gpuseq.from_events, gpuseq.to_events(X), **COLUMNS)
    yield "write and read Parquet", lambda: (gpuseq.write(X, parquet), gpuseq.read(parquet))
    yield "read intervals", partial(gpuseq.read, folder / "intervals.csv", stop="stop", **COLUMNS)
    yield "read a wide table", partial(gpuseq.read, folder / "wide.csv", sequence="id", steps=f"m1:m{MONTHS}")
    yield "concat and by_id", lambda: gpuseq.concat([X, X]).by_id(X.ids[::2])
    yield "sliced, without and collapsed", lambda: X.sliced(-10).without(X.items[:10]).collapsed()
    yield "with_origin and between", lambda: X.with_origin("last").between(-90, 0)


def _analyses(X: Sequences, folder: Path) -> Cases:
    from gpuseq import sklearn

    yield "cluster", partial(gpuseq.cluster, X)
    yield "compare_groups", partial(gpuseq.compare_groups, X)
    yield "consensus", partial(gpuseq.consensus, X)
    for name in "DistanceTransformer", "NeighborsTransformer", "BagOfItems", "PositionHistogram":
        yield name, partial(getattr(sklearn, name)().fit_transform, X)
    for estimator in sklearn.KMedoids(8, random_state=0), sklearn.KGroups(8, random_state=0):
        yield type(estimator).__name__, partial(estimator.fit, X)
        yield f"{type(estimator).__name__}.predict", partial(estimator.predict, X[::-1])


def _pictures(X: Sequences, folder: Path) -> Cases:
    from matplotlib import pyplot

    from gpuseq import plot

    def draw(picture: Callable, *arguments: object) -> None:
        picture(*arguments)
        pyplot.savefig(folder / "picture.png")
        pyplot.close()

    pyplot.switch_backend("agg")
    for picture in plot.heatmap, plot.projection, plot.shares, plot.sequences:
        yield f"plot.{picture.__name__}", partial(draw, picture, X)
    yield "plot.pathways", partial(draw, plot.pathways, X, X.labels)


def _gradients(X: Sequences, folder: Path) -> Cases:
    from gpuseq.torch import Collate, SoftEditDistance, fit_encoder

    collate = Collate(X)
    batch, few = collate(X), collate(X[:10])
    soft = SoftEditDistance(item_weights=collate.weights(gpuseq.idf(X)), learn_weights=True)
    yield "Collate", partial(collate, X)
    yield "SoftEditDistance, paired", partial(SoftEditDistance(), batch, collate(X[::-1]))
    yield "SoftEditDistance to 10, and gradients", lambda: soft.cdist(batch, few).sum().backward()
    yield "SequenceEncoder.encode", partial(fit_encoder(X[:150], steps=1).encode, X)


def calls(X: Sequences, folder: Path) -> Cases:
    for cases in _distances, _searches, _tables_and_edits, _analyses, _pictures, _gradients:
        yield from cases(X, folder)


def commands(X: Sequences, folder: Path) -> Cases:
    """In this order, because some read what others wrote."""
    gpuseq.write(X, folder / "x.parquet")
    gpuseq.write(X[:100], folder / "new.parquet")
    write_tables(X, folder)
    # The commands run in `folder`, and must still find this checkout.
    settings = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    columns = " ".join(f"--{name} {column}" for name, column in COLUMNS.items())
    lines = {
        "describe": "x.parquet",
        "convert to CSV": "x.parquet x.csv",
        "convert intervals": f"intervals.csv y.parquet {columns} --stop stop",
        "convert a wide table": f"wide.csv y.parquet --sequence id --steps m1:m{MONTHS}",
        "matrix": "x.parquet -o d.npy",
        "matrix to CSV": "x.csv -o d.csv",
        "neighbors": "x.parquet -o n.csv",
        "neighbors with time and prefixes": "x.csv -o n.csv --time-cost 0.01 --window 30 --prefixes 2",
        "index": "x.parquet -o x.index",
        "neighbors of 100 in an index": "new.parquet x.index -o n.csv",
        "find": f"x.parquet {X.items[0]} {X.items[1]} -o f.csv",
        "align": "x.parquet 0 1",
        "cluster with a report": "x.parquet -o c.csv --report r.html --save x.clusters",
        "assign": "x.clusters x.parquet -o c.csv",
        "compare": "x.parquet",
        "evaluate": "x.parquet",
        "train": "x.parquet -o model --steps 100",
        "embed": "model x.parquet -o v.npy",
        "generate": f"g.parquet -n {len(X)}",
    }
    for name, arguments in lines.items():
        words = [sys.executable, "-m", "gpuseq", name.split()[0], *arguments.split()]
        yield name, partial(subprocess.run, words, check=True, capture_output=True, **settings)
