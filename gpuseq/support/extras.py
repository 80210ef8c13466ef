"""Turn a missing optional dependency into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]" in a clone of gpuseq'


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports that `feature` takes from `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} cannot import {error.name}: run {install_command(extra)}", name=error.name
        ) from error
