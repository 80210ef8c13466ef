"""A measure as JSON and back. A function cannot be stored, so only the fact that there was one is."""

from collections.abc import Callable
from typing import Any

from gpuseq.io.values import tagged, untagged
from gpuseq.measure import Measure
from gpuseq.measure.hierarchy import Hierarchy

FUNCTION = "<function>"


def stored_measure(measure: Measure) -> dict[str, Any]:
    names = ("kind", "cost", "insert", "delete", "normalize", "universe")
    stored = {name: FUNCTION if callable(value := getattr(measure, name)) else value for name in names}
    if measure.item_weights is not None:
        stored["item_weights"] = [(tagged(item), weight) for item, weight in measure.item_weights.items()]
    if measure.is_timed:
        stored |= {"time_cost": measure.time_cost, "window": measure.window}
    if (hierarchy := measure.hierarchy) is not None:
        links = [list(map(tagged, (item, *parents))) for item, parents in hierarchy.parents.items()]
        stored["hierarchy"] = {"prefixes": hierarchy.prefixes} if hierarchy.prefixes else {"parents": links}
    return stored


def loaded_measure(stored: dict[str, Any], missing_function: Callable | None = None) -> Measure:
    fields: dict[str, Any] = {
        name: missing_function if value == FUNCTION else value for name, value in stored.items()
    }
    if "item_weights" in fields:
        fields["item_weights"] = {untagged(item): weight for item, weight in stored["item_weights"]}
    if "hierarchy" in fields:
        fields["hierarchy"] = _loaded_hierarchy(stored["hierarchy"])
    return Measure(**fields)


def _loaded_hierarchy(stored: dict[str, Any]) -> Hierarchy:
    if "prefixes" in stored:
        return Hierarchy.from_prefixes(stored["prefixes"])
    return Hierarchy.from_parents(
        {untagged(item): list(map(untagged, own)) for item, *own in stored["parents"]}
    )
