"""`gpuseq convert`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuseq.cli.inputs import InputOptions
from gpuseq.cli.output import refuse_overwriting


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A file, a folder or a quoted glob pattern.")],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", help=".parquet, .spmf, .json, .jsonl, .csv or .tsv.")
    ],
    inputs: InputOptions,
    to: Annotated[str | None, typer.Option(help="The format of OUT, if its extension does not tell.")] = None,
) -> None:
    """Write sequences in another format. Parquet keeps all of them and reads fastest."""
    from gpuseq.io.writing import output_format, write

    format = output_format(target, to)
    refuse_overwriting(target, source)
    X = inputs.read(source)
    write(X, target, format)
    print(f"Wrote {len(X):,} sequences of {len(X.set_sizes):,} sets to {target}")
    if format in ("csv", "tsv") and not (X.lengths.all() and X.set_sizes.all()):
        print("Its empty sets and sequences are rows with no item; other formats read back with them.")
