"""`gpuseq index`."""

from pathlib import Path
from typing import Annotated

from gpuseq.cli.inputs import InputOptions, input_argument
from gpuseq.cli.options import MeasureOptions
from gpuseq.cli.output import checked_suffix, output_option

SUFFIX = ".index"


def index(
    path: Annotated[Path, input_argument("X")],
    *,
    output: Annotated[Path, output_option("A name that ends in .index.")],
    options: MeasureOptions,
    inputs: InputOptions,
) -> None:
    """Save sequences with a measure, as an index that neighbors can search."""
    from gpuseq import Index

    checked_suffix(output, (SUFFIX,), path, inputs.item_names, *options.files)
    X = inputs.read(path)
    Index(X, options.measure(X)).save(output)
    print(f"Wrote an index of {len(X):,} sequences to {output}")
