"""What the text formats share: decoding, lines of data, and tokens as items."""

import codecs
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file, or a `.gz` of one. Every kind of line end reads as a line feed."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        codec = codecs.lookup(encoding).name
        with opener(path, "rt", encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
            # UTF-16 without a byte-order mark is valid UTF-8, with a zero after each letter.
            if file.read(8).count("\0") > 1:
                raise UnicodeError("it holds zero bytes")
            file.seek(0)
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"it is not {encoding} text ({getattr(error, 'reason', error)}): "
            "name its encoding with encoding= (--encoding), such as cp1252 or utf-16"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"it is not a whole gzip file: {error}") from None


def read_text(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def first_data_line(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        for _, line in data_lines(file):
            return line
    raise ValueError("it holds no data, so its format is unknown: pass format= (--format) if that is right")


def data_lines(text: str | TextIO) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, stripped, with its number."""
    for number, line in enumerate(text.split("\n") if isinstance(text, str) else text, 1):
        if (line := line.strip()) and line[0] not in "#%@":
            yield number, line


def excerpt(value: object) -> str:
    """A value, quoted and cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def typed(token: str) -> int | str:
    """An integer where that loses nothing: `7` is one, but `007` and `+7` stay text."""
    return int(token) if _PLAIN_INTEGER.fullmatch(token) else token


def named(items: Sequence[Hashable], names: Mapping[Hashable, Hashable]) -> list:
    """Items by their names. Those that would share a name keep their number too, so that none are merged."""
    chosen = [names.get(item, item) for item in items]
    uses = Counter(chosen)
    return [name if uses[name] == 1 else f"{name} ({item})" for item, name in zip(items, chosen, strict=True)]
