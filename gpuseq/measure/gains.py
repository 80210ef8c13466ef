"""What a gain is: the units saved by aligning two sets rather than deleting one and inserting the other.

    w(A, B) = credit_a(A) + credit_b(B) - cost(A, B)
    G[i, j] = max(G[i-1, j], G[i, j-1], G[i-1, j-1] + w(a_i, b_j)),    G = 0 on both borders

A back end is given a `GainRule` for `w` and returns `G[n, m]`. It knows nothing of measures.
"""

import dataclasses
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure.sources import Formula, GainSource, ranks
from gpuseq.measure.timing import Timing
from gpuseq.support.prepared import Prepared, cached_property


@dataclasses.dataclass(frozen=True, eq=False)
class Credit:
    """The units saved by not deleting (or not inserting) a set: one value, or one for each of `sizes`."""

    units: NDArray[np.int64]
    sizes: NDArray[np.int64] | None = None

    @classmethod
    def constant(cls, units: int) -> "Credit":
        return cls(np.array([units], np.int64))

    def __call__(self, sizes: Any) -> NDArray[np.int64]:
        if self.sizes is None:
            return np.full(np.shape(sizes), self.units[0])
        return self.units[ranks(sizes, self.sizes)]


@dataclasses.dataclass(frozen=True, eq=False)
class GainRule:
    """`w`, in three parts, before `timing` lowers it. A gain under 0 is never taken, so it may count as 0."""

    source: GainSource
    credit_a: Credit
    credit_b: Credit
    timing: Timing | None = None

    @cached_property
    def prepared(self) -> Prepared:
        """What a back end makes of the rule alone, such as its table on a GPU."""
        return Prepared()

    def costs(self, common: Any, p: Any, q: Any) -> NDArray[np.int64]:
        """The cost for sets of size `p` on side a and `q` on side b, with `common` items in both."""
        return self.source.costs(common, self.source.keys_a(p), self.source.keys_b(q))

    def gains(self, common: Any, p: Any, q: Any) -> NDArray[np.int64]:
        return self.credit_a(p) + self.credit_b(q) - self.costs(common, p, q)

    @cached_property
    def largest(self) -> int:
        """No gain is larger."""
        return int(self.credit_a.units.max(initial=0) + self.credit_b.units.max(initial=0))

    @cached_property
    def constant_credit(self) -> int | None:
        """The sum of the two credits, where it does not depend on the sets."""
        return self.largest if self.credit_a.sizes is None and self.credit_b.sizes is None else None

    @cached_property
    def symmetric(self) -> bool:
        """Whether `G(a, b) == G(b, a)`."""
        return self.source.symmetric and (self.constant_credit is not None or self.credit_a is self.credit_b)

    @property
    def swapped(self) -> "GainRule":
        """The rule that gives the same gains with sides a and b exchanged."""
        return self if self.symmetric else self._swapped

    @cached_property
    def _swapped(self) -> "GainRule":
        return GainRule(self.source.swapped, self.credit_b, self.credit_a, self.timing)


class SmallTable(NamedTuple):
    """Every gain of a rule on a few small set sizes: the quickest source, as a gain is one look-up.

    For sets of sizes p and q, the gain is `factor * gains[rank of q in sizes_b, starts[p] + common]`. Most
    costs of small sets share a large factor, and without it narrow integers hold far longer sequences.
    """

    gains: NDArray[np.int64]
    starts: NDArray[np.uint8]
    sizes_b: NDArray[np.int64]
    factor: int

    @classmethod
    def of(cls, rule: GainRule, sizes_a: NDArray, sizes_b: NDArray, aligned: bool = False) -> "SmallTable":
        """With `aligned`, entry 0 gains nothing, and `starts[p] | common` equals `starts[p] + common`."""
        # A formula's rule lasts from call to call. Any other is made for one job, and may be large.
        build = _remembered_table if isinstance(rule.source, Formula) else _small_table
        return build(rule, tuple(sizes_a.tolist()), tuple(sizes_b.tolist()), aligned)

    def divisible_into(self, *units: int) -> "SmallTable":
        """The same gains, with a factor that divides these numbers too."""
        factor = math.gcd(self.factor, *units)
        return self._replace(gains=self.gains * (self.factor // factor), factor=factor)

    def sharing_zero(self) -> "SmallTable | None":
        """A shorter table, whose entry 0 serves every size if `common` is 0. None if those gains differ."""
        firsts = np.unique(self.starts)
        if (self.gains[:, firsts] != self.gains[:, :1]).any():
            return None
        starts = (self.starts - np.searchsorted(firsts, self.starts)).astype(np.uint8)
        return self._replace(gains=np.delete(self.gains, firsts[1:], axis=1), starts=starts)


def _small_table(rule: GainRule, sizes_a: tuple, sizes_b: tuple, aligned: bool) -> SmallTable:
    starts, width, entries = np.zeros(max(sizes_a) + 1, np.uint8), int(aligned), []
    for size in sizes_a:
        most_common = max(size, 1)
        width += -width % (1 << most_common.bit_length()) if aligned else 0
        starts[size] = width
        entries += [(width + common, common, size) for common in range(most_common + 1)]
        width += most_common + 1
    (places, common, p), q = np.transpose(entries), np.array(sizes_b)[:, None]
    gains = np.zeros((len(q), width), np.int64)
    gains[:, places] = np.maximum(rule.gains(np.minimum(common, np.maximum(q, 1)), p, q), 0)
    factor = max(1, int(np.gcd.reduce(gains, axis=None)))
    return SmallTable(gains // factor, starts, q[:, 0], factor)


_remembered_table = lru_cache(maxsize=256)(_small_table)
