"""gpuseq beside its peers on the real files, one thread each: the tables of docs/peers.md.

python -m benchmarks.peers [traminer faiss-TMS faiss-retail matrices] [--chart FILE]

"matrices" is the race with TanaT, Sequenzo and edist, and draws the chart.
"""

import argparse
import io
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import squareform

import gpuseq
from benchmarks.common import best_seconds, cells, data_folder, hardware, markdown, real
from benchmarks.environment import PEERS, ROOT, rerun_among_peers
from benchmarks.traminer import traminer
from gpuseq import Sequences

PARTS = ("traminer", "faiss-TMS", "faiss-retail", "matrices")
# The peers' table grows with the square of the distinct sets: at 8,000 it takes Sequenzo 1 GB.
SAMPLE_SETS = (1000, 2000, 4000, 8000)
LONG_ENOUGH, BUDGET = 0.3, 0.25
WHOLE, SAME = "gpuseq", "gpuseq, sample"
TABLES = {
    "Groceries": (
        "Groceries_dataset.csv",
        {"sequence": "transaction_number", "time": "date", "item": "items"},
    ),
    "Synthea": ("synthea-conditions.csv", {"sequence": "PATIENT", "time": "START", "item": "CODE"}),
}

ours = partial(gpuseq.cdist, backend="cpu", workers=1)


def sample(X: Sequences, sets: int) -> Sequences:
    """Random sequences, at least two, with about so many sets between them."""
    rows = np.random.default_rng(0).permutation(len(X))
    return X[rows[: max(2, np.searchsorted(X.lengths[rows].cumsum(), sets))]]


def rate(X: Sequences, call: Callable[[], object]) -> float:
    return cells(X) / best_seconds(call, BUDGET) / 1e9


def require_agreement(name: str, theirs: np.ndarray, expected: np.ndarray) -> None:
    theirs = np.asarray(theirs)
    theirs = squareform(theirs) if theirs.ndim == 1 else theirs
    # TanaT adds in float32, so its error grows with the distance.
    np.testing.assert_allclose(
        theirs, expected, rtol=1e-4, atol=1e-4, err_msg=f"{name} disagrees with gpuseq"
    )


def race(X: Sequences) -> dict[str, float]:
    """G cells/s. A peer gets larger samples until a call is slow, and is credited with its last."""
    from benchmarks.rivals import RIVALS, States

    rates, running = {}, dict(RIVALS)
    for sets in SAMPLE_SETS:
        states = States(sample(X, sets))
        for name, prepare in list(running.items()):
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                call = prepare(states)
                start = time.perf_counter()
                theirs = call()
                seconds = time.perf_counter() - start
                if seconds > LONG_ENOUGH or sets == SAMPLE_SETS[-1]:
                    del running[name]
                    rates[name] = rate(states.X, call) if seconds < 0.5 else cells(states.X) / seconds / 1e9
            require_agreement(name, theirs, ours(states.X))
    whole, same = rate(X, partial(ours, X)), rate(states.X, partial(ours, states.X))
    return {WHOLE: whole, SAME: same} | {name: rates[name] for name in RIVALS}


def context(X: Sequences) -> list[float]:
    """G cells/s at the file's lengths: gpuseq and RapidFuzz on one item of each set, and DTW on numbers."""
    from dtaidistance import dtw
    from rapidfuzz import process
    from rapidfuzz.distance import Levenshtein

    X = sample(X, 60_000)
    texts = ["".join(chr(min(map(X.item_codes.get, members), default=0)) for members in sets) for sets in X]
    gpuseq_call = partial(ours, gpuseq.pack(texts))
    rapidfuzz_call = partial(process.cdist, texts, texts, scorer=Levenshtein.distance, dtype=np.float32)
    require_agreement("RapidFuzz", rapidfuzz_call(), gpuseq_call())
    few, rng = sample(X, SAMPLE_SETS[-1]), np.random.default_rng(0)
    series = [rng.normal(size=length) for length in few.lengths]
    dtw_call = partial(dtw.distance_matrix_fast, series, compact=True, parallel=False, use_pruning=False)
    return [rate(X, gpuseq_call), rate(X, rapidfuzz_call), rate(few, dtw_call)]


def warm_up(X: Sequences) -> None:
    """Compile every kernel before anything is timed."""
    from benchmarks.rivals import RIVALS, States

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        for prepare in RIVALS.values():
            prepare(States(sample(X, 200)))()


def rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:#.2g}"


def draw(races: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    ax = figure.subplots()
    colours = {"gpuseq": "tab:blue", "TanaT": "tab:orange", "Sequenzo": "tab:green", "edist": "tab:purple"}
    for name in next(iter(races.values())):
        peer = name.split()[0].rstrip(",")
        hollow = name == SAME or name.endswith("call")
        style = {"edgecolors": colours[peer], "facecolors": "none" if hollow else colours[peer]}
        marker = "osD^"[list(colours).index(peer)]
        ax.scatter([rates[name] for rates in races.values()], list(races), marker=marker, label=name, **style)
    ax.set(xscale="log", xlabel="G cells/s on one thread (more is faster)", axisbelow=True)
    ax.invert_yaxis()
    ax.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def matrices(folder: Path, chart: Path) -> None:
    files = real() | {name: gpuseq.read(folder / file, **columns) for name, (file, columns) in TABLES.items()}
    print(hardware(), "; ", ", ".join(map(" ".join, PEERS.items())), "\n", sep="", flush=True)
    warm_up(files["MathOverflow"])
    races = {name: race(X) for name, X in files.items()}
    rows = []
    for name, rates in races.items():
        best = max(value for rival, value in rates.items() if rival not in (WHOLE, SAME))
        lead = f"{rates[WHOLE] / best:.0f}x", f"{rates[SAME] / best:.0f}x"
        rows.append([name, *map(rounded, rates.values()), *lead])
    print(markdown(["File", *rates, "Lead", "Lead, same sample"], rows), "\n", flush=True)
    draw(races, chart)

    header = ["File's lengths", "gpuseq, one-item sets", "RapidFuzz, Levenshtein", "dtaidistance, DTW"]
    print(markdown(header, ([name, *map(rounded, context(X))] for name, X in files.items())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--chart", type=Path, default=ROOT / "docs" / "images" / "peers.png")
    given, folder = parser.parse_args(), data_folder()
    if set(given.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if folder is None:
        sys.exit("Set GPUSEQ_DATA to the folder of real data files.")
    if "traminer" in given.parts:
        print(traminer(folder), "\n", flush=True)
    if searched := [part.removeprefix("faiss-") for part in given.parts if part.startswith("faiss-")]:
        # The peers' environment has neither FAISS nor torch.
        from benchmarks.vector_search import vector_search

        print(vector_search(searched), "\n", flush=True)
    if "matrices" in given.parts:
        rerun_among_peers("benchmarks.peers", "matrices", f"--chart={given.chart}")
        matrices(folder, given.chart)


if __name__ == "__main__":
    main()
