"""`gpuseq matrix` and `gpuseq neighbors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuseq.cli.index import SUFFIX
from gpuseq.cli.inputs import InputOptions, input_argument
from gpuseq.cli.options import EngineOptions, MeasureOptions
from gpuseq.cli.output import checked_suffix, output_option
from gpuseq.support.files import replacing

if TYPE_CHECKING:
    from gpuseq import Measure, Sequences

First = Annotated[Path, input_argument("X")]
Second = Annotated[Path | None, typer.Argument(metavar="Y", help="Compare X with these, not with itself.")]


def matrix(
    first: First,
    second: Second = None,
    *,
    output: Annotated[Path, output_option(".npy, .csv, or .zarr for any size.")],
    dtype: Annotated[str, typer.Option(help="float32 or float64.")] = "float32",
    options: MeasureOptions,
    inputs: InputOptions,
    engine: EngineOptions,
) -> None:
    """Write the matrix of distances.

    A .zarr matrix goes straight to disk, and resumes if interrupted.
    """
    from gpuseq import cdist
    from gpuseq.io import results
    from gpuseq.support.memory import require_memory

    read = first, second, inputs.item_names, *options.files
    suffix = checked_suffix(output, (".npy", ".csv", ".zarr"), *read)
    X, Y = inputs.read_both(first, second)
    keywords = {"measure": options.measure(Y, X), "dtype": dtype, **engine.keywords()}
    written = str(output)
    if suffix == ".zarr":
        cdist(X, Y, out=output, **keywords)
    else:
        require_memory(
            (len(X), len(Y)), dtype, "the matrix", "write to a .zarr store, or use gpuseq neighbors"
        )
        with replacing(output) as draft:
            distances = cdist(X, Y, **keywords)
            if suffix == ".csv":
                results.write_matrix_csv(draft, distances, X.ids, Y.ids)
            else:
                results.write_array(draft, distances)
                written += f", and their ids to {results.write_ids(output, X.ids, None if Y is X else Y.ids)}"
    print(f"Wrote {len(X):,} x {len(Y):,} distances to {written}")


def neighbors(
    first: First,
    second: Second = None,
    *,
    output: Annotated[Path, output_option(".csv or .parquet.")],
    k: Annotated[
        int | None, typer.Option("-k", "--k", help="Neighbours for each sequence.", show_default="5")
    ] = None,
    radius: Annotated[float | None, typer.Option(help="All neighbours up to this distance instead.")] = None,
    options: MeasureOptions,
    inputs: InputOptions,
    engine: EngineOptions,
) -> None:
    """Write each sequence's exact nearest neighbours, without holding the matrix.

    The last file may be a saved .index, which brings its own measure.
    """
    import numpy as np

    from gpuseq import kneighbors, radius_neighbors
    from gpuseq.io.results import write_neighbors

    if k is not None and radius is not None:
        raise ValueError("give -k or --radius, not both")
    checked_suffix(output, (".csv", ".parquet"), first, second, inputs.item_names, *options.files)
    X, Y, measure = _queries_and_corpus(first, second, options, inputs)
    keywords = {"measure": measure, **engine.keywords()}
    targets = None if Y is X else Y
    with replacing(output) as draft:
        if radius is None:
            distances, indices = kneighbors(X, targets, 5 if k is None else k, **keywords)
            offsets = np.arange(len(X) + 1) * indices.shape[1]
        else:
            graph = radius_neighbors(X, targets, radius, **keywords)
            offsets, indices, distances = graph.indptr, graph.indices, graph.data
        write_neighbors(draft, offsets, indices.ravel(), distances.ravel(), X.ids, Y.ids)
    print(f"Wrote {indices.size:,} neighbours of {len(X):,} sequences to {output}")


def _queries_and_corpus(
    first: Path, second: Path | None, options: MeasureOptions, inputs: InputOptions
) -> "tuple[Sequences, Sequences, Measure]":
    from gpuseq import Index
    from gpuseq.sequences.spelling import respelled

    if second is not None and first.suffix.lower() == SUFFIX:
        raise ValueError(f"the queries come first, and the index second: gpuseq neighbors {second} {first}")
    if (corpus := second or first).suffix.lower() != SUFFIX:
        X, Y = inputs.read_both(first, second)
        return X, Y, options.measure(Y, X)
    if options != MeasureOptions():
        raise ValueError(
            f"{corpus} has its own measure: leave out the measure's options, or build another index"
        )
    index = Index.load(corpus)
    Y = index.sequences
    return Y if second is None else respelled(inputs.read(first), like=Y.items), Y, index.measure
