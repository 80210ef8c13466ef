"""The soft edit distance between sequences of sets, or of set embeddings, as a module."""

from collections.abc import Mapping
from functools import partial

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gpuseq.measure import Measure
from gpuseq.measure.costs import ASYMMETRIC_COSTS, COSTS
from gpuseq.measure.scoring import normalization_of, normalized
from gpuseq.support.checks import require_known
from gpuseq.torch.batches import Batch, DenseBatch, SetBatch
from gpuseq.torch.soft import tiling
from gpuseq.torch.soft.checks import (
    Lengths,
    at_least_float32,
    checked_gamma,
    checked_lengths,
    require,
    widest_float,
    within,
)
from gpuseq.torch.soft.functional import soft_edit_distance
from gpuseq.torch.soft.set_costs import set_cost

EMBEDDING_COSTS = ("cosine", "euclidean")


class SoftEditDistance(nn.Module):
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
    """

    def __init__(
        self,
        kind: str = "edit",
        cost: str = "jaccard",
        *,
        gamma: float = 1.0,
        insert: float | Tensor = 1,
        delete: float | Tensor = 1,
        normalize: str | None = None,
        divergence: bool = False,
        item_weights: Tensor | ArrayLike | None = None,
        learn_weights: bool = False,
        universe: int | None = None,
    ) -> None:
        super().__init__()
        self.kind, self.cost, self.normalize, self.universe = kind, cost, normalize, universe
        self.insert, self.delete = insert, delete
        self._check_measure(weighted=item_weights is not None)
        self.gamma, self.divergence = checked_gamma(gamma), divergence
        weights = _checked_weights(item_weights, learn_weights)
        self.log_weights = (
            nn.Parameter(weights.detach().log()) if weights is not None and learn_weights else None
        )
        if isinstance(item_weights, nn.Parameter) and not learn_weights:
            self.weights = item_weights
        else:
            self.register_buffer("weights", None if learn_weights else weights)
        # A `SetBatch` holds no floats, so its results take the type that the module was cast to.
        self._precision = nn.Buffer(torch.empty(0), persistent=False)

    def _check_measure(self, weighted: bool) -> None:
        """The soft distance obeys the rules of `Measure`, and a few of its own."""
        require_known("kind", self.kind, ("edit", "partial"))
        require_known("cost", self.cost, (*COSTS, "euclidean"))
        steps = self.insert, self.delete
        insert, delete = (step.item() if isinstance(step, Tensor) else step for step in steps)
        if callable(insert) or callable(delete):
            raise TypeError("insert and delete must be numbers or tensors")
        hard_cost = "cosine" if self.cost == "euclidean" else self.cost
        Measure(self.kind, hard_cost, insert, delete, self.normalize, {} if weighted else None, self.universe)
        if self.kind == "partial" and isinstance(self.insert, Tensor):
            raise ValueError("partial distance takes no insert cost: insertion is free")
        learning = any(isinstance(step, Tensor) and step.requires_grad for step in steps)
        if self.normalize == "metric" and learning and self.insert is not self.delete:
            raise ValueError(
                'normalize="metric" needs equal insert and delete: to learn them, give both one tensor'
            )

    @property
    def item_weights(self) -> Tensor | None:
        """The weights in use."""
        if self.log_weights is not None:
            return self.log_weights.exp()
        return None if self.weights is None else self.weights.clamp(min=0)

    def extra_repr(self) -> str:
        shown = ("kind", "cost", "gamma", "normalize", "divergence")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def forward(
        self, a: Tensor | SetBatch, b: Tensor | SetBatch, lengths_a: Lengths = None, lengths_b: Lengths = None
    ) -> Tensor:
        """The distance from `a[i]` to `b[i]`, of shape (batch,)."""
        x, y = self._comparable(self._batch(a, lengths_a, "a"), self._batch(b, lengths_b, "b"))
        if len(x.lengths) != len(y.lengths):
            raise ValueError(
                f"a has {len(x.lengths)} sequences and b has {len(y.lengths)}; cdist compares all pairs"
            )
        distance = self._paired(x, y)
        if self.divergence:
            distance = distance - (self._paired(x, x) + self._paired(y, y)) / 2
        return self._normalized(distance, x.lengths, y.lengths)

    def cdist(
        self,
        a: Tensor | SetBatch,
        b: Tensor | SetBatch | None = None,
        lengths_a: Lengths = None,
        lengths_b: Lengths = None,
    ) -> Tensor:
        """The distance from each sequence of `a` to each of `b` (by default, of `a`): (len(a), len(b))."""
        if b is None and lengths_b is not None:
            raise ValueError("lengths_b is given without b; the lengths of a go in lengths_a")
        x = self._batch(a, lengths_a, "a")
        x, y = self._comparable(x, x if b is None else self._batch(b, lengths_b, "b"))
        distance = tiling.all_pairs(self._costs, self._distance, x, y)
        if self.divergence:
            own_x = distance.diagonal() if b is None else self._paired(x, x)
            own_y = own_x if b is None else self._paired(y, y)
            distance = distance - (own_x[:, None] + own_y) / 2
        return self._normalized(distance, x.lengths[:, None], y.lengths)

    def _comparable(self, x: Batch, y: Batch) -> tuple[Batch, Batch]:
        if isinstance(x, SetBatch) and isinstance(y, SetBatch) and x.vocabulary != y.vocabulary:
            raise ValueError("a and b have different vocabularies: make both with one Collate(X, Y)")
        if x.item_count != y.item_count:
            raise ValueError(f"a has a width of {x.item_count:,} and b of {y.item_count:,}")
        if (weights := self.item_weights) is not None and len(weights) != x.item_count:
            raise ValueError(f"there are {len(weights):,} item weights for {x.item_count:,} items")
        return x, y

    def _batch(self, given: Tensor | SetBatch, lengths: Lengths, name: str) -> Batch:
        if isinstance(given, SetBatch):
            if lengths is not None:
                raise ValueError(f"{name} is a SetBatch, which has its own lengths")
            return given
        if not isinstance(given, Tensor):
            raise TypeError(f"{name} must be a tensor or a batch from Collate, got {type(given).__name__}")
        values = at_least_float32(given, name, "batch", "length", "width")
        batch, longest, _ = values.shape
        checked = checked_lengths(lengths, f"lengths_{name}", batch, longest, values.device)
        if lengths is not None:
            values = values.where(within(checked, longest)[:, :, None], 0)
        if self.cost not in EMBEDDING_COSTS:
            require(
                (values >= 0) & (values <= 1),
                f'the memberships of {name} must lie in [0, 1]; embeddings take cost="cosine" or "euclidean"',
            )
        return DenseBatch(values, checked)

    def _paired(self, x: Batch, y: Batch) -> Tensor:
        return tiling.paired(self._costs, self._distance, x, y)

    def _costs(self, x: Batch, y: Batch) -> list[Tensor]:
        """The (batch, n, m) costs of replacing x by y and, where partial distance needs them, y by x."""
        types = [side.values.dtype for side in (x, y) if isinstance(side, DenseBatch)]
        dtype = torch.float64 if torch.float64 in (types or [self._precision.dtype]) else torch.float32
        with torch.autocast(x.lengths.device.type, enabled=False):
            costs = [set_cost(self.cost, x, y, self.item_weights, self.universe, dtype)]
            if self.kind == "partial" and self.cost in ASYMMETRIC_COSTS:
                costs.append(set_cost(self.cost, y, x, self.item_weights, self.universe, dtype).mT)
        return costs

    def _distance(self, costs: list[Tensor], n: Tensor, m: Tensor) -> Tensor:
        solve = partial(soft_edit_distance, lengths_a=n, lengths_b=m, gamma=self.gamma)
        if self.kind == "edit":
            return solve(costs[0], insert=self.insert, delete=self.delete)
        if len(costs) == 2:
            forth = solve(costs[0], insert=0, delete=self.delete)
            return forth.minimum(solve(costs[1], insert=self.delete, delete=0))
        # Under a symmetric cost, the cheaper direction is the one that deletes from the shorter sequence.
        a_is_shorter = (n <= m).to(widest_float(n.device))
        return solve(costs[0], insert=self.delete * (1 - a_is_shorter), delete=self.delete * a_is_shorter)

    def _normalized(self, distance: Tensor, n: Tensor, m: Tensor) -> Tensor:
        if self.normalize is None:
            return distance
        shorter, longer = (length.to(distance.dtype) for length in (n.minimum(m), n.maximum(m)))
        normalization = normalization_of(self.kind, self.normalize)
        return normalized(distance, shorter, longer, 1, self.delete, normalization).to(distance.dtype)


def _checked_weights(weights: Tensor | ArrayLike | None, learn: bool) -> Tensor | None:
    if weights is None:
        if learn:
            raise ValueError("learn_weights needs item_weights to start from, such as torch.ones(items)")
        return None
    if isinstance(weights, Mapping):
        raise TypeError("item_weights are given by position: convert a mapping with Collate.weights")
    values = at_least_float32(torch.as_tensor(weights), "item_weights", "items")
    if not (values.isfinite() & (values > 0 if learn else values >= 0)).all():
        raise ValueError(f"item_weights must be finite and {'positive' if learn else 'not negative'}")
    return values
