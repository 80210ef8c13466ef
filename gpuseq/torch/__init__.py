"""PyTorch: sequences come in as `batches`; `soft` gives distances with gradients, and `embedding` vectors."""

from typing import TYPE_CHECKING, Any

from gpuseq.support.extras import needs_extra

with needs_extra("torch", "gpuseq.torch"):
    from gpuseq.torch.batches import Collate, SetBatch
    from gpuseq.torch.soft.functional import soft_alignment, soft_edit_distance
    from gpuseq.torch.soft.module import SoftEditDistance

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
