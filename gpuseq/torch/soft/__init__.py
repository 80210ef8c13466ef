"""The soft edit distance: batches or cost matrices come in, and differentiable distances go out.

    module                       `inputs` checks the two sides, and `weighting` holds the item weights
      |
    tiling                       pairs of similar lengths, a `tile` at a time
      |
    fused  ------------------>   functional     where no fused kernel serves: the costs as a tensor
      |                              |
      |                             ops         the custom operator and its derivatives
    cpu, cuda                    cpu, cuda, plain

The costs are written once, in `set_costs`. Torch runs them, and `slopes` traces them into the fused kernels.
"""
