"""With what a tile is computed: two blocks and a gain rule come in, and what a reduction needs goes out.

`numpy`, `cpu` and `cuda` all follow `protocol` and give the same bits. `choice` picks among them. Read
`numpy` first: it is the algorithm at its plainest.
"""


class BackendUnavailableError(RuntimeError):
    """The message says why, and what would cure it."""
