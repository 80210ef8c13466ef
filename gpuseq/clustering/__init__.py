"""Clusters of sequences, and what to say about them.

    pam -> medoids -> methods -> summary -> report

`pam` is k-medoids on a matrix, and `medoids` on any number of sequences. `methods` puts the algorithms of
`gpuseq cluster` behind one call, `summary` describes their clusters, and `report` makes that a page.
"""
