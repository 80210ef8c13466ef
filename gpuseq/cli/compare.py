"""`gpuseq compare`."""

from typing import Annotated

import typer

from gpuseq.cli.cluster import WeightsOption, case_weights
from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import EngineOptions, MeasureOptions


def compare(
    file: File,
    options: MeasureOptions,
    inputs: InputOptions,
    engine: EngineOptions,
    weights: WeightsOption = None,
    permutations: Annotated[int, typer.Option(help="For the p-value.", min=1)] = 999,
    seed: Annotated[int, typer.Option(help="The same seed gives the same p-value.")] = 0,
) -> None:
    """Test whether the sequences differ between the groups that --label names.

    It uses --normalize length, unless you give --normalize none.
    """
    from gpuseq import compare_groups

    options.normalize = options.normalize or (None if options.kind == "bag" else "length")
    X = inputs.read(file)
    settings = {
        "permutations": permutations,
        "seed": seed,
        "measure": options.measure(X),
        **engine.keywords(),
    }
    print(compare_groups(X, weights=case_weights(weights, X, file, inputs), **settings))
