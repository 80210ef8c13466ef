"""What the text formats share: decoding, lines of data, and tokens as items."""

import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def read_text(path: Path, encoding: str) -> str:
    """The text of a file, or of a `.gz` file, with every line ended by a line feed."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    remedy = "name its encoding, as in encoding='cp1252' or encoding='utf-16' (--encoding)"
    try:
        with opener(path, "rt", encoding=encoding) as file:
            text = file.read()
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding} text ({error}): {remedy}") from None
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known text encoding") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"it is not a whole gzip file: {error}") from None
    if "\0" in text:
        raise ValueError(f"it is not {encoding} text (it holds zero bytes): {remedy}")
    return text.removeprefix("\ufeff")


def data_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, stripped, with its number."""
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip()) and line[0] not in "#%@":
            yield number, line


def excerpt(value: object) -> str:
    """A value, quoted and cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def typed(token: str) -> int | str:
    """An integer where that loses nothing: `7` is one, but `007` and `+7` stay text."""
    return int(token) if _PLAIN_INTEGER.fullmatch(token) else token


def factorize(values: list) -> tuple[NDArray[np.int32], list]:
    """The distinct values, and each value's index among them."""
    distinct: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(distinct.__getitem__, values), np.int32, len(values)), list(distinct)


def named(items: list, names: Mapping[Hashable, str]) -> list:
    """Items by their names. Those that share a name keep their number too, so that none are merged."""
    owners: dict[str, list] = defaultdict(list)
    for item, name in names.items():
        owners[name].append(item)
    unique = {item: name if len(owners[name]) == 1 else f"{name} ({item})" for item, name in names.items()}
    return [unique.get(item, item) for item in items]
