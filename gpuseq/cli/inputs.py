"""The options that say how to read a file, which every command takes."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gpuseq.cli.options import option

if TYPE_CHECKING:
    from gpuseq import Sequences


@dataclasses.dataclass
class InputOptions:
    format: Annotated[str | None, option("Input", "benson, spmf or json; by default, recognised.")] = None
    label: Annotated[str | None, option("Input", "For SPMF, `first` or `none`.")] = None
    raw_items: Annotated[bool, option("Input", "Keep item numbers, not their names.", "--raw-items")] = False
    encoding: Annotated[str, option("Input", "The encoding of a text file.")] = "utf-8"

    def read(self, path: str | Path) -> "Sequences":
        from gpuseq import read

        return read(
            path, self.format, label=self.label, item_names=not self.raw_items, encoding=self.encoding
        )
