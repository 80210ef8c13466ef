"""The recurrence on the processor's vector units, compiled by Numba: blocks come in and gains go out.

`backend` deals a tile's pairs to three kernels. `sweep` takes most, with one side laid out as a `panel`.
`batches` takes short pairs and `pairs` long ones, where they share no panel. All get their gains from
`sources`, fed by the intersections of `counts`. `bounds` spares a search most pairs.
"""
