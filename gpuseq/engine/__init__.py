"""Plans tiles, runs them on the back ends, and reduces each as it arrives.

    Sequences --Job--> Blocks --tiles--> Backend --gains--> distances --> matrix, neighbours or disk

`job` checks a request and turns any tile of it into distances. `tiles` cuts it up. `runner` spreads the
tiles over threads and devices. `matrix`, `neighbors` and `disk` are the reductions, and `remote` has the
twins of the first two for a Dask cluster.
"""
