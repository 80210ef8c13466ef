"""The file of a saved index: an `archive` whose `index.json` also holds the next id to give out."""

import os
from typing import NamedTuple

from gpuseq.io.archive import Contents, Layout, reading_archive, write_archive
from gpuseq.measure import Measure
from gpuseq.sequences import Sequences

VERSION = 1
_LAYOUT = Layout("index", VERSION, "index", "Index.load")


class StoredIndex(NamedTuple):
    sequences: Sequences
    measure: Measure
    next_id: int


def write_index(path: str | os.PathLike[str], index: StoredIndex) -> None:
    write_archive(
        path, _LAYOUT, Contents(index.sequences, index.measure, {"next_id": index.next_id}), ids=True
    )


def read_index(path: str | os.PathLike[str], measure: Measure | None) -> StoredIndex:
    """`measure` takes the place of the stored one."""
    with reading_archive(path, _LAYOUT, measure) as stored:
        return StoredIndex(stored.sequences, stored.measure, int(stored.fields["next_id"]))
