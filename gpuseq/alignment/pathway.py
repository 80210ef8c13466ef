"""What many aligned sequences have in common, and its text. `gpuseq.consensus` finds it."""

import dataclasses
from collections.abc import Hashable
from itertools import groupby

from gpuseq.alignment.wording import node_name

_STEPS_IN_A_PREVIEW = 100


@dataclasses.dataclass(frozen=True, repr=False)
class Consensus:
    """The typical pathway of some sequences. It prints as a table.

    Attributes:
        sets: Its steps. Each holds the items that at least `support` of the sequences hold there.
        shares: For each step, the share of the sequences that hold each item there, commonest first. Items
            under the support are listed too.
        times: The median time of each step, or None for sequences with no times.
        support: The least share for which an item was kept.
    """

    sets: list[frozenset]
    shares: list[dict[Hashable, float]]
    times: list[float] | None
    support: float

    def outline(self, width: int = 100) -> str:
        """The steps on one line of at most `width` characters. A run of equal steps is written once."""
        runs = [
            "{" + ", ".join(map(node_name, self.leading(run[0]))) + "}" + f" x{len(run)}" * (len(run) > 1)
            for run in self.runs()
        ]
        text = " > ".join(runs) or "none"
        return text if len(text) <= width else text[: max(width - 3, 0)] + "..."

    def leading(self, step: int) -> list[Hashable]:
        """The items of `sets[step]`, commonest first."""
        return [item for item in self.shares[step] if item in self.sets[step]]

    def holds(self, step: int, item: Hashable) -> bool:
        """Whether the item has the support at this step, as has an ancestor of any item in its set."""
        return item in self.sets[step] or self.shares[step].get(item, 0) >= self.support

    def runs(self) -> list[list[int]]:
        """The positions of the steps, with neighbouring equal steps in one list."""
        return [list(run) for _, run in groupby(range(len(self.sets)), self.sets.__getitem__)]

    def table(self, max_steps: int | None = None) -> str:
        """A line for each step, with each item's share. Steps past `max_steps` are left out."""
        count = len(self.sets)
        if not count:
            return f"no step is held by {self.support:.0%} of the sequences: try a lower support"
        shown = range(count)[:max_steps]
        part = f"the first {len(shown):,} of " * (len(shown) < count)
        lines = [
            f"consensus: {part}{count:,} step{'s' * (count > 1)}, at a support of {self.support:.0%}",
            "",
        ]
        lines.append(f"step{'' if self.times is None else '      time'}  items")
        for step in shown:
            items = (f"{node_name(item)} ({self.shares[step][item]:.0%})" for item in self.leading(step))
            time = "" if self.times is None else f"{self.times[step]:10.6g}"
            lines.append(f"{step + 1:4}{time}  {', '.join(items) or '{}'}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return self.table(_STEPS_IN_A_PREVIEW)
