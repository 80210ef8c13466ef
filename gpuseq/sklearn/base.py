"""What the estimators share."""

import dataclasses
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from gpuseq.measure import KINDS, Measure, MeasureLike, as_measure
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import require_known
from gpuseq.weights import ItemWeights, idf

_PREFIX = "measure__"
_MEASURE_PARAMETERS = tuple(_PREFIX + field.name for field in dataclasses.fields(Measure))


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
    """A transformer that computes distances.

    Each field of its measure is a parameter too, such as `measure__cost`. With `idf`, `_training_set` fits
    the item weights, and `_bulk` uses them.
    """

    # Estimators that the first release pickled have no attribute of their own for this.
    idf = False

    def __init__(
        self, measure: MeasureLike, backend: str, workers: int | None, progress: bool, idf: bool = False
    ) -> None:
        self.measure, self.backend, self.workers, self.progress = measure, backend, workers, progress
        self.idf = idf

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep)
        if deep and (
            isinstance(self.measure, Measure) or (isinstance(self.measure, str) and self.measure in KINDS)
        ):
            measure = as_measure(self.measure)
            parameters |= {name: getattr(measure, name.removeprefix(_PREFIX)) for name in _MEASURE_PARAMETERS}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """A `Measure` is frozen, so its fields are set by replacing it, all at once."""
        fields = {name: parameters.pop(name) for name in list(parameters) if name.startswith(_PREFIX)}
        if fields:
            for name in fields:
                require_known("parameter", name, _MEASURE_PARAMETERS)
            given = as_measure(parameters.get("measure", self.measure))
            changed = dataclasses.replace(given, **{n.removeprefix(_PREFIX): v for n, v in fields.items()})
            if changed != given:
                parameters["measure"] = changed
        return super().set_params(**parameters)

    def _training_set(self, X: SequencesLike, y: Any) -> Sequences:
        X = super()._training_set(X, y)
        if self.idf:
            measure = as_measure(self.measure)
            if measure.item_weights is not None:
                raise ValueError("idf=True fits the item weights, so the measure must have none of its own")
            self.item_weights_ = ItemWeights(idf(X, measure.hierarchy))
        return X

    def _bulk(self) -> dict[str, Any]:
        """The keywords for `cdist` and the searches."""
        measure = as_measure(self.measure)
        if self.idf:
            measure = dataclasses.replace(measure, item_weights=self.item_weights_)
        return {
            "measure": measure,
            "backend": self.backend,
            "workers": self.workers,
            "progress": self.progress,
        }
