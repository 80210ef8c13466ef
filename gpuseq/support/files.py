"""Write files so that a failure leaves neither half of a new one nor a spoiled old one."""

import errno
import os
import shutil
import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_WRITE_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft beside `path`, with the same suffix, that takes its place if the block succeeds.

    The draft is created at once, so enter this before long work and a bad path fails early.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    # The name is cut because the target's own may be as long as the file system allows.
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name[-50:]}")
    with exiting_on_signals():
        try:
            with _naming(path):
                # The old file may be private, so its successor is too until it is complete.
                draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            with _naming(path, only=_WRITE_FAILURES):
                yield draft
            with _naming(path):
                # A crash could otherwise keep the new name and lose the new content.
                _sync(draft, os.O_RDWR)
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
            # Windows, and some network drives, cannot sync a folder.
            with suppress(OSError):
                _sync(target.parent, os.O_RDONLY)
        finally:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Let `kill` and a closed terminal unwind the stack as Ctrl-C does, so that drafts are removed.

    A signal that the program handles or ignores, as under nohup, is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _naming(path: str | os.PathLike[str], only: tuple[int, ...] | None = None) -> Iterator[None]:
    """Put the user's name for the file in an error, which would name the draft or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (only and error.errno not in only):
            raise
        named = type(error)(f"cannot write {path}: {os.strerror(error.errno)}")
        named.errno = error.errno
        raise named from error


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
