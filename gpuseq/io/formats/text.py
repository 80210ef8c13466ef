"""What the text formats share: decoding, lines of data, and tokens as items."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, TextIO

from gpuseq.io.tables.columns import SPREADSHEET_ERRORS

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def _open_bytes(path: Path) -> Any:
    if path.suffix.lower() != ".zip":
        return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb")
    try:
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden twin of each file.
            names = [
                n for n in archive.namelist() if not n.endswith("/") and PurePosixPath(n).name[:1] != "."
            ]
            if len(names) != 1:
                raise ValueError(f"it holds {len(names):,} files, not one: unpack it, and read the folder")
            return archive.open(names[0])
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(f"it is not a zip file that can be opened: {error}") from None


def inner_extension(path: Path) -> str:
    """The extension in lower case, of the file inside if this one is compressed."""
    name = path.name
    if name.lower().endswith(".zip"):
        with _open_bytes(path) as member:
            name = member.name
    return Path(name.lower().removesuffix(".gz")).suffix[1:]


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[TextIO]:
    """Open a text file, or a `.gz` or `.zip` of one. `newline` is that of `open`."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with io.TextIOWrapper(_open_bytes(path), codec, newline=newline) as file:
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
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a whole gzip or zip file: {error}") from None


def read_text(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def first_data_line(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        for _, line in data_lines(file):
            return line
    raise ValueError("it holds no data, so its format is unknown: pass format= (--format) if that is right")


def data_lines(text: str | TextIO) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, stripped, with its number. `#N/A` starts no comment."""
    for number, line in enumerate(text.split("\n") if isinstance(text, str) else text, 1):
        if (line := line.strip()) and (line[0] not in "#%@" or line.startswith(SPREADSHEET_ERRORS)):
            yield number, line


def typed(token: str) -> int | str:
    """An integer where that loses nothing: `7` is one, but `007` and `+7` stay text."""
    return int(token) if _PLAIN_INTEGER.fullmatch(token) else token


def named(items: Sequence[Hashable], names: Mapping[Hashable, Hashable]) -> list:
    """Items by their names. Those that would share a name keep their number too, so that none are merged."""
    chosen = [names.get(item, item) for item in items]
    uses = Counter(chosen)
    return [name if uses[name] == 1 else f"{name} ({item})" for item, name in zip(items, chosen, strict=True)]
