"""Into what a job's tiles go. A `Job` and an `Executor` come in, and the caller's result goes out.

`matrix` keeps every distance in an array, and `store` on disk. `neighbors` keeps those under a cut-off,
through `search` and its `collectors`. `means` keeps sums by group.
"""
