"""The soft edit distance between sequences of sets, or of set embeddings, as a module."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gpuseq.torch.batches import Batch, DenseBatch, SetBatch
from gpuseq.torch.checks import Lengths, at_least_float32, checked_gamma, checked_lengths, require, within
from gpuseq.torch.functional import soft_edit_distance
from gpuseq.torch.set_costs import SET_COSTS, set_cost

EMBEDDING_COSTS = ("cosine", "euclidean")
# Cells whose costs are made at once: few enough for a CPU's cache, and enough to fill a GPU.
CPU_TILE, DEVICE_TILE = 1 << 20, 1 << 27


class SoftEditDistance(nn.Module):
    """A differentiable `gpuseq.distance`, which it meets as `gamma` falls.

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
        self.gamma, self.divergence, self.learn_weights = checked_gamma(gamma), divergence, learn_weights
        self.insert, self.delete = insert, delete
        self._weights = _stored_weights(item_weights, learn_weights)
        # A `SetBatch` holds no floats, so its results take the type that the module was cast to.
        self._precision = nn.Buffer(torch.empty(0), persistent=False)

    @property
    def item_weights(self) -> Tensor | None:
        """The weights in use."""
        if self._weights is None:
            return None
        return self._weights.exp() if self.learn_weights else self._weights.clamp(min=0)

    def extra_repr(self) -> str:
        shown = ("kind", "cost", "gamma", "normalize", "divergence")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def forward(
        self, a: Tensor | SetBatch, b: Tensor | SetBatch, lengths_a: Lengths = None, lengths_b: Lengths = None
    ) -> Tensor:
        """The distance from `a[i]` to `b[i]`, of shape (batch,)."""
        x, y = self._batches(a, b, lengths_a, lengths_b)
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
        x, y = self._batches(a, b, lengths_a, lengths_b)
        distance = self._all_pairs(x, y)
        if self.divergence:
            own_x = distance.diagonal() if b is None else self._paired(x, x)
            own_y = own_x if b is None else self._paired(y, y)
            distance = distance - (own_x[:, None] + own_y) / 2
        return self._normalized(distance, x.lengths[:, None], y.lengths)

    def _batches(
        self, a: Tensor | SetBatch, b: Tensor | SetBatch | None, lengths_a: Lengths, lengths_b: Lengths
    ) -> tuple[Batch, Batch]:
        x = self._batch(a, lengths_a, "a")
        y = x if b is None else self._batch(b, lengths_b, "b")
        if isinstance(x, SetBatch) and isinstance(y, SetBatch) and x.vocabulary != y.vocabulary:
            raise ValueError("a and b have different vocabularies: make both with one Collate(X, Y)")
        if x.item_count != y.item_count:
            raise ValueError(f"a has a width of {x.item_count:,} and b of {y.item_count:,}")
        if self._weights is not None and len(self._weights) != x.item_count:
            raise ValueError(f"there are {len(self._weights):,} item weights for {x.item_count:,} items")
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
        def tile(x: Batch, y: Batch) -> Tensor:
            return self._distance(self._costs(x, y), x.lengths, y.lengths)

        if len(x.lengths) * x.longest * y.longest <= _tile_cells(x):
            return tile(x, y)
        groups = _similar(torch.maximum(x.lengths, y.lengths).square(), _tile_cells(x))
        distances = torch.cat([tile(x.select(rows), y.select(rows)) for rows in groups])
        return distances[torch.cat(groups).argsort()]

    def _all_pairs(self, x: Batch, y: Batch) -> Tensor:
        def tile(x: Batch, y: Batch) -> Tensor:
            rows, columns = len(x.lengths), len(y.lengths)
            cost = self._costs(x.joined(), y.joined()).reshape(rows, x.longest, columns, y.longest)
            lengths = x.lengths.repeat_interleave(columns), y.lengths.repeat(rows)
            return self._distance(cost.transpose(1, 2).flatten(0, 1), *lengths).view(rows, columns)

        if len(x.lengths) * x.longest * len(y.lengths) * y.longest <= _tile_cells(x):
            return tile(x, y)
        groups_x, groups_y = (_similar(side.lengths, _tile_cells(x) ** 0.5) for side in (x, y))
        parts_x, parts_y = [x.select(rows) for rows in groups_x], [y.select(rows) for rows in groups_y]
        distances = torch.cat([torch.cat([tile(p, q) for q in parts_y], 1) for p in parts_x])
        return distances[torch.cat(groups_x).argsort()][:, torch.cat(groups_y).argsort()]

    def _costs(self, x: Batch, y: Batch) -> Tensor:
        types = [side.values.dtype for side in (x, y) if isinstance(side, DenseBatch)]
        dtype = torch.float64 if torch.float64 in (types or [self._precision.dtype]) else torch.float32
        with torch.autocast(x.lengths.device.type, enabled=False):
            return set_cost(self.cost, x, y, self.item_weights, self.universe, dtype)

    def _distance(self, cost: Tensor, n: Tensor, m: Tensor) -> Tensor:
        if self.kind == "edit":
            return soft_edit_distance(cost, n, m, gamma=self.gamma, insert=self.insert, delete=self.delete)
        distance = soft_edit_distance(cost, n, m, gamma=self.gamma, insert=0, delete=self.delete)
        return distance - self.delete * (n - m).clamp(min=0)

    def _normalized(self, distance: Tensor, n: Tensor, m: Tensor) -> Tensor:
        if self.normalize == "length":
            divisor = torch.maximum(n, m) if self.kind == "edit" else torch.minimum(n, m)
            return (distance / divisor.clamp(min=1)).where((n > 0) & (m > 0), (n != m).to(distance.dtype))
        if self.normalize == "metric":
            # The magnitude keeps the divisor positive where the soft distance is negative.
            return 2 * distance / (self.delete * (n + m).clamp(min=1).to(distance.dtype) + distance.abs())
        return distance


def _stored_weights(weights: Tensor | ArrayLike | None, learn: bool) -> Tensor | None:
    if weights is None:
        if learn:
            raise ValueError("learn_weights needs item_weights to start from, such as torch.ones(items)")
        return None
    values = at_least_float32(torch.as_tensor(weights), "item_weights", "items")
    if not (values.isfinite() & (values > 0 if learn else values >= 0)).all():
        raise ValueError(f"item_weights must be finite and {'positive' if learn else 'not negative'}")
    if learn:
        return nn.Parameter(values.detach().log())
    return weights if isinstance(weights, nn.Parameter) else nn.Buffer(values)


def _tile_cells(batch: Batch) -> int:
    return CPU_TILE if batch.lengths.device.type == "cpu" else DEVICE_TILE


def _similar(sizes: Tensor, budget: float) -> list[Tensor]:
    """Groups of positions with similar sizes. Padded to its largest, each is within the budget, or is one."""
    ordered, order = sizes.sort(descending=True)
    listed, groups, start = ordered.tolist(), [], 0
    while start < len(listed):
        count = max(1, int(budget // max(1, listed[start])))
        groups.append(order[start : start + count])
        start += count
    return groups
