"""`gpuseq align`."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuseq.cli.inputs import InputOptions, input_argument
from gpuseq.cli.options import MeasureOptions

if TYPE_CHECKING:
    from gpuseq import Sequences


def align(
    first: Annotated[Path, input_argument("X")],
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[Y] ID ID",
            help="The sequence to start from, in X, and the one to turn it into, in Y if that is given.",
        ),
    ],
    options: MeasureOptions,
    inputs: InputOptions,
) -> None:
    """Show the steps that turn one sequence into another, and what each costs.

    With the same files and options, it explains any row that gpuseq neighbors wrote.
    """
    import gpuseq

    if len(words) not in (2, 3):
        raise typer.BadParameter("give one file or two, and then two ids")
    second, (a, b) = Path(words[0]) if len(words) == 3 else None, words[-2:]
    X, Y = inputs.read_both(first, second)
    alignment = gpuseq.align(_sequence(X, a, first), _sequence(Y, b, second or first), options.measure(Y, X))
    print(alignment.table(shutil.get_terminal_size((100, 24)).columns))


def _sequence(X: "Sequences", wanted: str, file: Path) -> list[frozenset]:
    """An id may also be typed as a CSV file of results shows it: guarded, or 7 for the number 7.0."""
    from gpuseq.io.csv_output import as_text

    ids = list(map(str, X.ids))
    rows = [row for row, id in enumerate(ids) if id == wanted]
    rows = rows or [row for row, id in enumerate(X.ids) if as_text(id) == wanted]
    if not rows and X.ids.dtype.kind == "f":
        with suppress(ValueError):
            rows = (X.ids == float(wanted)).nonzero()[0].tolist()
    if not rows:
        some = ", ".join(map(repr, ids[:5])) + ", ..." * (len(ids) > 5)
        raise ValueError(f"{file} has no sequence {wanted!r}; its ids are {some or 'none'}")
    if len(rows) > 1:
        raise ValueError(f"{file} has {len(rows):,} sequences with the id {wanted!r}")
    return X[rows[0]]
