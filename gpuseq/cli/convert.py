"""`gpuseq convert`."""

from pathlib import Path
from typing import Annotated

from gpuseq.cli.inputs import InputOptions, input_argument
from gpuseq.cli.output import SequencesFile, SequencesFormat, refuse_overwriting


def convert(
    source: Annotated[Path, input_argument("IN")],
    target: SequencesFile,
    inputs: InputOptions,
    to: SequencesFormat = None,
) -> None:
    """Write sequences in another format. Parquet keeps all of them and reads fastest."""
    from gpuseq.io.writing import output_format, write

    format = output_format(target, to)
    refuse_overwriting(target, source, inputs.item_names)
    X = inputs.read(source)
    write(X, target, format)
    print(f"Wrote {len(X):,} sequences of {len(X.set_sizes):,} sets to {target}")
