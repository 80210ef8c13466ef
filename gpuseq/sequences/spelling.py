"""Items that are the same to a person but not to Python: the number 4020 and the text "4020".

A CSV file holds only text, and JSON or Parquet hold numbers too, so one data set often has both.
"""

from collections.abc import Collection, Hashable
from numbers import Real

from gpuseq.sequences import Sequences


def _twins(items: Collection[Hashable], others: Collection[Hashable]) -> dict[Hashable, Hashable]:
    """For each item, the one of `others` that prints like it, where just one of the two is text."""
    texts, other_texts = ({item for item in side if isinstance(item, str)} for side in (items, others))
    twins: dict[Hashable, Hashable] = {}
    for item in items if other_texts else ():
        twins.update((item, text) for text in _spellings(item) if text in other_texts)
    for other in others if texts else ():
        twins.update((text, other) for text in _spellings(other) if text in texts)
    return twins


def _spellings(item: Hashable) -> tuple[str, ...]:
    """pandas writes whole numbers with a point wherever their column has a gap."""
    if isinstance(item, Real) and not isinstance(item, bool):
        whole = str(item).removesuffix(".0")
        return (f"{whole}.0", whole) if whole.lstrip("-").isdigit() else (whole,)
    return () if isinstance(item, str) else (str(item),)


def refuse_respelled(items: Collection[Hashable], others: Collection[Hashable], where: str) -> None:
    """Refuse two sides that share no item, but would as text. `where` names them, as in "X and Y"."""
    if items is others or not set(items).isdisjoint(others):
        return
    for item, twin in _twins(items, others).items():
        raise ValueError(
            f"{where} have no item in common, but would have as text: one has {item!r} and the other "
            f"{twin!r}. Give the items of both the same type; those read from a CSV file are text"
        )


def respelled(X: Sequences, like: Collection[Hashable]) -> Sequences:
    """`X` with the items of `like` in place of those of its own that differ from them only in type."""
    known = set(like)
    unmatched = [item for item in like if item not in X.item_codes]
    # Two items must not become one, so each of `like` is given to only one of them.
    takers = {twin: item for item, twin in _twins([i for i in X.items if i not in known], unmatched).items()}
    renamed = {item: twin for twin, item in takers.items()}
    items = tuple(renamed.get(item, item) for item in X.items)
    return Sequences(X.sequence_offsets, X.set_offsets, X.codes, items, X.ids, X.labels)
