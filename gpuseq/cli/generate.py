"""`gpuseq generate`."""

import dataclasses
from typing import Annotated, Any

import typer

from gpuseq.cli.options import option
from gpuseq.cli.output import SequencesFile, SequencesFormat


def _setting(help: str, default: str, metavar: str, *names: str) -> Any:
    return option(
        "Once for all classes, or once for each", help, *names, metavar=metavar, show_default=default
    )


@dataclasses.dataclass
class ClassOptions:
    n_per_class: Annotated[list[int] | None, _setting("Sequences.", "500", "N", "-n", "--n-per-class")] = None
    length: Annotated[list[str] | None, _setting("Sets in a sequence.", "normal:20,4", "DIST")] = None
    set_size: Annotated[list[str] | None, _setting("Items in a set.", "normal:20,4", "DIST")] = None
    item: Annotated[list[str] | None, _setting("The items.", "normal, about the middle item", "DIST")] = None
    n_items: Annotated[list[int] | None, _setting("Possible items.", "500", "N")] = None
    drift: Annotated[list[float] | None, _setting("How far items move along a sequence.", "0", "X")] = None
    repeat: Annotated[list[float] | None, _setting("The share of items from earlier sets.", "0", "P")] = None
    correlation: Annotated[
        list[float] | None, _setting("The share of a picked set that repeats.", "0.8", "P")
    ] = None
    decay: Annotated[list[float] | None, _setting("A set's weight against the next one's.", "0.5", "P")] = (
        None
    )

    def keywords(self) -> dict[str, Any]:
        return {name: given if len(given) > 1 else given[0] for name, given in vars(self).items() if given}


def generate(
    target: SequencesFile,
    classes: ClassOptions,
    seed: Annotated[int, typer.Option(help="The same seed gives the same sequences.")] = 0,
    to: SequencesFormat = None,
) -> None:
    """Write generated, labelled sequences.

    DIST is a whole number, uniform:LOW,HIGH, normal:MEAN,SD, lognormal:MEAN,SD or zipf:EXPONENT.

    Bounds go at the end, as in normal:20,4,low=5,high=40.

    For two classes that differ only in order: --drift 50 --drift -50
    """
    from gpuseq.datasets import make_sequences
    from gpuseq.io.writing import output_format, write

    format = output_format(target, to)
    X = make_sequences(**classes.keywords(), seed=seed)
    write(X, target, format)
    print(f"Wrote {len(X):,} sequences of {len(X.set_sizes):,} sets to {target}")
