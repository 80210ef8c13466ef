"""A matrix as a plain Zarr array in a folder, which any number of writers may fill, at once or in turn.

Nothing is locked, and there is no record of progress to go stale. The metadata never changes, a chunk
appears whole by a rename, and every writer of a chunk writes the same bytes. A chunk is done when its
checksum holds; a missing one reads as NaN.
"""

import dataclasses
import errno
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.engine.job import Job
from gpuseq.engine.reductions.fingerprint import fingerprints, plain_ids, settings
from gpuseq.support.extras import needs_extra
from gpuseq.support.memory import readable_bytes

with needs_extra("zarr", "a matrix on disk"):
    import zarr
    from google_crc32c import extend as checksum
    from zarr.codecs import Crc32cCodec

FORMAT_VERSION = 1

_CHECKSUM_BYTES = 4
_PIECE_BYTES = 1 << 19
_LAYOUT = ("shape", "fill_value", "codecs", "chunk_key_encoding")


@dataclasses.dataclass(frozen=True)
class ZarrStore:
    """All that a writer needs, which is little enough to send with every task.

    Chunks are written here and not through `zarr`, which would copy each several times. Each is drafted in
    `drafts`, a folder named after the job. If another job's store replaces this one, that folder is gone,
    so the write fails and cannot spoil the new store.
    """

    path: Path
    chunks: tuple[int, ...]
    dtype: np.dtype
    drafts: Path

    @classmethod
    def claim(
        cls, path: str | os.PathLike[str], job: Job, dtype: np.dtype, chunks: tuple[int, int]
    ) -> "ZarrStore":
        """Create the job's store, or check that the one at `path` is its own and adopt its chunk shape."""
        folder, digests = _checked_path(path), fingerprints(job)
        layout = {
            "shape": job.shape,
            "dtype": dtype,
            "chunks": chunks,
            "fill_value": np.nan,
            "compressors": [Crc32cCodec()],
            "zarr_format": 3,
        }
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            _require_space(folder.parent, math.prod(job.shape) * dtype.itemsize)
            attributes = {
                "gpuseq_format_version": FORMAT_VERSION,
                "measure": settings(job.measure),
                "fingerprint": digests,
                "row_ids": plain_ids(job.X),
                "column_ids": plain_ids(job.Y),
            }
            _create(folder, layout | {"attributes": attributes})
        array = _open_own(folder, digests, layout)
        drafts = folder / f".drafts-{digests['data'][:16]}{digests['measure'][:16]}-{dtype}"
        drafts.mkdir(exist_ok=True)
        return cls(folder, array.chunks, dtype, drafts)

    def holds(self, corner: tuple[int, int]) -> bool:
        """Whether the chunk that starts at this row and column of the matrix is there, and sound."""
        try:
            raw = np.fromfile(self._file(corner), np.uint8)
        except FileNotFoundError:
            return False
        size = math.prod(self.chunks) * self.dtype.itemsize
        return len(raw) == size + _CHECKSUM_BYTES and int.from_bytes(raw[size:], "little") == checksum(
            0, raw[:size]
        )

    def write(self, corner: tuple[int, int], values: NDArray) -> None:
        """Store a chunk's `values`. At the matrix's edge they are fewer, and the rest of the chunk is NaN."""
        target, draft = self._file(corner), self.drafts / uuid.uuid4().hex
        try:
            with draft.open("wb") as file:
                crc = 0
                for piece in self._pieces(values):
                    file.write(piece.data)
                    crc = checksum(crc, piece)
                file.write(crc.to_bytes(_CHECKSUM_BYTES, "little"))
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            self._require_present()
            # A job that finishes first clears away the drafts of the others.
            if not (isinstance(error, FileNotFoundError) and self.holds(corner)):
                message = f"cannot write {self.path}: {error.strerror}; the same call resumes from here"
                raise OSError(error.errno, message) from error

    def _pieces(self, values: NDArray) -> Iterator[NDArray]:
        """The chunk's bytes in runs of rows, each small enough to stay in the cache until it is written."""
        height, width = self.chunks
        piece = np.full(
            (min(height, _PIECE_BYTES // (width * self.dtype.itemsize) + 1), width), np.nan, self.dtype
        )
        for top in range(0, height, len(piece)):
            rows = values[top : top + len(piece)]
            piece[: len(rows), : rows.shape[1]], piece[len(rows) :] = rows, np.nan
            yield piece[: height - top]

    def finish(self) -> Any:
        """Clear away what killed writers left, and open the matrix for reading."""
        self._require_present()
        for draft in self.drafts.iterdir():
            with suppress(OSError):
                draft.unlink()
        return zarr.open_array(self.path, mode="r")

    def _file(self, corner: tuple[int, int]) -> Path:
        row, column = (start // side for start, side in zip(corner, self.chunks, strict=True))
        return self.path / "c" / str(row) / str(column)

    def _require_present(self) -> None:
        if not self.drafts.is_dir():
            raise FileNotFoundError(
                f"the store {self.path} was removed or replaced, or is not on a disk that all workers share"
            )


def _checked_path(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise ValueError(f"out must be a path on a mounted disk, not a URL; got {path}")
    if Path(path).suffix.lower() != ".zarr":
        raise ValueError(f"a matrix on disk is a Zarr store, so its name must end in .zarr; got {path}")
    folder = Path(path).expanduser().resolve()
    if not folder.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {folder.parent}")
    return folder


def _require_space(disk: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(disk).free):
        raise OSError(
            errno.ENOSPC,
            f"the matrix needs {needed:,} bytes ({readable_bytes(needed)}), and {readable_bytes(free)} are "
            f"free in {disk}: choose another disk, or use kneighbors or radius_neighbors",
        )


def _create(folder: Path, layout: dict[str, Any]) -> None:
    """Rename a finished draft into place, which fails for all but the first of several jobs."""
    draft = folder.with_name(f".{uuid.uuid4().hex[:8]}.{folder.name}")
    try:
        zarr.create_array(draft, **layout)
        with suppress(OSError):  # Windows renames onto no folder, not even an empty one.
            folder.rmdir()
        draft.rename(folder)
    except OSError as error:
        if not (folder / "zarr.json").exists():
            raise OSError(error.errno, f"cannot write {folder}: {error.strerror}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _open_own(folder: Path, digests: dict[str, str], layout: dict[str, Any]) -> Any:
    def refusal(reason: str) -> ValueError:
        return ValueError(f"{folder} {reason}, and was left as it is: choose another path, or delete it")

    try:
        array: Any = zarr.open_array(folder, mode="r")
        version = array.attrs["gpuseq_format_version"]
    except (ValueError, KeyError, TypeError, FileNotFoundError, NotADirectoryError) as error:
        raise refusal("is not a matrix that gpuseq wrote") from error
    if version != FORMAT_VERSION:
        raise refusal(f"has format version {version}, which needs a newer gpuseq")
    stored = array.attrs.get("fingerprint", {})
    if stored.get("data") != digests["data"]:
        raise refusal("holds the distances of other data (its sequences, their order, ids or times differ)")
    if stored.get("measure") != digests["measure"]:
        raise refusal(f"holds the distances of another measure, {array.attrs.get('measure')}")
    if array.dtype != layout["dtype"]:
        raise refusal(f"has dtype {array.dtype}, not {layout['dtype']}")
    found, expected = (each.metadata.to_dict() for each in (array, zarr.create_array({}, **layout)))
    if any(found.get(key) != expected[key] for key in _LAYOUT):
        raise refusal("was rewritten with another shape or encoding")
    return array
