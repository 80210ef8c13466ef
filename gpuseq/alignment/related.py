"""Which items of two paired sets were matched through a common ancestor."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import NamedTuple

from gpuseq.measure import Measure


class Related(NamedTuple):
    """Items that only `a`'s set holds and items that only `b`'s holds, with their nearest common ancestor."""

    ancestor: Hashable
    items_a: frozenset
    items_b: frozenset


def relating(measure: Measure) -> Callable[[frozenset, frozenset, frozenset], tuple[Related, ...]]:
    """A function of a step's kept, removed and added items, for a measure that has a hierarchy."""
    hierarchy, weights = measure.hierarchy, measure.item_weights or {}
    assert hierarchy is not None

    @cache
    def lineage(item: Hashable) -> list[Hashable]:
        return [node for node in (item, *hierarchy.ancestors(item)) if weights.get(node, 1)]

    def nodes(items: frozenset) -> set[Hashable]:
        return set().union(*map(lineage, items))

    def related(kept: frozenset, removed: frozenset, added: frozenset) -> tuple[Related, ...]:
        # The two sets have a kept item's ancestors in common anyway, so nothing is matched through those.
        common = (nodes(removed) & nodes(added)) - nodes(kept)
        nearest = {item: next((n for n in lineage(item) if n in common), None) for item in removed | added}

        def under(node: Hashable, items: frozenset) -> frozenset:
            """Those with no closer match, if there are any."""
            below = frozenset(item for item in items if node in lineage(item))
            return frozenset(item for item in below if nearest[item] == node) or below

        ancestors = sorted(common.intersection(nearest.values()), key=lambda n: (-len(lineage(n)), repr(n)))
        return tuple(Related(node, under(node, removed), under(node, added)) for node in ancestors)

    return related
