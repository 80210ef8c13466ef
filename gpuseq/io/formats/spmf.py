"""SPMF's format: a line a sequence, in which -1 ends a set and -2 the sequence.

What the format has no place for (ids, labels, the types of items) is written as JSON on one line
that starts with `@GPUSEQ=`, which SPMF passes over. So are times, from version 2: stamps such as `<5>` hold
only whole numbers, and belong to a dialect that few of SPMF's algorithms take.
"""

import json
import re
from collections.abc import Hashable
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.formats.nested_json import load_json
from gpuseq.io.formats.text import data_lines, named, typed
from gpuseq.io.stored_times import TIME_FIELDS, time_fields, with_time_fields, with_unknown_times
from gpuseq.io.tables.columns import factorize
from gpuseq.io.values import check_version, has_own_ids, listed, tagged, untagged
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import pack
from gpuseq.support.text import excerpt

VERSION = 2

_EXTRAS = re.compile(r"^@GPUSEQ=(.*)$", re.MULTILINE)
_ITEM_NAME = re.compile(r"^@ITEM=([^=\n]+)=(.*)$", re.MULTILINE)
_TIMESTAMP = re.compile(r"<[^<>]+>")
_ITEM = re.compile(r"(?!-[0-9]*$)([^()\[\]<>]+)(?:\([^()]+\)|\[[^\[\]]+\])?")
# What follows the last set of a line: a comment, or SPMF's figures such as `#SUP: 4` and `SUtility:27`.
_FIGURES = re.compile(
    r"""(?: (?:\s|(?<=-[12])) \#[a-z_]+[ ]?: | \s(?:sup|support|[a-z]*utility)[:=] | (?<=\s-[12])\s+\#\s )
        (?! .*(?<!\S)-1\b ) .*""",
    re.IGNORECASE | re.VERBOSE,
)
_PUNCTUATION = re.compile(r"[0-9]*,|[;:|]|[=-]+>")
_DECIMAL = re.compile(r"[0-9]*\.[0-9]+(?:E-?[0-9]+)?")
_END_OF_SET, _NO_ITEM = -1, -2


def is_spmf(line: str) -> bool:
    return not {"-1", "-2"}.isdisjoint(line.split())


def parse_spmf(text: str, label: object, use_names: bool, notes: dict[str, str]) -> Sequences:
    """`label` is "first" or "none" to say whether each line starts with its class, or None to look."""
    if label not in (None, "first", "none"):
        raise ValueError(f"label= (--label) must be first or none for an SPMF file, not {label!r}")
    numbers, lines = _token_lines(text)
    extras = _extras(text)
    labels = extras.get("labels")
    if label == "first" or (label is None and _starts_with_class(lines)):
        for number, tokens in zip(numbers, lines, strict=True):
            if tokens[:1] in ([], ["-1"]):
                raise ValueError(f"line {number}: it does not start with a class")
        labels = [typed(tokens.pop(0)) for tokens in lines]
    offsets = ragged.offsets_of(list(map(len, lines)))
    token_codes, tokens = factorize(chain.from_iterable(lines))

    foreign = _foreign_tokens(tokens, text)
    items: dict[Hashable, int] = {}
    meanings = np.empty(len(tokens), np.int32)
    for code, token in enumerate(tokens):
        if token == "-1" or _TIMESTAMP.fullmatch(token):
            meanings[code] = _END_OF_SET if token == "-1" else _NO_ITEM
        elif token not in foreign and (match := _ITEM.fullmatch(token)):
            meanings[code] = items.setdefault(typed(match[1]), len(items))
        else:
            number = numbers[ragged.owners(offsets)[np.argmax(token_codes == code)]]
            raise ValueError(f"line {number}: {excerpt(token)} is no item, timestamp or end of a set")
    codes = meanings[token_codes]
    ends = np.flatnonzero(codes == _END_OF_SET)
    sizes = np.diff(np.cumsum(codes >= 0)[ends], prepend=0)
    lengths = np.diff(np.searchsorted(ends, offsets))
    names: dict[Hashable, Any] = {}
    if use_names:
        names = {typed(item): name.strip() for item, name in _ITEM_NAME.findall(text) if item != "-1"}
        names |= dict(enumerate(extras.get("items", ()), 1))
    vocabulary = named(list(items), names)
    X = Sequences.from_codes(lengths, sizes, codes[codes >= 0], vocabulary, extras.get("ids"), labels)
    if not (stamps := np.flatnonzero(codes == _NO_ITEM)).size:
        return with_time_fields(X, extras)
    if np.array_equal(np.searchsorted(ends, stamps), np.arange(len(ends))):
        with suppress(ValueError, OverflowError):
            return _with_stamps(X, token_codes[stamps], tokens)
    notes["times"] = (
        "only their order is known: each set needs one stamp, a number no less than the one before"
    )
    return with_unknown_times(X)


def _with_stamps(X: Sequences, codes: NDArray, tokens: list[str]) -> Sequences:
    distinct, places = np.unique(codes, return_inverse=True)
    texts = [tokens[code][1:-1] for code in distinct.tolist()]
    numbers = np.array([int(text) if text.isdigit() else float(text) for text in texts])
    return pack(X, times=np.split(numbers[places], X.sequence_offsets[1:-1]))


def _foreign_tokens(tokens: list[str], text: str) -> set[str]:
    """The marks of other dialects, where the items are whole numbers: punctuation, and a line's score."""
    others = {token for token in tokens if not token.removeprefix("-").isdigit()}
    marks, decimals = (set(filter(pattern.fullmatch, others)) for pattern in (_PUNCTUATION, _DECIMAL))
    if not others or others != marks | decimals or not any(map(str.isdigit, tokens)):
        return set()
    # Codes such as 428.0 are items. Scores stand only at the ends of lines: of all, unless they are below 1.
    lines = [line.removesuffix(" -2").split() for _, line in data_lines(text)]
    only_last = all(decimals.isdisjoint(line[:-1]) for line in lines)
    like_scores = all(line[-1] in decimals for line in lines) or all(float(d) <= 1 for d in decimals)
    return marks | decimals if only_last and like_scores else marks


def _extras(text: str) -> dict[str, list]:
    if not (match := _EXTRAS.search(text)):
        return {}
    number = text.count("\n", 0, match.start()) + 1
    extras = load_json(match[1], number)
    check_version(extras.pop("version", None) if isinstance(extras, dict) else None, VERSION)
    if not all(isinstance(values, list) for values in extras.values()):
        raise ValueError(f"line {number}: expected lists of ids, labels and items")
    return {name: v if name in TIME_FIELDS else list(map(untagged, v)) for name, v in extras.items()}


def _token_lines(text: str) -> tuple[list[int], list[list[str]]]:
    """The number and tokens of each line, without its prefix and -2, and with every set ended by -1."""
    numbers, lines, closed = [], [], []
    for number, line in data_lines(text):
        tokens = (_FIGURES.sub("", line) if ":" in line or "#" in line or "=" in line else line).split()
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


def write_spmf(X: Sequences, file: TextIO) -> None:
    """SPMF takes only positive 32-bit integers, so any other items are numbered, and named in the header."""
    extras = {"ids": listed(X.ids)} if has_own_ids(X) else {}
    if X.labels is not None:
        extras["labels"] = listed(X.labels)
    numbers: Any = X.items
    if not all(type(item) is int and 0 < item < 2**31 for item in X.items):
        numbers, names = range(1, len(X.items) + 1), [" ".join(str(item).split()) for item in X.items]
        file.write("@CONVERTED_FROM_TEXT\n")
        file.writelines(f"@ITEM={number}={name}\n" for number, name in zip(numbers, names, strict=True))
        file.write("@ITEM=-1=|\n")
        if tuple(names) != X.items:
            extras["items"] = list(X.items)
    if stored := {name: list(map(tagged, values)) for name, values in extras.items()} | time_fields(X):
        file.write(f"@GPUSEQ={json.dumps({'version': VERSION} | stored)}\n")
    # SPMF's algorithms expect the items of a set in rising order.
    _, members = ragged.sorted_unique_rows(X.set_offsets, np.array(numbers, np.int32)[X.codes])
    tokens = np.insert(members, X.set_offsets[1:], -1)
    for start, stop in pairwise((X.set_offsets[X.sequence_offsets] + X.sequence_offsets).tolist()):
        file.write(" ".join(map(str, [*tokens[start:stop].tolist(), -2])) + "\n")
