"""Items that are the same to a person but not to Python: the number 4020 and the text "4020".

A CSV file holds only text, and JSON or Parquet hold numbers too, so one data set often has both.
"""

import re
from collections.abc import Collection, Hashable, Mapping, Set
from itertools import chain

from gpuseq.sequences import Sequences, replaced


def _twins(items: Collection[Hashable], others: Collection[Hashable]) -> dict[Hashable, Hashable]:
    """For each item, the one of `others` that prints like it, where just one of the two is text."""
    as_text, others_as_text = (_by_spelling(side) for side in (items, others))
    twins: dict[Hashable, Hashable] = {as_text[other]: other for other in others if other in as_text}
    return twins | {item: others_as_text[item] for item in items if item in others_as_text}


def _by_spelling(items: Collection[Hashable]) -> dict[Hashable, Hashable]:
    """The items that are not text, by how they print. pandas writes 7 as 7.0 if its column has a gap."""
    spelled: dict[Hashable, Hashable] = {str(item): item for item in items if not isinstance(item, str)}
    wholes = [item for item in items if isinstance(item, int | float) and item % 1 == 0]
    return {f"{int(item)}{ending}": item for item in wholes for ending in ("", ".0")} | spelled


def refuse_respelled(items: Collection[Hashable], others: Mapping | Set, sides: str) -> None:
    """Refuse two sides that share no item, but would as text. `sides` names them, as in "X and Y"."""
    if any(map(others.__contains__, items)) or len({isinstance(i, str) for i in chain(items, others)}) < 2:
        return
    for item, twin in _twins(items, others).items():
        raise ValueError(
            f"{sides} have no item in common, but would have as text: one has {item!r} and the other "
            f"{twin!r}. Give the items of both the same type; those read from a CSV file are text"
        )


def respelled(X: Sequences, like: Collection[Hashable]) -> Sequences:
    """`X` with the items of `like` in place of those of its own that differ from them only in type."""
    known = set(like)
    # Items that `like` lacks take its type too, so that they match the same items of another file.
    if (kinds := set(map(type, like))) == {str}:
        known |= {str(item) for item in X.items if type(item) is int}
    elif kinds == {int}:
        known |= {int(text) for text in map(str, X.items) if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", text)}
    unmatched = [item for item in known if item not in X.item_codes]
    # Two items must not become one, so each of `like` is given to only one of them.
    takers = {twin: item for item, twin in _twins([i for i in X.items if i not in known], unmatched).items()}
    renamed = {item: twin for twin, item in takers.items()}
    items = tuple(renamed.get(item, item) for item in X.items)
    return replaced(X, items=items)
