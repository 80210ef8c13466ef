"""Check where a command is to write, before it does any work."""

from pathlib import Path


def checked_suffix(output: Path, allowed: tuple[str, ...], *inputs: Path | None) -> str:
    """The output's suffix in lower case. An output that would replace one of the `inputs` is refused."""
    if output.suffix.lower() not in allowed:
        raise ValueError(f"cannot tell what to write to {output}: end its name with {' or '.join(allowed)}")
    refuse_overwriting(output, *inputs)
    return output.suffix.lower()


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    from gpuseq.io.reading import find_files

    if output.exists() and any(output.samefile(file) for path in inputs if path for file in find_files(path)):
        raise ValueError(f"{output} is also the input, and would be lost: write to another file")
