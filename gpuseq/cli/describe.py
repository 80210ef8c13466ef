"""`gpuseq describe`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuseq.cli.inputs import InputOptions
from gpuseq.cli.options import MachineOptions
from gpuseq.support.text import visible


def describe(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="Files, folders or glob patterns.")],
    inputs: InputOptions,
    engine: MachineOptions,
) -> None:
    """Show how a file is understood, what it holds, and what its matrix would cost."""
    from gpuseq.engine.forecast import matrix_cost
    from gpuseq.io import description
    from gpuseq.io.paths import find_files

    found = find_files(files)
    X, notes = inputs.read_with_notes(found)
    _show({"file": f"{found[0]}" + f" and {len(found) - 1:,} more" * (len(found) > 1)} | notes)
    _show(description.contents(X))
    _show(description.first_sequences(X))
    _show(matrix_cost(X, engine.backend, engine.workers), end="")


def _show(facts: dict[str, str], end: str = "\n") -> None:
    for topic, text in facts.items():
        print(visible(f"{topic:<14} {text}"))
    print(end=end if facts else "", flush=True)
