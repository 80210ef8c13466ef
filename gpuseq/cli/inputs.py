"""The arguments that name a file of sequences, and the options that say how to read it."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpuseq.cli.options import Encoding, option

if TYPE_CHECKING:
    from gpuseq import Sequences
    from gpuseq.io.paths import Paths


def input_argument(metavar: str) -> Any:
    return typer.Argument(metavar=metavar, help="A file, a folder or a quoted glob pattern.")


File = Annotated[Path, input_argument("FILE")]


def _input(help: str, metavar: str) -> Any:
    return option("Input", help, metavar=metavar, show_default=False)


@dataclasses.dataclass
class InputOptions:
    format: Annotated[
        str | None, _input("benson, spmf, baskets, json, jsonl, csv, tsv, xlsx or parquet.", "NAME")
    ] = None
    sequence: Annotated[
        str | None, _input("A table's column of ids. A column may be given by position, from 0.", "COLUMN")
    ] = None
    time: Annotated[str | None, _input("A table's column of times, or row for their order.", "COLUMN")] = None
    stop: Annotated[
        str | None, _input("The column where intervals end; sets are then the active items.", "COLUMN")
    ] = None
    item: Annotated[list[str] | None, _input("A table's column of items; may be repeated.", "COLUMN")] = None
    steps: Annotated[
        list[str] | None, _input("A wide table's columns, one for each set; may be repeated.", "FIRST:LAST")
    ] = None
    label: Annotated[
        str | None, _input("A table's column of classes; for SPMF, first or none.", "COLUMN")
    ] = None
    item_separator: Annotated[str | None, _input("What separates the items within a cell.", "TEXT")] = None
    period: Annotated[
        str | None, _input("Make one set of each day, week, month, quarter, year, 7d or 7 units.", "NAME")
    ] = None
    origin: Annotated[
        str | None, _input("What times count from: a column, or first, last or calendar.", "COLUMN")
    ] = None
    between: Annotated[
        tuple[str, str] | None,
        _input("Keep the sets from START until before STOP: times since the origin, or dates.", "START STOP"),
    ] = None
    date_format: Annotated[
        str | None, _input("Such as %d/%m/%Y; or unix, unix-ms, excel or number.", "PATTERN")
    ] = None
    missing: Annotated[
        str, _input("skip leaves out incomplete rows; keep takes ids such as NA.", "error|skip|keep")
    ] = "error"
    header: Annotated[
        bool | None,
        option("Input", "Whether columns given by position have a header.", "--header/--no-header"),
    ] = None
    encoding: Encoding = "utf-8"
    sheet: Annotated[str | None, _input("The sheet of a workbook.", "NAME")] = None
    item_names: Annotated[Path | None, _input("A file with a line 'id name' for each item.", "FILE")] = None
    raw_items: Annotated[bool, option("Input", "Keep items' numbers, not their names.", "--raw-items")] = (
        False
    )

    def read(self, path: "Paths") -> "Sequences":
        return self.read_with_notes(path)[0]

    def read_both(self, first: Path, second: Path | None) -> "tuple[Sequences, Sequences]":
        """Two files, the second in the first's items. Without a second, the first twice."""
        from gpuseq.sequences.spelling import respelled

        X = self.read(first)
        return X, X if second is None else respelled(self.read(second), like=X.items)

    def read_with_notes(self, path: "Paths") -> "tuple[Sequences, dict[str, str]]":
        from gpuseq.io.options import Options
        from gpuseq.io.reading import read_with_notes

        fields = dataclasses.asdict(self)
        fields["item_names"] = not fields.pop("raw_items") and (self.item_names or True)
        bounds = fields.pop("between")
        X, notes = read_with_notes(path, Options(**fields))
        if bounds:
            count, X = len(X.set_sizes), X.between(*map(_number_or_date, bounds))
            if count and not len(X.set_sizes):
                raise ValueError(
                    f"--between {' '.join(bounds)} leaves no set. Its numbers count from each sequence's "
                    "origin, in days if the times are dates: `gpuseq describe` shows their span"
                )
            notes["between"] = f"{' and '.join(bounds)}, which keeps {len(X.set_sizes):,} of {count:,} sets"
        return X, notes


def _number_or_date(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
