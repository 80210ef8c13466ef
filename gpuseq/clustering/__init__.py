"""Clusters of sequences, and what to say about them.

    pam -> medoids -> methods -> summary -> report

`pam` is k-medoids on a matrix, and `medoids` on any number of sequences. `methods` puts the algorithms
behind one signature, `summary` runs one and describes its clusters, and `report` makes that a page.
"""
