"""`gpuseq train` and `gpuseq embed`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import EngineOptions, MeasureOptions
from gpuseq.cli.output import checked_suffix, output_option, refuse_overwriting

Device = Annotated[str, typer.Option(help="The PyTorch device, such as cpu or cuda.")]

_FIGURES = {
    "recall_at_100": "true 10 neighbours among the 100 nearest vectors",
    "recall_at_10": "true 10 neighbours among the 10 nearest vectors",
    "distance_error": "RMS error of the predicted distances",
    "distance_spread": "standard deviation of the exact distances",
    "accuracy_before": "3-NN accuracy before learning",
    "accuracy_after": "3-NN accuracy with the learned item weights",
    "accuracy_of_vectors": "3-NN accuracy of the vectors",
}


def train(
    file: File,
    output: Annotated[Path, output_option("The model file, such as model.safetensors.")],
    options: MeasureOptions,
    inputs: InputOptions,
    engine: EngineOptions,
    from_labels: Annotated[
        bool, typer.Option("--from-labels", help="Learn from the file's classes which items matter.")
    ] = False,
    dimensions: Annotated[int, typer.Option(help="The size of a vector.")] = 512,
    holdout: Annotated[float, typer.Option(help="The share of sequences kept for testing.")] = 0.1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    device: Device = "cpu",
) -> None:
    """Train a model that turns sequences into vectors, close where the sequences are.

    Here --steps with one number, as in --steps 200, sets the steps of training (by default 100 to 400).

    For a wide table, give --steps for its columns too.
    """
    from gpuseq.support.files import replacing
    from gpuseq.torch import fit_encoder

    given = inputs.steps or []
    numbers = [text for text in given if text.lstrip("-").isdigit()]
    steps = int(numbers[0]) if len(numbers) == 1 else None
    inputs.steps = [text for text in given if steps is None or text not in numbers] or None
    refuse_overwriting(output, file, inputs.item_names, *options.files)
    with replacing(output) as draft:
        X = inputs.read(file)
        if from_labels and X.labels is None:
            raise ValueError(f"{file} gave no labels: say where they are with --label")
        encoder = fit_encoder(
            X,
            measure=options.measure(X),
            labels=X.labels if from_labels else None,
            dimensions=dimensions,
            steps=steps,
            holdout=holdout,
            seed=seed,
            device=device,
            **engine.keywords(),
        )
        encoder.save(draft)
    if figures := encoder.figures:
        print(f"{figures['queries']:,} held-out sequences against {figures['database']:,} from training:")
        print(*(f"{figures[key]:9.3f}  {text}" for key, text in _FIGURES.items() if key in figures), sep="\n")
    print(f"Wrote a model of {dimensions:,} dimensions and {len(encoder.items):,} items to {output}")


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
    from gpuseq.sequences.spelling import respelled
    from gpuseq.support.files import replacing
    from gpuseq.torch import SequenceEncoder

    checked_suffix(output, (".npy",), model, file, inputs.item_names)
    encoder = SequenceEncoder.load(model, device)
    with replacing(output) as draft:
        X = respelled(inputs.read(file), like=encoder.items)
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
