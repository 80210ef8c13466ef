"""A differentiable edit distance for PyTorch, and models trained with it.

    batches -> set_costs -> module          sets or embeddings to a cost for each pair of sets
                              |
                         functional         checks; the prices of insertion and deletion
                              |
                             ops            the custom operator and its derivatives
                           /  |  \\
                        cpu  cuda  plain
"""

from typing import TYPE_CHECKING, Any

from gpuseq.extras import needs_extra

with needs_extra("torch", "gpuseq.torch"):
    from gpuseq.torch.batches import Collate as Collate
    from gpuseq.torch.batches import SetBatch as SetBatch
    from gpuseq.torch.functional import soft_alignment as soft_alignment
    from gpuseq.torch.functional import soft_edit_distance as soft_edit_distance
    from gpuseq.torch.module import SoftEditDistance as SoftEditDistance

if TYPE_CHECKING:
    from gpuseq.torch.embedding.encoder import SequenceEncoder as SequenceEncoder
    from gpuseq.torch.embedding.training import fit_encoder as fit_encoder

_ENCODER_NAMES = ("SequenceEncoder", "fit_encoder")
__all__ = ["Collate", "SetBatch", "SoftEditDistance", "soft_alignment", "soft_edit_distance", *_ENCODER_NAMES]


def __getattr__(name: str) -> Any:
    """The encoder loads on first use, so that the soft distance needs torch alone."""
    if name not in _ENCODER_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("torch", name):
        from gpuseq.torch.embedding import training
    return getattr(training, name)


def __dir__() -> list[str]:
    return __all__
