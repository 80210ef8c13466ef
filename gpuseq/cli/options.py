"""Options that several commands share, each declared once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from gpuseq import Hierarchy, Measure, Sequences


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Make each field of a dataclass parameter an option, and pass the command the filled dataclass.

    A field that two dataclasses have is one option.
    """
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if dataclasses.is_dataclass(p.annotation)
    }
    grouped = {p.name: p for group in groups.values() for p in inspect.signature(group).parameters.values()}
    flat = [*(p for name, p in parameters.items() if name not in groups), *grouped.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field.name: values[field.name] for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**{name: value for name, value in values.items() if name not in grouped}, **built)

    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in flat]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run


def option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


Encoding = Annotated[
    str,
    option("Input", "The encoding of text files, if it is not UTF-8.", metavar="NAME", show_default=False),
]
TimeCost = Annotated[float, option("Measure", "The cost of each day, or unit, between two paired sets.")]
Window = Annotated[float | None, option("Measure", "The most days, or units, between two paired sets.")]


@dataclasses.dataclass
class ItemOptions:
    """What items count for, and which are related."""

    item_weights: Annotated[
        str | None, option("Measure", "idf, or a JSON file that maps items to weights.")
    ] = None
    hierarchy: Annotated[
        Path | None,
        option("Measure", "Each item's parent, in JSON or a table; or see --levels.", metavar="FILE"),
    ] = None
    levels: Annotated[
        str | None,
        option("Measure", "The hierarchy's columns: items, then levels from the narrowest.", metavar="A,B,C"),
    ] = None
    prefixes: Annotated[
        str | None, option("Measure", "A code's ancestors are its first so many characters.", metavar="3,5")
    ] = None
    encoding: Encoding = dataclasses.field(default="utf-8", compare=False)

    @property
    def files(self) -> tuple[Path | None, Path | None]:
        """Those of the weights and of the hierarchy."""
        return None if self.item_weights in (None, "idf") else Path(str(self.item_weights)), self.hierarchy

    def item_keywords(self, sequences: "Sequences", *others: "Sequences") -> dict[str, Any]:
        """`item_weights` and `hierarchy`; idf weights are counted on `sequences`."""
        from gpuseq.io.weights import read_weights
        from gpuseq.weights import idf

        hierarchy, weights = self._hierarchy(sequences), None
        if self.item_weights == "idf":
            weights = idf(sequences, hierarchy)
        elif file := self.files[0]:
            weights = read_weights(
                file, *(hierarchy.expanded(X) if hierarchy else X for X in (sequences, *others))
            )
        return {"item_weights": weights, "hierarchy": hierarchy}

    def _hierarchy(self, sequences: "Sequences") -> "Hierarchy | None":
        from gpuseq import Hierarchy

        if self.hierarchy is None and self.levels is not None:
            raise ValueError("--levels names the columns of a table: give that with --hierarchy FILE")
        if self.prefixes is not None:
            if self.hierarchy is not None:
                raise ValueError("give --hierarchy or --prefixes, not both")
            if not all(map(str.isdecimal, lengths := self.prefixes.replace(",", " ").split())):
                raise ValueError(
                    f"--prefixes takes numbers of characters, such as 3,5; got {self.prefixes!r}"
                )
            return Hierarchy.from_prefixes(list(map(int, lengths)))
        if self.hierarchy is None:
            return None
        from gpuseq.io.hierarchies import read_hierarchy

        columns = [] if self.levels is None else [name.strip() for name in self.levels.split(",")]
        if len(columns) == 1:
            raise ValueError("--levels takes the items' column and then the levels: product,type,department")
        return read_hierarchy(self.hierarchy, columns, sequences, self.encoding)


@dataclasses.dataclass
class MeasureOptions(ItemOptions):
    kind: Annotated[str, option("Measure", "edit, partial or bag.", "--measure", "--kind")] = "edit"
    cost: Annotated[str, option("Measure", "jaccard, dice, cosine, overlap, containment or lift.")] = (
        "jaccard"
    )
    insert: Annotated[float, option("Measure", "The cost of inserting a set.")] = 1
    delete: Annotated[float, option("Measure", "The cost of deleting a set.")] = 1
    normalize: Annotated[str | None, option("Measure", "length, metric or none.")] = None
    universe: Annotated[int | None, option("Measure", "The number of possible items, for lift.")] = None
    time_cost: TimeCost = 0
    window: Window = None

    def measure(self, sequences: "Sequences", *others: "Sequences") -> "Measure":
        from gpuseq import Measure

        return Measure(
            self.kind,
            self.cost,
            self.insert,
            self.delete,
            None if self.normalize == "none" else self.normalize,
            universe=self.universe,
            time_cost=self.time_cost,
            window=self.window,
            **self.item_keywords(sequences, *others),
        )


@dataclasses.dataclass
class MachineOptions:
    backend: Annotated[str, option("Engine", "auto, cuda, cpu or numpy.")] = "auto"
    workers: Annotated[int | None, option("Engine", "CPU threads; by default, all cores.")] = None


@dataclasses.dataclass
class EngineOptions(MachineOptions):
    scheduler: Annotated[
        str | None, option("Engine", "Compute on the Dask cluster at this address.", metavar="ADDRESS")
    ] = None
    quiet: Annotated[bool, option("Engine", "Show no progress bar.", "--quiet", "-q")] = False

    def keywords(self) -> dict[str, Any]:
        """The keywords for `cdist` and the calls like it."""
        keywords = {"backend": self.backend, "workers": self.workers, "progress": not self.quiet}
        return keywords if self.scheduler is None else keywords | {"client": self.scheduler}
