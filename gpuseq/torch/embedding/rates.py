"""Which parameters of an encoder learn, and how fast."""

import math
from typing import NamedTuple

from torch import Tensor

from gpuseq.sequences import Sequences
from gpuseq.torch.embedding.base import Encoder
from gpuseq.torch.embedding.descent import Rates
from gpuseq.torch.embedding.encoder import SequenceEncoder


class Pace(NamedTuple):
    """The rates of the large parts are divided by the steps, so that more steps do not overfit them."""

    networks: float
    projection: float  # times the root of the pool's size
    codes: float  # times their typical value


# A measure depends on places and sizes, and codes that moved would only learn the training set by heart.
BY_MEASURE = Pace(networks=0.02, projection=0.0008, codes=0)
# Classes depend more on which items there are.
BY_CLASS = Pace(networks=0.004, projection=0.008, codes=2.3)
# A model that has been trained before moves this much more slowly.
GOING_ON = 0.3
# In a user's module, a parameter's rate is this share of its typical value, and at least the second number.
MODULE_SHARE, LEAST_MODULE_RATE = 0.03, 1e-3


def learning_rates(encoder: Encoder, pool: Sequences, steps: int) -> tuple[Rates, Rates]:
    """For Adam, and for the small matrices that take orthogonal steps."""
    learners = {name: p for name, p in encoder.named_parameters() if p.requires_grad and p.numel()}
    if not isinstance(encoder, SequenceEncoder):
        return [([p], max(MODULE_SHARE * _typical(p), LEAST_MODULE_RATE)) for p in learners.values()], []
    pace, steps = BY_MEASURE if pool.labels is None else BY_CLASS, max(steps, 100)
    large = {
        "projection": pace.projection * math.sqrt(len(pool)) / steps,
        "table": pace.codes * _typical(encoder.table) / steps,
    }
    rates: Rates = []
    matrices: Rates = []
    for name, parameter in learners.items():
        if rate := large.get(name, pace.networks) * (1 if encoder.is_untrained else GOING_ON):
            is_gate_matrix = name.endswith("weight") and not name.startswith("summary")
            (matrices if is_gate_matrix else rates).append(([parameter], rate))
    return rates, matrices


def _typical(parameter: Tensor) -> float:
    return parameter.detach().float().norm().item() / math.sqrt(parameter.numel())
