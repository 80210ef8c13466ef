"""`read`: find the files, tell their format, and hand them to its parser."""

import os
from pathlib import Path

from gpuseq.io import benson, nested, spmf
from gpuseq.io.text import data_lines, read_text
from gpuseq.sequences import Sequences


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    label: str | None = None,
    item_names: bool = True,
    encoding: str = "utf-8",
) -> Sequences:
    """Read sequences of sets from a file."""
    path = Path(path)
    try:
        text = read_text(path, encoding)
        _, line = next(data_lines(text), (0, ""))
        if format == "json" or (format is None and path.suffix == ".json"):
            return nested.from_json(nested.load_json(text))
        if format == "benson" or (format is None and benson.is_benson(line)):
            names = path.with_name(path.name.replace("-seqs.txt", "-element-labels.txt"))
            found = item_names and names != path and names.exists()
            return benson.parse_benson(
                text, benson.parse_item_names(read_text(names, encoding)) if found else {}
            )
        if format == "spmf" or (format is None and spmf.is_spmf(line)):
            return spmf.parse_spmf(text, label, item_names)
        raise ValueError("its first line does not tell its format: pass format= (--format)")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
