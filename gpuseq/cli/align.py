"""`gpuseq align`."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import MeasureOptions

if TYPE_CHECKING:
    from gpuseq import Sequences


def align(
    file: File,
    a: Annotated[str, typer.Argument(metavar="ID", help="The sequence to start from.")],
    b: Annotated[str, typer.Argument(metavar="ID", help="The sequence to turn it into.")],
    options: MeasureOptions,
    inputs: InputOptions,
) -> None:
    """Show the steps that turn one sequence into another, and what each costs."""
    import gpuseq

    X = inputs.read(file)
    alignment = gpuseq.align(_find(X, a, file), _find(X, b, file), options.measure(X))
    print(alignment.table(shutil.get_terminal_size((100, 24)).columns))


def _find(X: "Sequences", wanted: str, file: Path) -> list[frozenset]:
    ids = list(map(str, X.ids))
    if wanted not in ids:
        some = ", ".join(map(repr, ids[:5])) + ", ..." * (len(ids) > 5)
        raise ValueError(f"{file} has no sequence {wanted!r}; its ids are {some or 'none'}")
    if ids.count(wanted) > 1:
        raise ValueError(f"{file} has {ids.count(wanted):,} sequences with the id {wanted!r}")
    return X[ids.index(wanted)]
