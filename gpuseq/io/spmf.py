"""SPMF's format: a line a sequence, in which -1 ends a set and -2 the sequence."""

import re
from collections.abc import Hashable

import numpy as np

from gpuseq import ragged
from gpuseq.io.text import data_lines, excerpt, factorize, named, typed
from gpuseq.sequences import Sequences

_ITEM_NAME = re.compile(r"^@ITEM=([^=\n]+)=(.*)$", re.MULTILINE)
_TIMESTAMP = re.compile(r"<[^<>]+>")
_ITEM = re.compile(r"(?!-[0-9]*$)([^()\[\]<>]+)(?:\([^()]+\)|\[[^\[\]]+\])?")
_END_OF_SET, _NO_ITEM = -1, -2


def is_spmf(line: str) -> bool:
    return not {"-1", "-2"}.isdisjoint(line.split())


def parse_spmf(text: str, label: str | None, use_names: bool) -> Sequences:
    numbers, lines = _token_lines(text)
    labels = None
    if label == "first" or (label is None and _starts_with_class(lines)):
        labels = [typed(tokens.pop(0)) for tokens in lines]
    offsets = ragged.offsets_of(list(map(len, lines)))
    token_codes, tokens = factorize([token for line in lines for token in line])

    items: dict[Hashable, int] = {}
    meanings = np.empty(len(tokens), np.int32)
    for code, token in enumerate(tokens):
        if token == "-1" or _TIMESTAMP.fullmatch(token):
            meanings[code] = _END_OF_SET if token == "-1" else _NO_ITEM
        elif match := _ITEM.fullmatch(token):
            meanings[code] = items.setdefault(typed(match[1]), len(items))
        else:
            number = numbers[ragged.owners(offsets)[np.argmax(token_codes == code)]]
            raise ValueError(f"line {number}: {excerpt(token)} is no item, timestamp or end of a set")
    codes = meanings[token_codes]
    ends = np.flatnonzero(codes == _END_OF_SET)
    sizes = np.diff(np.cumsum(codes >= 0)[ends], prepend=0)
    lengths = np.diff(np.searchsorted(ends, offsets))
    names = {typed(item): name for item, name in _ITEM_NAME.findall(text)} if use_names else {}
    return Sequences.from_codes(lengths, sizes, codes[codes >= 0], named(list(items), names), labels=labels)


def _token_lines(text: str) -> tuple[list[int], list[list[str]]]:
    """The number and tokens of each line, without its prefix and -2, and with every set ended by -1."""
    numbers, lines, closed = [], [], []
    for number, line in data_lines(text):
        tokens = line.split()
        if tokens[-1].startswith("SUtility:"):
            tokens.pop()
        if "-3" in line and "-3" in tokens:
            del tokens[: tokens.index("-3") + 1]
        closed.append(tokens[-1:] == ["-2"])
        if closed[-1]:
            tokens.pop()
        if tokens and tokens[-1] != "-1":
            tokens.append("-1")
        numbers.append(number)
        lines.append(tokens)
    if any(closed) and not all(closed):
        raise ValueError(f"line {numbers[closed.index(False)]}: it does not end with -2, as other lines do")
    return numbers, lines


def _starts_with_class(lines: list[list[str]]) -> bool:
    """Whether each line starts with a number while all other items are words, or the reverse."""
    if len(lines) < 2 or not all(len(tokens) > 2 and "-1" not in tokens[:2] for tokens in lines):
        return False
    first = {tokens[0] for tokens in lines}
    rest = {token for tokens in lines for token in tokens[1:]} - {"-1"}
    numeric_first, numeric_rest = ({token[0].isdigit() for token in tokens} for tokens in (first, rest))
    return numeric_first.isdisjoint(numeric_rest) and not any(map(_TIMESTAMP.fullmatch, first))
