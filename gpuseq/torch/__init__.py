"""A differentiable edit distance for PyTorch, and models trained with it.

    batches -> set_costs -> module          sets or embeddings to a cost for each pair of sets
                              |
                         functional         checks; the prices of insertion and deletion
                              |
                             ops            the custom operator and its derivatives
                           /  |  \\
                        cpu  cuda  plain
"""

from gpuseq.extras import needs_extra

with needs_extra("torch", "gpuseq.torch"):
    from gpuseq.torch.batches import Collate as Collate
    from gpuseq.torch.batches import SetBatch as SetBatch
    from gpuseq.torch.embedding.encoder import SequenceEncoder as SequenceEncoder
    from gpuseq.torch.embedding.training import fit_encoder as fit_encoder
    from gpuseq.torch.functional import soft_alignment as soft_alignment
    from gpuseq.torch.functional import soft_edit_distance as soft_edit_distance
    from gpuseq.torch.module import SoftEditDistance as SoftEditDistance
