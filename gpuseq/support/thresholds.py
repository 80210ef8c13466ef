"""The thresholds that choose a job's route, each with its reason. None changes the distance of a pair.

Work is counted in cells: one set compared with one set. Tests pass in other values through `using`, so that
small jobs take the routes of large ones.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@dataclasses.dataclass(frozen=True)
class Thresholds:
    # Which back end "auto" takes.
    small_pair_cells: int = 4096
    """`distance` scores a pair up to this size in plain Python, in less time than packing it would take."""
    always_numpy: float = 1000
    """So few cells take NumPy no longer than a call to compiled code."""
    numpy_allowance: float = 3e6
    """Small jobs stay on NumPy until together they have taken about as long as loading the CPU kernels."""
    worth_a_gpu: float = 2e8
    """Below this the CPU is done before a GPU would have the data."""
    pairs_for_a_gpu: int = 256
    """A pair gets one warp at most, so a few pairs leave a GPU idle, however long they are."""
    worth_another_gpu: float = 2e11
    """Each further GPU is opened only for this much more work, which is a tenth of a second's worth."""
    worth_threads: float = 2e7
    """Below this, starting threads takes longer than it saves."""

    # How gains reach the kernels.
    size_table_entries: int = 1 << 24
    """A cost that is no formula is tabulated by set size, if that takes at most 64 MB."""
    dense_matrix_cells: int = 1 << 21
    """Otherwise the host evaluates it for each cell of a tile. Past 16 MB of that, it scans row by row."""
    panel_index_bytes: int = 24 << 20
    """A CPU panel indexes its items by rows of bits up to this size, and the rarer ones by lists."""
    hits_per_cell: float = 0.06
    """Where two sets share fewer items than this on average, the CPU scores only those that share any."""
    gpu_direct_vocabulary: int = 8192
    """Up to here a GPU strip has bitmasks for every item, 1 MB in all, which saves a look-up for each."""
    gpu_small_share: float = 0.2
    """Sequences of small sets get the quickest kernel if they hold this share of a block. Fewer are not worth
    the launches and the padding."""

    # What is computed once, or skipped.
    worth_merging: float = 1e7
    """A smaller matrix is done sooner than its duplicate sequences are found."""
    distinct_share: float = 0.85
    """With a larger share of distinct sequences, spreading the results out again costs what merging saves."""
    merged_bytes: int = 256 << 20
    """The matrix of the distinct sequences is held beside the result, so it must be modest."""
    long_timed_pair: int = 2048
    """From this length on, a pair spans several strips, and each skips the sets that time rules out."""
    worth_bounding: tuple[float, float] = (50, 10_000)
    """In a corpus of fewer sequences or sets than these, a bound saves less than trying it takes."""
    bound_share: float = 1.0
    """A search goes by query if a trial says that it takes at most this share of the time of whole tiles."""
    gpu_cells_a_nanosecond: float = 1000
    """What a GPU's whole tiles are taken to do, on paper, when they are weighed against that."""
    prepared_bytes: int = 160 << 20
    """The kernels' own forms of one collection may take this much of the host's memory."""
    prepared_multiple: int = 16
    """Those of a corpus, which queries will meet again and again, may take this many times its own bytes."""

    # How a job is cut up.
    largest_tile: tuple[int, int, int] | None = None
    """Sequences, sets and items on a tile's side, beyond the limits that each back end states for itself."""
    chunk_sequences: int = 2000
    """The side of a Zarr chunk. Rows a power of two apart would compete for cache lines when transposed."""
    chunk_sets: int = 60_000
    """Long sequences get smaller chunks, so that a crash loses about a second."""
    pattern_cells: int = 1 << 18
    """`find` locates its matches in batches of this many cells, which stay in the processor's cache."""
    aligned_columns: int = 1 << 13
    """Sequences are aligned to a centre in batches of this many sets, to spread the cost of NumPy's calls."""
    aligned_stripe: int = 1 << 16
    """An alignment's gains are made this many cells at a time, which stay in the processor's cache."""
    aligned_cells: int = 1 << 28
    """An alignment keeps the choices of this many cells, in 64 MB. Any more are computed twice."""
    smallest_task: float = 1e6
    """Less than this is not worth sending to a Dask worker."""
    largest_task: float = 2e11
    """Some seconds of one core's work, so that unequal Dask workers finish together."""
    largest_message: int = 4 * 10**9
    """Dask frames its messages with msgpack, which counts bytes in 32 bits."""
    gpu_launch_cells: float = 2.0**29
    """A launch's most work for each multiprocessor: 25 to 60 ms, where a watchdog allows two seconds."""
    gpu_launch_packets: int = 1 << 18
    """Likewise, the most packets of eight items that one warp streams in a launch."""
    gpu_fewest_columns: int = 64
    """But fewer columns than this would not repay filling and draining a warp's wavefront."""
    gpu_queued_launches: int = 16
    """So many full launches may wait on a GPU. Ctrl-C waits for them: under a second even on a T4."""
    gpu_survivors: int = 1 << 24
    """The room in a GPU's list of a search's survivors, which takes 16 bytes for each."""
    soft_cpu_tile: int = 3 << 17
    """The soft distance takes this many cells at a time for each thread, so that they stay in its cache."""
    soft_busy_warps: int = 2048
    """About what fills a large GPU. A soft batch with fewer pairs spreads each over several warps."""

    # When clustering takes samples. Unlike all the others, the first three can change a result.
    clustering_matrix: int = 16_000
    """The most sequences whose matrix is held unasked: it takes 1 GB."""
    clustering_sample: int = 4000
    """A sample's matrix takes 64 MB, and a fraction of a second."""
    consensus_cells: float = 5e6
    """A consensus looks for its steps on a sample of about this much work, which can change it too."""
    clustering_trial: int = 2000
    """Shuffled copies and resamples are each clustered anew, so they hold at most this many sequences."""
    clustering_part: int = 4_000_000
    """Sequences are assigned in parts of about this many items and distances, to bound the working copies."""


_current = Thresholds()


def thresholds() -> Thresholds:
    return _current


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Run a block with other thresholds, in every thread of this process."""
    global _current
    before, _current = _current, dataclasses.replace(_current, **changes)
    try:
        yield
    finally:
        _current = before
