"""The recurrence on the processor's vector units, compiled by Numba: blocks come in and gains go out.

`backend` shares a tile's pairs among three kernels. `sweep` takes most, with one side laid out as a `panel`.
Where a panel would not pay, `batches` takes the short pairs and `pairs` the long ones. `counts` finds the
intersection sizes, and `sources` turns them into gains. `patches` does so only for sets that share an item,
and `timing` lowers gains by time.

A search by query has kernels of its own. `histograms` bounds one query against a whole corpus, `one_to_many`
scores it against chosen candidates, and `queries` joins the two.
"""
