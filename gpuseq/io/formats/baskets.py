"""The basket format of arulesSequences and SPADE: a line a set, `sequence event size item...`."""

import numpy as np

from gpuseq.io.formats.text import data_lines, excerpt, typed
from gpuseq.io.tables.columns import Column
from gpuseq.io.tables.events import Events


def is_basket(line: str) -> bool:
    tokens = line.split()
    return len(tokens) > 2 and tokens[2] == str(len(tokens) - 3)


def parse_baskets(text: str) -> Events:
    numbers, ids, times, sizes, members = [], [], [], [], []
    for number, line in data_lines(text):
        if not is_basket(line):
            raise ValueError(
                f"line {number}: expected a sequence, an event, a size and that many items, but got "
                f"{excerpt(line)}. If these are not arules baskets, pass format= (--format)"
            )
        sequence, event, _, *items = line.split()
        numbers.append(number)
        ids.append(sequence)
        times.append(event)
        sizes.append(len(items))
        members += items
    baskets = _typed(members)._replace(sizes=np.array(sizes, int))
    return Events(_typed(ids), Column.of(times), [baskets], None, lambda row: f"line {numbers[row]}")


def _typed(tokens: list[str]) -> Column:
    column = Column.of(tokens)
    return column.replaced(map(typed, column.values))
