"""Piernik and Morzy's study of edit distance between sequences of sets, with its figures.

python -m benchmarks.study [--figures FOLDER]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.cluster import DBSCAN, AffinityPropagation
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

import gpuseq
from benchmarks.common import REAL_FILES, data_folder, hardware, markdown, real
from gpuseq import Measure, Sequences, plot
from gpuseq.datasets import Normal, make_sequences
from gpuseq.evaluation import knn_accuracies, stratified_tests
from gpuseq.sklearn import BagOfItems, KGroups

MEASURES = {"bag": Measure("bag"), "edit": Measure(), "edit by length": Measure(normalize="length")}
SPLITS, DRAWS, REVERSALS = 20, 5, 20
REPEAT = 0.6


def apart(name: str, mean: float, sd: float) -> Callable[[float], dict]:
    return lambda amount: {name: [Normal(mean - amount, sd), Normal(mean + amount, sd)]}


# What sets the two classes apart, and by which amounts.
SWEEPS = {
    "Item mean": (apart("item", 250, 50), [0, 5, 10, 15, 25]),
    "Length mean": (apart("length", 20, 4), [0, 2, 4, 6, 10]),
    "Set size mean": (apart("set_size", 20, 4), [0, 4, 8, 12, 16]),
    "Drift": (lambda amount: {"drift": [amount, -amount]}, [0, 25, 50, 75, 100]),
}
DECAYS = [1, 0.9, 0.7, 0.5, 0.3, 0.1]

# 3-NN accuracies: the authors' (bag, edit), then an independent reproduction's (all three).
GENERATED_TASKS = {
    ("Item mean", 10): ((0.974, 0.766), (0.97, 0.79, 0.81)),
    ("Length mean", 6): ((0.558, 0.849), (0.54, 0.87, 0.90)),
    ("Set size mean", 12): ((0.557, 0.622), (0.57, 0.68, 0.76)),
    ("Drift", 50): ((0.497, 0.920), (0.50, 0.94, 0.96)),
}
REAL_TASKS = {"Rocket League": (0.77, 0.90, 0.94), "chorales": (0.52, 0.92, 0.96)}


def matrices(X: Sequences) -> list[np.ndarray]:
    return [gpuseq.cdist(X, measure=measure) for measure in MEASURES.values()]


def accuracy(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """3-NN accuracy on each split. The sequences are shuffled so that no class wins the ties."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(labels))
    classes = np.unique(labels, return_inverse=True)[1][order]
    return knn_accuracies(matrix[np.ix_(order, order)], classes, stratified_tests(classes, SPLITS, rng), 3)


def accuracy_as_authors(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """In the authors' code the second to fourth nearest vote, with all that tie. Labels are 0 or 1."""
    found = []
    for test in stratified_tests(labels, SPLITS, np.random.default_rng(0)):
        distances = matrix[np.ix_(test, ~test)]
        second, fourth = np.sort(distances)[:, [1, 3]].T
        voters = (distances >= second[:, None]) & (distances <= fourth[:, None])
        found.append(np.mean((2 * voters @ labels[~test] > voters.sum(axis=1)) == labels[test]))
    return np.array(found)


def accuracies(draws: list[Sequences], vote: Callable = accuracy) -> np.ndarray:
    return np.mean([[vote(matrix, X.labels).mean() for matrix in matrices(X)] for X in draws], axis=0)


def half_reversed(X: Sequences, seed: int) -> Sequences:
    backward = np.random.default_rng(seed).permutation(len(X)) % 2
    return gpuseq.pack([x[::-1] if flip else x for x, flip in zip(X, backward, strict=True)], labels=backward)


def listed(values, digits: int = 3) -> str:
    return ", ".join(f"{value:z.{digits}f}" for value in values)


def generated_task(name: str, amount: float, vote: Callable = accuracy) -> np.ndarray:
    return accuracies(
        [make_sequences(500, **SWEEPS[name][0](amount), seed=seed) for seed in range(DRAWS)], vote
    )


def real_task(name: str) -> np.ndarray:
    X = real(name)[name]
    return accuracies([half_reversed(X, seed) for seed in range(REVERSALS)] if name == "chorales" else [X])


def published_tasks() -> None:
    def beside(independent: tuple, ours: np.ndarray) -> tuple[str, ...]:
        return listed(ours), listed(independent, 2), f"{abs(ours - independent).max():.3f}"

    rows = []
    for task, (authors, independent) in GENERATED_TASKS.items():
        as_authors = listed(generated_task(*task, accuracy_as_authors)[:2])
        rows.append(
            ("{}, {}".format(*task), *beside(independent, generated_task(*task)), listed(authors), as_authors)
        )
    if data_folder():
        rows += [(name, *beside(known, real_task(name)), "", "") for name, known in REAL_TASKS.items()]
    header = "Task", "gpuseq", "Independent", "Largest gap", "Authors", "gpuseq, voting as they do"
    print(markdown(header, rows), end="\n\n")


def canvas(rows: int, columns: int, height: float = 3.4, **sharing) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(12, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **sharing)


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=80)
    # A palette makes the file a third of the size.
    Image.open(path).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def mathoverflow(X: Sequences, folder: Path) -> None:
    short = X[X.lengths <= 200]
    matrix = gpuseq.cdist(short)
    clusters = DBSCAN(eps=10, min_samples=5, metric="precomputed").fit_predict(matrix)
    groups = {"noise" if c < 0 else c: short.lengths[clusters == c] for c in np.unique(clusters)}
    rows = [(name, f"{len(its):,}", f"{its.min()} to {its.max()}") for name, its in groups.items()]
    print(markdown(("DBSCAN cluster", "Users", "Lengths"), rows))
    longer = np.maximum.outer(short.lengths, short.lengths)
    pairs = np.triu_indices(len(short), 1)
    correlation = np.corrcoef(matrix[pairs], longer[pairs])[0, 1]
    print(f"\nCorrelation of a pair's distance with its longer length: {correlation:.4f}\n")

    figure, axes = canvas(1, 4, 2.7)
    plot.lengths(X, ax=axes[0]).set(title="lengths", yscale="log", ylim=(0.5, None))
    plot.heatmap(matrix, ax=axes[1]).set_title("edit")
    plot.heatmap(short, measure=MEASURES["edit by length"], ax=axes[3]).set_title("edit by length")
    plot.projection(matrix, clusters, ax=axes[2]).set_title("DBSCAN (-1 is noise)")
    save(figure, folder / "study-mathoverflow.png")


def two_sites(overflow: Sequences, exchange: Sequences, folder: Path) -> None:
    known = set(overflow.items)
    shares = np.array([len(bag & known) / len(bag) for (bag,) in exchange.bags()])
    chosen = exchange[np.argsort(-shares, kind="stable")[: len(overflow)]]
    X = gpuseq.pack(
        [sequence[:20] for sequence in overflow] + list(chosen),
        labels=np.repeat(["MathOverflow", "Math Stack Exchange"], len(overflow)),
    )
    tests = stratified_tests(np.repeat([0, 1], len(overflow)), SPLITS, np.random.default_rng(0))
    splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
    svm = cross_val_score(
        LinearSVC(random_state=0), BagOfItems().fit_transform(X), X.labels, cv=splits
    ).mean()
    kinds = "bag", "edit", "partial"
    scores = [score for name, score in gpuseq.evaluate(X).scores.items() if name in kinds]
    rows = [
        ("Linear SVM on bags", "0.998", "", listed([svm])),
        (
            "3-NN: bag, edit, partial",
            "0.999, 0.980, 0.990",
            "0.999, 0.978, 0.986",
            listed(s.accuracy for s in scores),
        ),
        ("2-medoids, ARI", "0.011, 0.192, 0.465", "", listed(s.ari for s in scores)),
        ("2-medoids, AMI", "0.008, 0.204, 0.384", "", listed(s.ami for s in scores)),
        ("2-groups, ARI", "", "", listed(s.kgroups_ari for s in scores)),
        ("2-groups, AMI", "", "", listed(s.kgroups_ami for s in scores)),
    ]
    print(markdown(("Method", "Authors", "Independent", "gpuseq"), rows), end="\n\n")

    figure, axes = canvas(1, 3)
    for kind, ax in zip(kinds, axes, strict=True):
        plot.projection(X, measure=kind, ax=ax).set_title(kind)
    save(figure, folder / "study-sites.png")


def affinity_agreement(matrix: np.ndarray, labels: np.ndarray) -> tuple[float, float, int]:
    model = AffinityPropagation(
        damping=0.9, max_iter=1000, convergence_iter=30, affinity="precomputed", random_state=0
    )
    clusters = model.fit_predict(-matrix)
    return (
        adjusted_rand_score(labels, clusters),
        adjusted_mutual_info_score(labels, clusters),
        clusters.max() + 1,
    )


def draw_accuracies(ax, amounts: list[float], splits: np.ndarray) -> None:
    """`splits` is indexed by amount, measure and split."""
    for name, means, spreads in zip(MEASURES, splits.mean(axis=2).T, splits.std(axis=2).T, strict=True):
        ax.errorbar(amounts, means, spreads, marker="o", markersize=4, capsize=2, label=name)


def sweeps(folder: Path) -> None:
    figure, axes = canvas(2, len(SWEEPS), 2.8, sharex="col", sharey="row")
    rows = []
    for (name, (settings, amounts)), (above, below) in zip(SWEEPS.items(), axes.T, strict=True):
        splits, agreements = [], []
        for amount in amounts:
            X = make_sequences(500, **settings(amount), seed=0)
            found = matrices(X)
            splits.append([accuracy(matrix, X.labels) for matrix in found])
            agreements.append([affinity_agreement(matrix, X.labels) for matrix in found])
        ari, ami, counts = np.transpose(agreements, (2, 0, 1))
        draw_accuracies(above, amounts, np.array(splits))
        below.plot(amounts, ami, marker="o", markersize=4)
        below.set(xlabel=f"{name}, down and up by", xticks=amounts)
        last = np.mean(splits[-1], axis=1), ari[-1], ami[-1]
        two_groups = (
            KGroups(2, measure="precomputed", random_state=0).fit_predict(matrix) for matrix in found
        )
        by_groups = listed(adjusted_rand_score(X.labels, groups) for groups in two_groups)
        rows.append((f"{name}, {amounts[-1]}", *map(listed, last), listed(counts[-1], 0), by_groups))
    axes[0, 0].set_ylabel("3-NN accuracy")
    axes[1, 0].set_ylabel("affinity propagation, AMI")
    axes[0, 0].legend()
    save(figure, folder / "study-sweeps.png")
    print(markdown(("End of the sweep", "3-NN", "ARI", "AMI", "Clusters", "2-groups, ARI"), rows), end="\n\n")


def recency(folder: Path) -> None:
    figure, (left, right) = canvas(1, 2)
    X = make_sequences(500, repeat=[REPEAT] * len(DECAYS) + [0], decay=[*DECAYS, 1], seed=0)
    names = np.array([*(f"decay {decay}" for decay in DECAYS), "no repeats"])
    lines = plot.recency(X, names[X.labels], ax=left).get_lines()
    curves = dict(zip(sorted(names), (line.get_ydata() for line in lines), strict=True))

    pairs = (make_sequences(500, repeat=REPEAT, decay=[1, decay], seed=0) for decay in DECAYS)
    splits = np.array([[accuracy(matrix, pair.labels) for matrix in matrices(pair)] for pair in pairs])
    draw_accuracies(right, DECAYS, splits)
    right.set(xlabel="the second class's decay; the first's is 1", ylabel="3-NN accuracy", xlim=(1.05, 0.05))
    right.legend()
    save(figure, folder / "study-recency.png")
    against = [*map(listed, splits.mean(axis=2)), ""]
    rows = [
        (name, listed(curves[name][[0, 1, 4, 9]]), cell) for name, cell in zip(names, against, strict=True)
    ]
    print(markdown(("Model", "Mean Jaccard at k = 1, 2, 5, 10", "3-NN against decay 1"), rows), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--figures", type=Path, default=Path("benchmarks/results"), help="where the pictures go"
    )
    folder, start = parser.parse_args().figures, time.perf_counter()
    folder.mkdir(parents=True, exist_ok=True)
    published_tasks()
    if data := data_folder():
        overflow = gpuseq.read(data / REAL_FILES["MathOverflow"], item_names=False)
        mathoverflow(overflow, folder)
        two_sites(overflow, gpuseq.read(data / REAL_FILES["TMS"]), folder)
    else:
        print("GPUSEQ_DATA is not set, so the real files are left out.\n")
    sweeps(folder)
    recency(folder)
    print(f"{time.perf_counter() - start:.0f} s on {hardware()}. The figures are in {folder}.")


if __name__ == "__main__":
    main()
