"""Turn a missing optional dependency into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


def install_command(extra: str) -> str:
    """pip adds the extra to the copy that is installed, whether that came from a wheel or from a clone."""
    return f'pip install "gpuseq[{extra}]"'


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports that `feature` takes from `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} cannot import {error.name}: run {install_command(extra)}", name=error.name
        ) from error
