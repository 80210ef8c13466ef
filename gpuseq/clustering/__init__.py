"""Clustering: sequences come in, and a `Summary` of their clusters goes out.

`pam` is k-medoids on a matrix, and `medoids` on any number of sequences. `methods` puts the algorithms
behind one signature, `summary` runs one and describes its clusters, and `report` makes that a page.
"""
