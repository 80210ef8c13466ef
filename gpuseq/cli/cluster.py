"""`gpuseq cluster` and `gpuseq assign`."""

import dataclasses
import math
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import EngineOptions, MeasureOptions, option
from gpuseq.cli.output import checked_suffix, output_option, refuse_overwriting

if TYPE_CHECKING:
    from gpuseq import Sequences
    from gpuseq.clustering.segments import Placement

_HEADER = ("id", "cluster", "distance", "margin")

LabelsFile = Annotated[Path | None, output_option("A .csv or .tsv file for each id's cluster.")]
WeightsOption = Annotated[
    str | None,
    typer.Option(
        help="Each sequence's weight: a column of FILE, or a file of ids and weights.", metavar="COLUMN|FILE"
    ),
]


def _setting(help: str, default: str, *names: str, **limits: Any) -> Any:
    return option("Method", help, *names, show_default=default, **limits)


@dataclasses.dataclass
class MethodOptions:
    clusters: Annotated[
        str | None,
        _setting(
            "A number, or a range such as 3-8 to choose from.",
            "auto: 2-10",
            "--clusters",
            "--k",
            "-k",
            metavar="N|N-M|auto",
        ),
    ] = None
    linkage: Annotated[
        str | None, _setting("For hierarchical: ward, average, complete or single.", "ward")
    ] = None
    eps: Annotated[
        float | None, _setting("For dbscan: the radius.", "half the sequences are core points", min=0)
    ] = None
    min_samples: Annotated[
        int | None, _setting("For dbscan: a core point's neighbours, with itself.", "5", min=1)
    ] = None
    preference: Annotated[
        float | None, _setting("For affinity: lower gives fewer clusters.", "minus the median distance")
    ] = None

    def keywords(self) -> dict[str, Any]:
        return vars(self) | {"clusters": _counts(self.clusters or "auto")}


def _counts(text: str) -> int | range | list[int] | str:
    """Unlike Python's, a range here holds its end."""
    text = text.replace(" ", "").lower()
    if ends := re.fullmatch(r"([0-9]+)(?:-|:|\.\.)([0-9]+)", text):
        if 1 <= int(ends[1]) <= int(ends[2]):
            return range(int(ends[1]), int(ends[2]) + 1)
    elif re.fullmatch(r"0*[1-9][0-9]*(,0*[1-9][0-9]*)*", text):
        return list(map(int, text.split(",")))
    elif text == "auto":
        return text
    message = f"give a number of at least 1, a rising range such as 3-8, or auto; got {text!r}"
    raise typer.BadParameter(message, param_hint="--clusters")


def cluster(
    file: File,
    settings: MethodOptions,
    options: MeasureOptions,
    inputs: InputOptions,
    engine: EngineOptions,
    method: Annotated[
        str, typer.Option(help="kgroups, kmedoids, hierarchical, dbscan or affinity.")
    ] = "kgroups",
    weights: WeightsOption = None,
    output: LabelsFile = None,
    report: Annotated[Path | None, typer.Option(help="An HTML page of pictures and clusters.")] = None,
    save: Annotated[Path | None, typer.Option(help="A file of the clusters, for gpuseq assign.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same clusters.")] = 0,
) -> None:
    """Group the sequences, and tell what sets each group apart and how far to trust it.

    kgroups, kmedoids and hierarchical use --normalize length, unless you give --normalize none.

    With --label, it shows each cluster's outcomes.

    Without --output, the labels go to standard output unless that is a terminal.
    """
    import gpuseq
    from gpuseq.clustering.methods import default_normalization
    from gpuseq.clustering.segments import Placement
    from gpuseq.io.case_weights import weights_file
    from gpuseq.support.files import replacing

    keywords = settings.keywords()
    options.normalize = options.normalize or default_normalization(method, options.kind)
    read = (file, inputs.item_names, *options.files, weights_file(weights))
    separator = _separator(output, *read)
    if report:
        checked_suffix(report, (".html", ".htm"), *read)
        from gpuseq.clustering.report import write_report
    if save:
        refuse_overwriting(save, *read)
        if save.resolve() in [path.resolve() for path in (output, report) if path]:
            raise ValueError(f"{save} is also another output: give --save a name such as segments.clusters")

    with ExitStack() as stack:
        labels_draft, report_draft, saved_draft = (
            path and stack.enter_context(replacing(path)) for path in (output, report, save)
        )
        X = inputs.read(file)
        keywords |= {"weights": case_weights(weights, X, file, inputs), "measure": options.measure(X)}
        summary = gpuseq.cluster(X, method, seed=seed, **keywords, **engine.keywords())
        placement = Placement(summary.labels, summary.cluster_distances, summary.margins)
        if report_draft:
            write_report(summary, report_draft, file.name)
        if saved_draft:
            summary.save(saved_draft)
        if labels_draft:
            _write_labels(labels_draft, X, placement, separator)
    _finish(X, placement, str(summary), output, report, save)


def assign(
    clusters: Annotated[Path, typer.Argument(metavar="CLUSTERS", help="What gpuseq cluster --save wrote.")],
    file: File,
    inputs: InputOptions,
    engine: EngineOptions,
    output: LabelsFile = None,
) -> None:
    """Place new sequences in saved clusters.

    Read FILE with the input options that the clusters were found with, such as --period.

    Without --output, the labels go to standard output unless that is a terminal.
    """
    from gpuseq import load_clusters
    from gpuseq.clustering.tables import placement_table
    from gpuseq.sequences.spelling import respelled
    from gpuseq.support.files import replacing

    separator = _separator(output, clusters, file, inputs.item_names)
    segments = load_clusters(clusters)
    with ExitStack() as stack:
        draft = output and stack.enter_context(replacing(output))
        X = respelled(inputs.read(file), like=segments.items)
        placement = segments.place(X, **engine.keywords())
        if draft:
            _write_labels(draft, X, placement, separator)
    _finish(X, placement, str(placement_table(placement.labels, segments.count)), output)


def case_weights(source: str | None, X: "Sequences", file: Path, inputs: InputOptions) -> Any:
    from gpuseq.io.case_weights import read_case_weights

    if source is None:
        return None
    return read_case_weights(
        source, X, lambda column: dataclasses.replace(inputs, label=column).read_with_notes(file)
    )


def _separator(output: Path | None, *read: Path | None) -> str:
    return "\t" if output and checked_suffix(output, (".csv", ".tsv"), *read) == ".tsv" else ","


def _rows(X: "Sequences", placement: "Placement") -> Iterator[tuple]:
    figures = ([None if math.isnan(v) else v for v in column.round(8).tolist()] for column in placement[1:])
    return zip(X.ids, placement.labels.tolist(), *figures, strict=True)


def _write_labels(path: Path, X: "Sequences", placement: "Placement", separator: str) -> None:
    from gpuseq.io.csv_output import write_csv

    write_csv(path, _HEADER, _rows(X, placement), separator)


def _finish(
    X: "Sequences", placement: "Placement", summary: str, output: Path | None, *others: Path | None
) -> None:
    """Where the labels go down a pipe, all else goes to standard error."""
    from gpuseq.io.csv_output import csv_lines

    piped = not output and not sys.stdout.isatty()
    if piped:
        print("\n".join(csv_lines([_HEADER, *_rows(X, placement)])))
    closing = [f"Wrote {path}" for path in (output, *others) if path]
    closing += [] if output or piped else ["To keep each id's cluster, add --output clusters.csv"]
    print(summary, *closing, sep="\n", file=sys.stderr if piped else sys.stdout)
