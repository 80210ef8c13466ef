"""The soft edit distance between sequences of sets, or of set embeddings, as a module."""

from datetime import timedelta
from functools import partial
from types import ModuleType
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gpuseq.measure import Measure, MeasureLike, as_measure
from gpuseq.measure.costs import ASYMMETRIC_COSTS, COSTS
from gpuseq.measure.hierarchy import Hierarchy
from gpuseq.measure.scoring import normalization_of, normalized
from gpuseq.support.checks import require_known
from gpuseq.torch.batches import Batch, Collate, DenseBatch, SetBatch
from gpuseq.torch.soft import fused, tiling
from gpuseq.torch.soft.checks import Lengths, checked_gamma
from gpuseq.torch.soft.functional import checked_prices
from gpuseq.torch.soft.inputs import Times, as_batch, comparable, with_comparable_times
from gpuseq.torch.soft.set_costs import Pricing
from gpuseq.torch.soft.tile import Pairing, Settings, Side, Tile, side_of
from gpuseq.torch.soft.weighting import WeightedModule


class SoftEditDistance(WeightedModule):
    """A differentiable `gpuseq.distance`. It approaches the exact distance as `gamma` falls to 0.

    Calling it compares `a[i]` with `b[i]`; `cdist` compares all pairs. Each side is a `SetBatch` from
    `Collate`, or a padded (batch, length, width) tensor of memberships in [0, 1] or of set embeddings.

    Args:
        kind: "edit" or "partial".
        cost: A set cost, as in `gpuseq.Measure`. Embeddings take "cosine" or "euclidean".
        gamma: The temperature. It is a plain attribute, free to change between steps.
        insert, delete: Numbers or one-value tensors. An `nn.Parameter` learns with the module.
        normalize: None, "length" or "metric", as in `gpuseq.Measure`.
        divergence: Give `d(a, b) - (d(a, a) + d(b, b)) / 2`, which is 0 for equal inputs.
        item_weights: A weight for each item, in the order of `Collate.items` or of a tensor's last axis.
            An `nn.Parameter` learns as it is, and counts as 0 once it falls below that.
        learn_weights: Learn the logarithms of `item_weights`, so that they stay positive.
        universe: The number of possible items, for "lift".
        time_cost, window: As in `gpuseq.Measure`. `time_cost` may be a one-value tensor, and may learn.
    """

    def __init__(
        self,
        kind: str = "edit",
        cost: str = "jaccard",
        *,
        gamma: float = 0.1,
        insert: float | Tensor = 1,
        delete: float | Tensor = 1,
        normalize: str | None = None,
        divergence: bool = False,
        item_weights: Tensor | ArrayLike | None = None,
        learn_weights: bool = False,
        universe: int | None = None,
        time_cost: float | Tensor = 0,
        window: float | timedelta | None = None,
    ) -> None:
        super().__init__(item_weights, learn_weights)
        self.kind, self.cost, self.normalize, self.universe = kind, cost, normalize, universe
        self.insert, self.delete, self.time_cost = insert, delete, time_cost
        self.window = self._checked_measure(item_weights is not None, window).window
        self.gamma, self.divergence = checked_gamma(gamma), divergence
        self._hierarchy: Hierarchy | None = None
        # A `SetBatch` holds no costs, so its results take the type that the module was cast to.
        self._precision = nn.Buffer(torch.empty(0), persistent=False)

    @classmethod
    def from_measure(
        cls, measure: MeasureLike, collate: Collate | None = None, **options: Any
    ) -> "SoftEditDistance":
        """The module that approaches this measure as `gamma` falls.

        Args:
            measure: Edit or partial distance, with a named cost and numbers for `insert` and `delete`.
            collate: What will make the batches. Item weights need it, and a hierarchy needs one made with
                `Collate(X, hierarchy=measure.hierarchy)`.
            options: `gamma`, `divergence` or `learn_weights`; or any other, in place of the measure's own.
        """
        measure = as_measure(measure)
        if measure.kind == "bag":
            raise ValueError("bag distance has no alignment to soften: use edit distance on X.bags()")
        names = ("kind", "cost", "insert", "delete", "normalize", "universe", "time_cost", "window")
        fields = {name: getattr(measure, name) for name in names} | options
        for name in ("cost", "insert", "delete"):
            if callable(fields[name]):
                raise ValueError(
                    f"the measure's {name} is a function, which has no gradient: compute such costs in "
                    "torch, and pass them to soft_edit_distance"
                )
        if collate is not None and not isinstance(collate, Collate):
            raise TypeError(f"collate must be a Collate, such as Collate(X); got a {type(collate).__name__}")
        if "item_weights" not in fields and (measure.item_weights is not None or fields.get("learn_weights")):
            if collate is None:
                raise ValueError(
                    "item weights need the order of the items: use from_measure(measure, collate)"
                )
            fields["item_weights"] = collate.weights(measure.item_weights or {})
        module = cls(**fields)
        module._hierarchy = measure.hierarchy
        if collate is not None:
            _require_hierarchy(collate.vocabulary.hierarchy, measure.hierarchy)
        return module

    def _checked_measure(self, weighted: bool, window: Any) -> Measure:
        """The soft distance obeys the rules of `Measure`, and a few of its own."""
        require_known("kind", self.kind, ("edit", "partial"))
        require_known("cost", self.cost, (*COSTS, "euclidean"))
        prices = self.insert, self.delete, self.time_cost
        insert, delete, time_cost = (price.item() if isinstance(price, Tensor) else price for price in prices)
        if callable(insert) or callable(delete):
            raise TypeError("insert and delete must be numbers or tensors")
        cost = "cosine" if self.cost == "euclidean" else self.cost
        weights: dict | None = {} if weighted else None
        measure = Measure(
            self.kind, cost, insert, delete, self.normalize, weights, self.universe, time_cost, window
        )
        if self.kind == "partial" and isinstance(self.insert, Tensor):
            raise ValueError("partial distance takes no insert cost: insertion is free")
        learning = any(isinstance(price, Tensor) and price.requires_grad for price in prices[:2])
        if self.normalize == "metric" and learning and self.insert is not self.delete:
            raise ValueError(
                'normalize="metric" needs equal insert and delete: to learn them, give both one tensor'
            )
        return measure

    @property
    def is_timed(self) -> bool:
        """Whether the times of sets matter."""
        return isinstance(self.time_cost, Tensor) or self.time_cost > 0 or self.window is not None

    def extra_repr(self) -> str:
        shown = ("kind", "cost", "gamma", "normalize", "divergence", *("time_cost", "window") * self.is_timed)
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def forward(
        self,
        a: Tensor | SetBatch,
        b: Tensor | SetBatch,
        lengths_a: Lengths = None,
        lengths_b: Lengths = None,
        *,
        times_a: Times = None,
        times_b: Times = None,
    ) -> Tensor:
        """The distance from `a[i]` to `b[i]`, of shape (batch,).

        Lengths and times go with plain tensors. A `SetBatch` has its own, and so have its pooled vectors.
        """
        x, y = (
            as_batch(a, lengths_a, times_a, "a", self.cost),
            as_batch(b, lengths_b, times_b, "b", self.cost),
        )
        x, y, work = self._prepared(x, y)
        if len(x.lengths) != len(y.lengths):
            raise ValueError(
                f"a has {len(x.lengths)} sequences and b has {len(y.lengths)}; cdist compares all pairs"
            )
        distance = tiling.paired(work, x, y)
        if self.divergence:
            distance = distance - (tiling.paired(work, x, x) + tiling.paired(work, y, y)) / 2
        return self._normalized(distance, x.lengths, y.lengths)

    def cdist(
        self,
        a: Tensor | SetBatch,
        b: Tensor | SetBatch | None = None,
        lengths_a: Lengths = None,
        lengths_b: Lengths = None,
        *,
        times_a: Times = None,
        times_b: Times = None,
    ) -> Tensor:
        """The distance from each sequence of `a` to each of `b` (by default, of `a`): (len(a), len(b))."""
        if b is None and (lengths_b is not None or times_b is not None):
            raise ValueError(
                "lengths_b or times_b is given without b; those of a go in lengths_a and times_a"
            )
        x = as_batch(a, lengths_a, times_a, "a", self.cost)
        x, y, work = self._prepared(x, x if b is None else as_batch(b, lengths_b, times_b, "b", self.cost))
        distance = tiling.all_pairs(work, x, y, mirrored=b is None and self._is_symmetric())
        if self.divergence:
            own_x = distance.diagonal() if b is None else tiling.paired(work, x, x)
            own_y = own_x if b is None else tiling.paired(work, y, y)
            distance = distance - (own_x[:, None] + own_y) / 2
        return self._normalized(distance, x.lengths[:, None], y.lengths)

    def _is_symmetric(self) -> bool:
        """Two tensors of equal prices still have different gradients, so they do not count."""
        are_numbers = not isinstance(self.insert, Tensor) and not isinstance(self.delete, Tensor)
        one_price = bool(self.insert == self.delete) if are_numbers else self.insert is self.delete
        return self.kind == "partial" or (one_price and self.cost not in ASYMMETRIC_COSTS)

    def _prepared(self, x: Batch, y: Batch) -> tuple[Batch, Batch, tiling.Work]:
        """The two sides, checked, and with times just if they matter; and how their tiles are computed."""
        vocabulary, device = comparable(x, y), x.lengths.device
        if self._hierarchy is not None:
            _require_hierarchy(None if vocabulary is None else vocabulary.hierarchy, self._hierarchy)
        dense = [side.values.dtype for side in (x, y) if isinstance(side, DenseBatch)]
        settings = Settings(
            Pricing(self.cost, self.universe, self.time_cost, self.window),
            checked_gamma(self.gamma),
            self._weights_for(vocabulary, x.item_count),
            torch.float64 if torch.float64 in (dense or [self._precision.dtype]) else torch.float32,
        )
        kernels = fused.kernels_for(self.cost, device)
        work = tiling.Work(
            partial(side_of, settings=settings, keeps_padding=kernels is None or device.type != "cpu"),
            partial(self._distances, settings, kernels),
            tiling.budget(device, holds_cells=bool(dense) or kernels is None),
        )
        return *with_comparable_times(x, y, self.is_timed), work

    def _distances(
        self, settings: Settings, kernels: ModuleType | None, x: Side, y: Side, pairing: Pairing
    ) -> Tensor:
        tile, solve = Tile.of(x, y, pairing, settings), partial(fused.distances, kernels=kernels)
        n, m = tile.n, tile.m
        insert, delete = checked_prices(self.insert, "insert", n), checked_prices(self.delete, "delete", n)
        if self.kind == "edit":
            return solve(tile, insert, delete)
        if self.cost in ASYMMETRIC_COSTS:
            free = torch.zeros_like(delete)
            return solve(tile, free, delete).minimum(solve(tile.swapped(), free, delete))
        # Under a symmetric cost, the cheaper direction is the one that deletes from the shorter sequence.
        return solve(tile, delete * (n > m), delete * (n <= m))

    def _normalized(self, distance: Tensor, n: Tensor, m: Tensor) -> Tensor:
        if self.normalize is None:
            return distance
        shorter, longer = (length.to(distance.dtype) for length in (n.minimum(m), n.maximum(m)))
        normalization = normalization_of(self.kind, self.normalize)
        return normalized(distance, shorter, longer, 1, self.delete, normalization).to(distance.dtype)


def _require_hierarchy(given: Hierarchy | None, needed: Hierarchy | None) -> None:
    if given != needed:
        raise ValueError(
            "the sets must hold just the ancestors that the measure gives them: make the batches with "
            "Collate(X, hierarchy=measure.hierarchy)"
        )
