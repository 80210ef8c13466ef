"""Whether clusters are right, how they are judged, and how long they take: for docs/clustering.md.

python -m benchmarks.clustering [planted] [chance] [explained] [compare] [speed]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

import gpuseq
from benchmarks.common import (
    REAL_FILES,
    best_seconds,
    data_folder,
    fresh,
    hardware,
    in_fresh_process,
    markdown,
)
from benchmarks.shapes import look_alike
from gpuseq.clustering.chance import dealt
from gpuseq.clustering.discrepancy import explained as share_explained
from gpuseq.clustering.distances import Distances
from gpuseq.clustering.linkage import cut, merge_tree
from gpuseq.clustering.methods import AUTO, BY_LENGTH
from gpuseq.sklearn import KGroups, KMedoids
from tests.clustering.planted import pathways

FILES = {name: (file, {}) for name, file in REAL_FILES.items()} | {
    "TaFeng": ("TaFeng.json", {}),
    "mvad": ("mvad.csv", {"sequence": "id", "steps": "Sep.93:Jun.99"}),
    "Groceries": (
        "Groceries_dataset.csv",
        {"sequence": "transaction_number", "time": "date", "item": "items"},
    ),
    "Synthea": ("synthea-conditions.csv", {"sequence": "PATIENT", "time": "START", "item": "DESCRIPTION"}),
}
DRAWS = 20
LARGE = 200_000


def real(*names: str, **options: str) -> Iterator[tuple[str, gpuseq.Sequences]]:
    for name in (names or FILES) if (folder := data_folder()) else ():
        file, own = FILES[name]
        yield name, gpuseq.read(folder / file, **own, **options)


def planted() -> str:
    """Default settings on data whose classes are known."""

    def row(name: str, draws: list[tuple[gpuseq.Sequences, list | None]]) -> list[str]:
        numbers, consensuses, agreements = [], [], []
        for X, truth in draws:
            found = gpuseq.cluster(X)
            numbers.append(len(found.clusters) == len(set(X.labels)))
            agreements.append(adjusted_rand_score(X.labels, found.labels))
            consensuses += [c.consensus.sets == truth[X.labels[c.medoid]] for c in found.clusters if truth]
        exact = f"{sum(consensuses)} of {len(consensuses)}" if consensuses else ""
        return [name, f"{sum(numbers)} of {len(draws)}", f"{min(agreements):.3f}", exact]

    drifts = [
        (gpuseq.datasets.make_sequences(500, drift=[50, -50], seed=seed), None) for seed in range(DRAWS)
    ]
    rows = [row("Drift 50", drifts)]
    for name, shrinking in (
        ("3 to 6 pathways, 100 sequences each", 1),
        ("The same, each a quarter smaller", 0.75),
    ):
        sizes = ([round(100 * shrinking**rank) for rank in range(3 + seed % 4)] for seed in range(2 * DRAWS))
        rows.append(row(name, [pathways(own, 100 + seed) for seed, own in enumerate(sizes)]))
    return markdown(["Task", "Right number", "Least ARI", "Consensus is the pathway"], rows)


def chance() -> str:
    """Default settings on each file, and on shuffled copies of it."""
    rows = []
    for name, X in real("mvad", "MathOverflow", "TMS", "retail", "Groceries"):
        found = gpuseq.cluster(X)
        copies = (dealt(X, np.random.RandomState(seed)) for seed in range(DRAWS))
        wrong = sum(gpuseq.cluster(copy).beats_chance for copy in copies)
        figures = f"{found.explained:.4f}", f"{found.chance:.4f}", "yes" if found.beats_chance else "no"
        rows.append([name, len(found.clusters), *figures, f"{wrong} of {DRAWS}"])
    return markdown(
        ["File", "Clusters", "`explained`", "`chance`", "Beats chance", "Shuffled copies that do"], rows
    )


def explained() -> str:
    """What each method explains of the whole matrix, for each number of clusters that "auto" tries.

    The label -1 gives k-medoids one more group than was asked for, so it is shown with and without.
    """
    rows = []
    for name, X in real():
        whole = Distances(X, {"measure": BY_LENGTH})
        tree, shares = merge_tree(whole.matrix, "ward"), []
        for count in AUTO:
            groups, medoids = (model(count, random_state=0).fit(X) for model in (KGroups, KMedoids))
            labels = groups.labels_, cut(tree, count), medoids.transform(X).argmin(axis=1), medoids.labels_
            shares.append([share_explained(whole, own) for own in labels])
        least = min(own / max(ward, placed) for own, ward, placed, _ in shares)
        behind = [str(count) for count, (own, *_, noisy) in zip(AUTO, shares, strict=True) if noisy > own]
        figures = (f"{share:.4f}" for share in shares[AUTO.index(5)][:3])
        rows.append([name, *figures, f"{least:.3f}", ", ".join(behind)])
    return markdown(
        ["File", "k-groups", "Ward", "k-medoids", "Least ratio", "k at which -1 puts k-medoids ahead"], rows
    )


def compare() -> str:
    """On mvad, with the distances and 999 permutations."""
    rows = []
    for column, weighted in ("gcse5eq", False), ("male", False), ("gcse5eq", True):
        for (_, X), (_, weights) in zip(
            real("mvad", label=column), real("mvad", label="weight"), strict=True
        ):
            arguments = X.labels, weights.labels if weighted else None
            found = gpuseq.compare_groups(X, *arguments)
            seconds = best_seconds(lambda X=X, given=arguments: gpuseq.compare_groups(fresh(X), *given))
            figures = (
                f"{found.pseudo_f:.7g}",
                f"{found.pseudo_r2:.7g}",
                found.p_value,
                f"{seconds * 1000:.0f} ms",
            )
            rows.append([f"`{column}`{', weighted' * weighted}", *figures])
    return markdown(["Groups", "Pseudo F", "Pseudo R²", "p", "Time"], rows)


def _write_large(shape: str, path: Path) -> None:
    gpuseq.write(look_alike(shape, LARGE), path)


def _timed(folder: str, *arguments: object) -> tuple[str, str, str]:
    """A command's time, CPU time and peak memory. The last counts this process, which must be small."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "gpuseq", *map(str, arguments), "-q", "-o", f"{folder}/c.csv"],
        stdout=subprocess.DEVNULL,
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"gpuseq {arguments[0]} failed")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return (
        f"{time.perf_counter() - start:.1f} s",
        f"{usage.ru_utime + usage.ru_stime:.0f} s",
        f"{peak:.2f} GB",
    )


def speed() -> str:
    """The whole default command, from start-up to the report."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        inputs = {}
        for name in ("mvad", "TMS") if (data := data_folder()) else ():
            file, options = FILES[name]
            inputs[name] = [data / file, *(f"--{option}={value}" for option, value in options.items())]
        for shape in "TMS", "synthetic":
            in_fresh_process(_write_large, shape, path := Path(folder, f"{shape}.parquet"))
            inputs[f"{LARGE:,} like {shape}"] = [path]
        for name, given in inputs.items():
            rows.append([name, *_timed(folder, "cluster", *given, "--report", f"{folder}/r.html")])
    return markdown(["Sequences", "`cluster`, with the report", "CPU time", "Peak memory"], rows)


if __name__ == "__main__":
    print(hardware() + "\nGPUSEQ_DATA is not set, so the real files are left out." * (data_folder() is None))
    parts = {part.__name__: part for part in (speed, compare, planted, explained, chance)}
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name]()}", flush=True)
