"""`gpuseq cluster`."""

import dataclasses
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from gpuseq.cli.inputs import File, InputOptions
from gpuseq.cli.options import EngineOptions, MeasureOptions, option
from gpuseq.cli.output import checked_suffix, output_option


def _setting(help: str, default: str, *names: str, **limits: Any) -> Any:
    return option("Method", help, *names, show_default=default, **limits)


@dataclasses.dataclass
class MethodOptions:
    clusters: Annotated[
        int | None, _setting("For kmedoids and hierarchical.", "5", "--clusters", "--k", "-k", min=1)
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


def cluster(
    file: File,
    settings: MethodOptions,
    options: MeasureOptions,
    inputs: InputOptions,
    engine: EngineOptions,
    method: Annotated[str, typer.Option(help="kmedoids, dbscan, hierarchical or affinity.")] = "kmedoids",
    output: Annotated[Path | None, output_option("A .csv or .tsv file for each id's cluster.")] = None,
    report: Annotated[Path | None, typer.Option(help="An HTML page of pictures and clusters.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same clusters.")] = 0,
) -> None:
    """Group the sequences, and tell what sets each group apart.

    kmedoids and hierarchical use --normalize length, unless you give --normalize none.

    Without --output, the labels go to standard output unless that is a terminal.
    """
    import gpuseq
    from gpuseq.clustering.methods import default_normalization
    from gpuseq.io.csv_output import csv_lines, write_csv
    from gpuseq.support.files import replacing

    options.normalize = options.normalize or default_normalization(method, options.kind)
    read = (file, inputs.item_names, *options.files)
    separator = "\t" if output and checked_suffix(output, (".csv", ".tsv"), *read) == ".tsv" else ","
    if report:
        checked_suffix(report, (".html", ".htm"), *read)
        from gpuseq.clustering.report import write_report

    with ExitStack() as stack:
        labels_draft, report_draft = (
            path and stack.enter_context(replacing(path)) for path in (output, report)
        )
        X = inputs.read(file)
        summary = gpuseq.cluster(
            X, method, **vars(settings), seed=seed, measure=options.measure(X), **engine.keywords()
        )
        header, rows = ("id", "cluster"), zip(X.ids, summary.labels.tolist(), strict=True)
        if report_draft:
            write_report(summary, report_draft, file.name)
        if labels_draft:
            write_csv(labels_draft, header, rows, separator)

    piped = not output and not sys.stdout.isatty()
    if piped:
        print(*csv_lines([header, *rows]), sep="\n")
    closing = [f"Wrote {path}" for path in (output, report) if path]
    closing += [] if output or piped else ["To keep each id's cluster, add --output clusters.csv"]
    print(summary, *closing, sep="\n", file=sys.stderr if piped else sys.stdout)
