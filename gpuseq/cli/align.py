"""`gpuseq align`."""

import shutil
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuseq.cli.inputs import InputOptions, input_argument
from gpuseq.cli.options import MeasureOptions
from gpuseq.cli.output import checked_suffix, output_option

if TYPE_CHECKING:
    from gpuseq import Alignment, Sequences

_TABLES = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = (*_TABLES, ".html", ".png", ".svg", ".pdf")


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
    output: Annotated[
        Path | None, output_option("Also write a table (.csv, .tsv, .html) or a picture (.png, .svg, .pdf).")
    ] = None,
) -> None:
    """Show the steps that turn one sequence into another, and what each costs.

    With the same files and options, it explains any row that gpuseq neighbors wrote.
    """
    import gpuseq

    if len(words) not in (2, 3):
        raise typer.BadParameter("give one file or two, and then two ids")
    second, (a, b) = Path(words[0]) if len(words) == 3 else None, words[-2:]
    if output:
        checked_suffix(output, _SUFFIXES, first, second, inputs.item_names, *options.files)
    X, Y = inputs.read_both(first, second)
    alignment = gpuseq.align(_sequence(X, a, first), _sequence(Y, b, second or first), options.measure(Y, X))
    # The file comes first, since a pager that is closed early ends the command.
    if output:
        _write(alignment, output, f"a is {a}, and b is {b}")
        print(f"Wrote {output}", file=sys.stderr)
    print(alignment.table(shutil.get_terminal_size((100, 24)).columns))


def _write(alignment: "Alignment", path: Path, title: str) -> None:
    from gpuseq.alignment.table import HEADER, as_page
    from gpuseq.io.csv_output import write_csv
    from gpuseq.support.files import replacing

    if separator := _TABLES.get(path.suffix.lower()):
        write_csv(path, HEADER, map(dict.values, alignment.records()), separator)
        return
    with replacing(path) as draft:
        if path.suffix.lower() == ".html":
            draft.write_text(as_page(title, alignment.html()), "utf-8", errors="replace")
        else:
            from gpuseq import plot
            from gpuseq.plot.canvas import save

            save(partial(plot.alignment, alignment), draft, title)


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
