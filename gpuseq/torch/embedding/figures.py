"""An encoder's results on held-out sequences, beside those of the baselines, in numbers and in words."""

import numpy as np
from numpy.typing import NDArray

from gpuseq.torch.embedding.evaluation import accuracy, nearest, recall, rms_error

NEIGHBORS, SHORTLIST = 10, 100
_RIVALS = {
    "start": "the model before this training",
    "position_histogram": "the position histogram (sparse)",
    "projected_histogram": "the position histogram, projected",
    "histogram": "the item histogram (sparse)",
}


def ranking_figures(
    exact: NDArray, cosines: NDArray, rivals: dict[str, NDArray], labels: tuple[NDArray, NDArray] | None
) -> dict[str, float]:
    """The figures of the model's `cosines`, and under their names those of its `rivals`."""
    figures: dict[str, float] = {"queries": exact.shape[0], "database": exact.shape[1]}
    for name, matrix in {"": cosines, **rivals}.items():
        found = nearest(-matrix, SHORTLIST)
        figures[_key(name, "recall_at_10")] = recall(exact, found[:, :NEIGHBORS])
        figures[_key(name, "recall_at_100")] = recall(exact, found)
        if labels is not None:
            figures[_key(name, "accuracy")] = accuracy(-matrix, *labels)
    return figures | {"training_helped": not _unbeaten(figures)}


def error_figures(exact: NDArray, predicted: NDArray) -> dict[str, float]:
    neighbors = nearest(exact, NEIGHBORS)
    return {
        "distance_error": rms_error(exact, predicted),
        "neighbor_distance_error": rms_error(
            *(np.take_along_axis(m, neighbors, 1) for m in (exact, predicted))
        ),
        "distance_spread": float(exact.std()),
    }


def _key(rival: str, score: str) -> str:
    return f"{rival}_{score}" if rival else "accuracy_of_vectors" if score == "accuracy" else score


def _unbeaten(figures: dict[str, float]) -> list[str]:
    """The rivals that do at least as well as the model: by accuracy if there were labels, else by recall."""
    scores = ["accuracy"] if "accuracy_of_vectors" in figures else ["recall_at_10", "recall_at_100"]
    names = [name for name in ("", *_RIVALS) if _key(name, scores[0]) in figures]
    totals = {name: sum(figures[_key(name, score)] for score in scores) for name in names}
    return [name for name in names if name and totals[name] >= totals[""]]


def described(figures: dict[str, float]) -> str:
    if "queries" not in figures:
        return "No sequences were held out, so there are no figures."
    headings = {"recall_at_10": "in 10", "recall_at_100": "in 100", "accuracy": "3-NN accuracy"}
    scores = [score for score in headings if _key("", score) in figures]
    lines = [
        f"{figures['queries']:,} held-out sequences against {figures['database']:,} from training:",
        f"  {'Recall of the 10 true neighbours':35}" + "".join(f"{headings[score]:>15}" for score in scores),
    ]
    for name, title in {"": "this model", **_RIVALS}.items():
        if _key(name, scores[0]) in figures:
            lines.append(f"  {title:35}" + "".join(f"{figures[_key(name, score)]:15.3f}" for score in scores))
    others = {
        "neighbor_distance_error": "RMS error of the predicted distances to the true neighbours",
        "distance_error": "RMS error of all predicted distances",
        "distance_spread": "standard deviation of the exact distances",
        "accuracy_before": "3-NN accuracy of the exact measure, before learning",
        "accuracy_after": "3-NN accuracy with the learned item weights",
    }
    lines += [f"{figures[key]:9.3f}  {text}" for key, text in others.items() if key in figures]
    if unbeaten := _unbeaten(figures):
        lines.append(f"Training did not help: {_RIVALS[unbeaten[0]]} does at least as well.")
    elif "training_helped" in figures:
        lines.append("Training helped: the model beats each of the others.")
    return "\n".join(lines)
