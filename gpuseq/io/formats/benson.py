"""Benson's format: a line a sequence, `size1,...,sizeN;item1,...,itemM`."""

import re
from collections.abc import Hashable

from gpuseq.io.formats.text import data_lines, typed
from gpuseq.io.tables.columns import factorize
from gpuseq.sequences import Sequences
from gpuseq.support.text import excerpt

_LINE = re.compile(r"((?:[0-9]{1,18},)*+[0-9]{1,18})?;((?:[^,;\s]++,)*+[^,;\s]++)?")


def is_benson(line: str) -> bool:
    return re.fullmatch(r"[0-9, ]*;[^;]*", line) is not None


def parse_benson(text: str) -> Sequences:
    lengths, sizes, tokens = [], [], list[str]()
    for number, line in data_lines(text):
        if not (match := _LINE.fullmatch(_unspaced(line) if " " in line else line)):
            raise ValueError(f"line {number}: expected size,...,size;item,...,item but got {excerpt(line)}")
        counts, members = (part.split(",") if part else [] for part in match.groups())
        line_sizes = list(map(int, counts))
        if sum(line_sizes) != len(members):
            raise ValueError(
                f"line {number}: its sizes promise {sum(line_sizes):,} items, but it has {len(members):,}"
            )
        lengths.append(len(line_sizes))
        sizes += line_sizes
        tokens += members
    codes, distinct = factorize(tokens)
    return Sequences.from_codes(lengths, sizes, codes, map(typed, distinct))


def _unspaced(line: str) -> str:
    return "".join(map(str.strip, re.split("([,;])", line)))


def parse_item_names(text: str) -> dict[Hashable, str]:
    """Lines of `id name`."""
    names: dict[Hashable, str] = {}
    for number, line in data_lines(text):
        item, *name = line.split(maxsplit=1)
        if not name:
            raise ValueError(f"line {number}: expected an item and its name, but got {excerpt(line)}")
        if names.setdefault(typed(item), name[0]) != name[0]:
            raise ValueError(f"line {number}: item {item} already has another name")
    return names
