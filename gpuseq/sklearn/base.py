"""What the estimators share."""

from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from gpuseq.measure import MeasureLike, as_measure
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack


class SequenceTransformer(TransformerMixin, BaseEstimator):
    """A transformer whose input is ragged, and not a table of features."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform. `X` is packed once, and a symmetric measure computes each pair only once."""
        X = X if self.__sklearn_tags__().input_tags.pairwise else pack(X)
        return self.fit(X, y).transform(X)

    def _training_set(self, X: SequencesLike, y: Any) -> Sequences:
        X = pack(X)
        if not len(X):
            raise ValueError(f"{type(self).__name__} needs at least one sequence to fit")
        if y is not None and (labels := y.shape[0] if hasattr(y, "shape") else len(y)) != len(X):
            raise ValueError(f"there are {len(X):,} sequences but {labels:,} labels")
        return X


class MeasuringTransformer(SequenceTransformer):
    """A transformer that computes distances."""

    def __init__(self, measure: MeasureLike, backend: str, workers: int | None, progress: bool) -> None:
        self.measure, self.backend, self.workers, self.progress = measure, backend, workers, progress

    def _bulk(self) -> dict[str, Any]:
        """The keywords for `cdist` and the searches."""
        engine = {"backend": self.backend, "workers": self.workers, "progress": self.progress}
        return {"measure": as_measure(self.measure), **engine}
