"""`gpuseq evaluate`."""

import dataclasses
from typing import Annotated

import typer

from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import EngineOptions, ItemOptions, TimeCost, Window


@dataclasses.dataclass
class EvaluationOptions:
    cost: Annotated[str, typer.Option(help="jaccard, dice, cosine, overlap or lift.")] = "jaccard"
    universe: Annotated[int | None, typer.Option(help="The number of possible items, for lift.")] = None
    k: Annotated[int, typer.Option("-k", "--k", help="The number of neighbours that vote.")] = 3
    repeats: Annotated[int, typer.Option(help="The number of 70/30 splits.")] = 20
    max_sequences: Annotated[int, typer.Option(help="From more than this, evaluate a sample.")] = 5000
    seed: Annotated[int, typer.Option(help="The same seed gives the same figures.")] = 0
    time_cost: TimeCost = 0
    window: Window = None


def evaluate(
    file: File, settings: EvaluationOptions, items: ItemOptions, inputs: InputOptions, engine: EngineOptions
) -> None:
    """Compare the distances on labelled sequences, and tell whether order matters."""
    from gpuseq import evaluation

    X = inputs.read(file)
    print(evaluation.evaluate(X, **vars(settings), **items.item_keywords(X), **engine.keywords()))
