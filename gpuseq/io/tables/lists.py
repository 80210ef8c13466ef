"""Cells of text that hold several items, such as `['a', 'b']` or `E11, I10`."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from gpuseq.io.tables.columns import Column
from gpuseq.support.text import excerpt

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
# Lists, sets and tuples as Python, NumPy, JSON and R print them.
_QUOTED_LIST = re.compile(
    rf"(?:[\[{{]|c?\(|frozenset\(\{{?|set\()\s*+(?:(?:{_QUOTED.pattern})[\s,]*+)*+(?:[\]}})]|\}}\))"
)
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|\([^()]*\)")
# What stands beside bins such as [0, 10] and is no list of one item: [20+], [<5], (Missing).
_BESIDE_BINS = re.compile(r"\([^,]*\)|.*[+<>].*")
_CODE = re.compile(r"[^,0-9]*[0-9][^,]*")
_DECIMAL = re.compile(r"[^,]*+(?<=[0-9]),[0-9][^,]*")


def split(column: Column, separator: str | None) -> Column:
    """The column as lists, given a separator or if every cell is a list of quoted items.

    An empty separator leaves every cell whole.
    """
    if column.sizes is not None or separator == "":
        return column
    if separator is None:
        # `compact` passes over every row, so the first values are checked before it.
        if not any(map(_is_quoted_list, column.values[:2])):
            return column
        column = column.compact()
        if not all(map(_is_quoted_list, column.values)):
            return column
    members = [_members(value, separator) if isinstance(value, str) else [value] for value in column.values]
    # The list after the last one is for blank cells, whose code is -1.
    return Column.of_lists([*members, [None]]).take(column.codes % (len(members) + 1))


def _is_quoted_list(value: object) -> bool:
    return isinstance(value, str) and bool(_QUOTED_LIST.fullmatch(value))


def _members(cell: str, separator: str | None) -> list[str]:
    if _QUOTED_LIST.fullmatch(cell):
        return list(map(_unquoted, _QUOTED.findall(cell)))
    inside = cell[1:-1] if _BRACKETED.fullmatch(cell) else cell
    parts = filter(None, map(str.strip, inside.split(separator)))
    return [_unquoted(part) if inside != cell and _QUOTED.fullmatch(part) else part for part in parts]


def _unquoted(text: str) -> str:
    if "\\" in text:
        for decode in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
                return decode(text)
    return text[1:-1]


def refuse_unsplit(items: Sequence) -> None:
    """Refuse items that are evidently lists of items. Names that merely hold a comma pass."""
    texts = [item for item in items if isinstance(item, str)]
    all_texts = "".join(texts)
    for separator in ",;|\n\t ":
        if separator in all_texts and (example := _evident_list(texts, separator)):
            raise ValueError(
                f"cells such as {excerpt(example)} look like lists of items: pass item_separator="
                f"{separator!r} (--item-separator) to split them, or item_separator='' to keep each whole"
            )


def _evident_list(texts: list[str], separator: str) -> str | None:
    candidates = [text for text in texts if separator in text]
    # Names are full of spaces. Only words that all hold digits, as codes do, can be told to be a list.
    if separator == " " and not all(_CODE.fullmatch(word) for text in candidates for word in text.split()):
        return None
    lists = {text: _members(text, separator) for text in candidates}
    lists = {text: parts for text, parts in lists.items() if len(set(parts)) > 1}
    are_rare = 10 * len(lists) < len(texts)
    if (are_rare and len(lists) == 1) or all(map(_DECIMAL.fullmatch, lists)):
        return None
    if quoted := [text for text in lists if text[0] == "[" and _QUOTED_LIST.fullmatch(text)]:
        return quoted[0]
    # The same parts in another order are a list, unless they are coordinates or a chance among many names.
    orders = Counter(map(frozenset, set(map(tuple, lists.values()))))
    reordered = [text for text, parts in lists.items() if orders[frozenset(parts)] > 1 and text[0] != "("]
    if 10 * len(reordered) >= len(lists):
        return reordered[0]
    # Bins and pairs, such as [0, 10], always have two parts. Lists in brackets vary in length.
    if all(map(_BRACKETED.fullmatch, lists)):
        bracketed = (
            text for text in texts if _BRACKETED.fullmatch(text) and not _BESIDE_BINS.fullmatch(text)
        )
        lengths = {len(_members(text, separator)) for text in bracketed}
        return max(lists, key=len) if len(lengths) > 1 and not are_rare else None
    # The items of lists move: they also fill a cell alone, or come first in one cell and later in another.
    # The parts of names keep their places, as BLUE does in `MUG, BLUE` and `PLATE, BLUE`.
    firsts, later = {parts[0] for parts in lists.values()}, {p for parts in lists.values() for p in parts[1:]}
    moving = (firsts & later).union(texts)
    moves = [part in moving for parts in lists.values() for part in parts]
    return next(iter(lists)) if 2 * sum(moves) > len(moves) else None
