"""From paths, folders and glob patterns to the files that they stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeAlias
from urllib.parse import unquote

from gpuseq.io.formats.text import typed

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# What lies beside data and is none: hidden files, Spark's _SUCCESS and _temporary, Excel's locks,
# what Windows adds to folders, matrices that gpuseq wrote, and a data set's description.
_NO_DATA = re.compile(
    r"[._].*|~\$.*|Thumbs\.db|desktop\.ini|.*\.zarr|(?:README|LICENSE)(?:\.(?:md|txt|rst))?", re.IGNORECASE
)


def find_files(path: Paths) -> list[Path]:
    if not isinstance(path, str | os.PathLike):
        if hasattr(path, "columns") or not isinstance(path, Iterable):
            raise TypeError(f"expected a path, got a {type(path).__name__}; from_events takes a data frame")
        if not (files := [file for entry in path for file in find_files(entry)]):
            raise ValueError("the list of files is empty")
        return files
    place = Path(path).expanduser()
    matches = [place]
    if not place.exists():
        matches = [Path(match) for match in glob.glob(str(place), recursive=True)]
        matches = [match for match in matches if not (match.is_dir() and _NO_DATA.fullmatch(match.name))]
    # A pattern with ** matches a folder and also the files in it.
    found = {file for match in matches for file in (_walk(match) if match.is_dir() else [match])}
    if not (files := sorted(file for file in found if not file.name.startswith("~$"))):
        raise FileNotFoundError(f"there is no file {'in ' * place.is_dir()}{path}")
    return files


def _walk(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error

    # A link may lead back to a folder that has been read.
    seen = set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not _NO_DATA.fullmatch(name))
        yield from (Path(folder, name) for name in names if is_new and not _NO_DATA.fullmatch(name))


def partitions_of(files: list[Path]) -> list[dict[str, Any]]:
    """The columns that folders such as `year=2024` give each file: integers if all are, or else text."""
    found: list[dict[str, Any]] = [{} for _ in files]
    of_text = set()
    for file, columns in zip(files, found, strict=True):
        for name, value in (map(unquote, part.split("=", 1)) for part in file.parent.parts if "=" in part):
            columns[name] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            if columns[name] and isinstance(typed(value), str):
                of_text.add(name)
    return [{name: v if name in of_text or not v else typed(v) for name, v in c.items()} for c in found]


def short_names(files: list[Path]) -> list[str]:
    """The files' paths from the folder that they share, which tells them apart with the fewest parts."""
    places = [Path(os.path.abspath(file)) for file in files]
    if len({place.name for place in places}) == len(set(places)):
        return [place.name for place in places]
    shared = os.path.commonpath([place.parent for place in places])
    return [place.relative_to(shared).as_posix() for place in places]


def item_names_beside(file: Path) -> Path | None:
    """The names of the items of Benson's `NAME-seqs.txt` are in `NAME-element-labels.txt`."""
    names = file.with_name(f"{file.name.rpartition('-seqs.')[0]}-element-labels.txt")
    return names if "-seqs." in file.name and names.exists() else None
