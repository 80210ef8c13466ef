"""Where a command is to write, which is checked before it does any work."""

from pathlib import Path
from typing import Annotated, Any

import typer

SequencesFile = Annotated[
    Path, typer.Argument(metavar="OUT", help=".parquet, .spmf, .json, .jsonl, .csv or .tsv.")
]
SequencesFormat = Annotated[
    str | None, typer.Option(help="The format of OUT, if its extension does not tell.")
]


def output_option(help: str) -> Any:
    return typer.Option("--output", "--out", "-o", help=help)


def checked_suffix(output: Path, allowed: tuple[str, ...], *inputs: Path | None) -> str:
    """The output's suffix in lower case. An output that would replace one of the `inputs` is refused."""
    from gpuseq.io.results import ids_path

    if (suffix := output.suffix.lower()) not in allowed:
        raise ValueError(f"cannot tell what to write to {output}: end its name with {' or '.join(allowed)}")
    refuse_overwriting(output, *inputs)
    if suffix == ".npy":
        refuse_overwriting(ids_path(output), *inputs)
    return suffix


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    from gpuseq.io.paths import find_files, item_names_beside

    if not output.exists():
        return
    files = [file for path in inputs if path for file in find_files(path)]
    if any(map(output.samefile, [*files, *filter(None, map(item_names_beside, files))])):
        raise ValueError(f"{output} is also the input, and would be lost: write to another file")
