"""Options that several commands share, each declared once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from gpuseq import Measure, Sequences


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Make each field of a dataclass parameter an option, and pass the command the filled dataclass."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [p for name, p in parameters.items() if name not in groups]
    flat += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**values, **built)

    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in flat]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run


def option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


ItemWeightsOption = Annotated[
    str | None, option("Measure", "idf, or a JSON file that maps items to weights.")
]


@dataclasses.dataclass
class MeasureOptions:
    kind: Annotated[str, option("Measure", "edit, partial or bag.", "--measure", "--kind")] = "edit"
    cost: Annotated[str, option("Measure", "jaccard, dice, cosine, overlap, containment or lift.")] = (
        "jaccard"
    )
    insert: Annotated[float, option("Measure", "The cost of inserting a set.")] = 1
    delete: Annotated[float, option("Measure", "The cost of deleting a set.")] = 1
    normalize: Annotated[str | None, option("Measure", "length, metric or none.")] = None
    item_weights: ItemWeightsOption = None
    universe: Annotated[int | None, option("Measure", "The number of possible items, for lift.")] = None

    @property
    def weights_file(self) -> Path | None:
        return None if self.item_weights is None or self.item_weights == "idf" else Path(self.item_weights)

    def measure(self, sequences: "Sequences", *others: "Sequences") -> "Measure":
        """The measure; idf weights are counted on `sequences`."""
        from gpuseq import Measure
        from gpuseq.io.weights import read_weights
        from gpuseq.weights import idf

        weights = None
        if self.item_weights == "idf":
            weights = idf(sequences)
        elif self.weights_file:
            weights = read_weights(self.weights_file, sequences, *others)
        normalize = None if self.normalize == "none" else self.normalize
        return Measure(self.kind, self.cost, self.insert, self.delete, normalize, weights, self.universe)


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
