"""`gpuseq find`."""

import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import EngineOptions, ItemOptions
from gpuseq.cli.output import checked_suffix, output_option
from gpuseq.support.files import replacing
from gpuseq.support.text import visible

if TYPE_CHECKING:
    from gpuseq import Hierarchy, Sequences
    from gpuseq.search.find import Matches


def find(
    file: File,
    sets: Annotated[
        list[str], typer.Argument(metavar="SET", help="The pattern: sets of items, such as tea,milk jam.")
    ],
    *,
    tolerance: Annotated[float, typer.Option(help="How much of the pattern may be lacking, in sets.")] = 0,
    within: Annotated[
        float | None, typer.Option(help="The most days, units or positions from first match to last.")
    ] = None,
    output: Annotated[Path | None, output_option(".csv or .parquet; by default, the terminal.")] = None,
    options: ItemOptions,
    inputs: InputOptions,
    engine: EngineOptions,
) -> None:
    """List the sequences that have these sets in this order, and where."""
    import gpuseq
    from gpuseq.io.results import write_matches

    if output:
        checked_suffix(output, (".csv", ".parquet"), file, inputs.item_names, *options.files)
    X = inputs.read(file)
    keywords = options.item_keywords(X)
    pattern = _pattern(sets, X, keywords["hierarchy"], file)
    if options.files[0]:  # The file may weigh an item that only the pattern has.
        keywords = options.item_keywords(X, pattern)
    found = gpuseq.find(pattern[0], X, tolerance, within, **keywords, **engine.keywords())
    if output:
        with replacing(output) as draft:
            write_matches(draft, X.ids, found.indices, found.distances, found.positions)
    elif len(found):
        print(_table(found, X))
    print(f"Found {len(found):,} of {len(X):,} sequences" + (f", and wrote them to {output}" * bool(output)))


def _pattern(sets: list[str], X: "Sequences", hierarchy: "Hierarchy | None", file: Path) -> "Sequences":
    """The typed sets in the file's own items. One that the file lacks is likely a typing error."""
    from difflib import get_close_matches

    from gpuseq import pack
    from gpuseq.measure.hierarchy import written_path
    from gpuseq.sequences.spelling import respelled

    X = hierarchy.expanded(X) if hierarchy else X
    names = set(map(str, X.items))
    if hierarchy:
        nodes = [item for item in X.items if isinstance(item, tuple) and item]
        names.update(map(written_path, nodes), (str(node[-1]) for node in nodes))
    pattern = respelled(pack([[_items(text, names) for text in sets]]), like=X.items)
    for item in pattern.items:
        if item not in X.item_codes and (hierarchy is None or hierarchy.named(item) not in X.item_codes):
            hint = "".join(f"; did you mean {name!r}?" for name in get_close_matches(str(item), names, 1))
            print(f"warning: {file} has no item {item!r}{hint}", file=sys.stderr)
    return pattern


def _items(text: str, names: set[str]) -> list[str]:
    """A set is typed like a line of CSV, but the name of one item needs no quotes around its commas."""
    if text in names:
        return [text]
    try:
        cells = next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(f"cannot read the set {text!r} as items between commas: {error}") from None
    return [cell if cell in names else cell.strip() for cell in cells]


def _table(found: "Matches", X: "Sequences") -> str:
    from rich.cells import cell_len

    ids = ["id", *(visible(str(id)) for id in X.ids[found.indices])]
    distances = ["distance", *(f"{distance:.6g}" for distance in found.distances.tolist())]
    positions = [
        "positions",
        *(" ".join(map(str, row)).replace("-1", "-") for row in found.positions.tolist()),
    ]
    width = max(map(cell_len, ids))
    return "\n".join(
        f"{id}{' ' * (width - cell_len(id))}  {distance:<8}  {places}"
        for id, distance, places in zip(ids, distances, positions, strict=True)
    )
