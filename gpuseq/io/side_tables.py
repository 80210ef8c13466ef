"""A small table that goes with the sequences, such as their weights or their items' parents."""

from pathlib import Path

from gpuseq.io.options import Options
from gpuseq.io.reading import read_file
from gpuseq.io.tables.columns import BLANK
from gpuseq.sequences import Sequences


def read_columns(path: Path, options: Options, content: str) -> tuple[list[list], int]:
    """The cells of the columns that `options` names, with None for blanks, and how many columns there are.

    `content` says, for an error, what the table should hold.
    """
    table = read_file(path, {}, options, {})
    if isinstance(table, Sequences):
        raise ValueError(f"{path} holds sequences, not a table of {content}")
    columns = [
        [None if code == BLANK else values[code] for code in codes.tolist()]
        for codes, values, _ in (table.ids, *table.items)
    ]
    return columns, len(table.layout.names) if table.layout else len(columns)
