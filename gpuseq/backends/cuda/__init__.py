"""The recurrence on NVIDIA GPUs: blocks come in, and distances, survivors or sums come back to the host.

    backend --> sweeps --> kernels/gains.cu
       |          |- parts, layout, strips      which sequences lie in which lanes, and their bitmasks
       |          `- sources, formulas          how the kernel gets `w`
       |- selection --> screening               a search's cut-offs and survivors
       `- transfers                             results on their way to the host

`devices` says which GPUs may be used, after `check` has tried them. `gpu` holds one's queue and memory, and
`runtime` is the one door to CuPy.
"""
