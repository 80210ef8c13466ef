"""`gpuseq train` and `gpuseq embed`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import EngineOptions, MeasureOptions
from gpuseq.cli.output import checked_suffix, output_option, refuse_overwriting

if TYPE_CHECKING:
    from gpuseq import Sequences
    from gpuseq.torch import SequenceEncoder

Device = Annotated[str, typer.Option(help="The PyTorch device, such as cpu or cuda.")]

_TIMED_QUERIES = 200


def train(
    file: File,
    output: Annotated[Path, output_option("The model file, such as model.safetensors.")],
    options: MeasureOptions,
    inputs: InputOptions,
    engine: EngineOptions,
    from_labels: Annotated[
        bool, typer.Option("--from-labels", help="Learn from the file's classes which items matter.")
    ] = False,
    from_model: Annotated[
        Path | None,
        typer.Option(
            help="Go on from this model, with its measure unless you give another.", metavar="MODEL"
        ),
    ] = None,
    dimensions: Annotated[
        int | None, typer.Option(help="The size of a vector; by default 256 to 2,048, from the data.")
    ] = None,
    holdout: Annotated[float, typer.Option(help="The share of sequences kept for testing.")] = 0.1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    device: Device = "cpu",
) -> None:
    """Train a model that turns sequences into vectors, close where the sequences are.

    Here --steps with one number, as in --steps 200, sets the steps of training (by default 150 to 600).

    For a wide table, give --steps for its columns too.
    """
    from gpuseq.support.files import replacing
    from gpuseq.torch import SequenceEncoder, fit_encoder

    given = inputs.steps or []
    numbers = [text for text in given if text.lstrip("-").isdigit()]
    steps = int(numbers[0]) if len(numbers) == 1 else None
    inputs.steps = [text for text in given if steps is None or text not in numbers] or None
    refuse_overwriting(output, file, inputs.item_names, from_model, *options.files)
    with replacing(output) as draft:
        start = None if from_model is None else SequenceEncoder.load(from_model)
        X = inputs.read(file) if start is None else _spelled_as_in(start, inputs.read(file))
        if from_labels and X.labels is None:
            raise ValueError(f"{file} gave no labels: say where they are with --label")
        encoder = fit_encoder(
            X,
            measure=None if options == MeasureOptions() else options.measure(X),
            encoder=start,
            labels=X.labels if from_labels else None,
            dimensions=dimensions,
            steps=steps,
            holdout=holdout,
            seed=seed,
            device=device,
            **engine.keywords(),
        )
        encoder.save(draft)
    if encoder.figures:
        print(encoder.describe())
        print(_faster_search(encoder, X, engine.keywords() | {"progress": False}))
    print(f"Wrote a model of {encoder.dimensions:,} dimensions and {len(encoder.items):,} items to {output}")


def _faster_search(encoder: "SequenceEncoder", X: "Sequences", engine: dict[str, Any]) -> str:
    import numpy as np

    rows = np.random.default_rng(0).permutation(len(X))
    queries = X[rows[: min(int(encoder.figures["queries"]), _TIMED_QUERIES)]]
    corpus = X[rows[-int(encoder.figures["database"]) :]]
    seconds = encoder.search_times(queries, corpus, **engine)
    exact, shortlist = 1e3 * seconds["exact"], 1e3 * seconds["shortlist"]
    faster = "Exact search" if exact <= shortlist else "A shortlist from the vectors"
    return (
        f"{faster} is the faster way to neighbours among {len(corpus):,} sequences: a query takes "
        f"{exact:.3g} ms exactly, and {shortlist:.3g} ms through a shortlist."
    )


def _spelled_as_in(encoder: "SequenceEncoder", X: "Sequences") -> "Sequences":
    """A CSV file holds as text the items that the model may know as numbers."""
    from gpuseq.sequences.spelling import respelled

    hierarchy = encoder.measure.hierarchy
    return respelled(X, like=[*encoder.items, *(hierarchy.parents if hierarchy else ())])


def embed(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from gpuseq train.")],
    file: File,
    output: Annotated[Path, output_option("The .npy file for the vectors.")],
    inputs: InputOptions,
    device: Device = "cpu",
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress bar.")] = False,
) -> None:
    """Write a unit vector for each sequence, and their ids beside them."""
    from gpuseq.io.results import write_array, write_ids
    from gpuseq.support.files import replacing
    from gpuseq.torch import SequenceEncoder

    checked_suffix(output, (".npy",), model, file, inputs.item_names)
    encoder = SequenceEncoder.load(model, device)
    with replacing(output) as draft:
        X = _spelled_as_in(encoder, inputs.read(file))
        write_array(draft, encoder.encode(X, progress=not quiet))
        ids = write_ids(output, X.ids)
    print(
        f"Wrote {len(X):,} vectors of {encoder.dimensions:,} dimensions to {output}, and their ids to {ids}"
    )
    if new := len(set(X.items).difference(encoder.items)):
        print(
            f"The model has no embedding of its own for {new:,} of the {len(X.items):,} items.",
            file=sys.stderr,
        )
