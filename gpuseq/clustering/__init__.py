"""Clustering: sequences come in, and a `Summary` of their clusters goes out.

`fitting` holds `cluster`, which takes these steps:

1. One of the `methods` fits clusters, with `kgroups`, `medoids` (and `pam`) or `linkage`. `distances` holds
   the matrices and samples that all steps share.
2. The result is a rule, in `segments`, that labels any sequence. `related` tells which get no cluster.
3. `discrepancy`, `chance`, `stability` and `profiles` judge and describe the clusters.
4. `summary` and `tables` put that in words, and `report` makes it a page.

`consensus` finds a cluster's typical pathway, and `comparison` tests groups that the user gives.
"""
