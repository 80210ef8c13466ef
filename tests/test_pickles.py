"""What users pickled with a released version loads and works. Never regenerate the files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import gpuseq

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


@pytest.fixture
def kept():
    return pickle.loads((Path(__file__).parent / "pickles" / "0.1.0.pickle").read_bytes())


def test_sequences_and_a_weighted_measure(kept):
    X, measure = kept["sequences"], kept["measure"]
    assert (X.ids[1], X.labels[1], X[0]) == ("c1", 1, [{"item 0", "milk"}])
    assert X.explicit_ids
    assert measure == gpuseq.Measure(normalize="length", item_weights={"milk": 0.25, "item 1": 2.5})
    assert gpuseq.cdist(X, measure=measure).tolist() == kept["matrix"]


@pytest.mark.parametrize("name", ["distances", "neighbors", "bag", "medoids"])
def test_fitted_estimators(kept, name):
    found = kept["estimators"][name].transform(kept["sequences"][:4])
    np.testing.assert_array_equal(csr_array(found).toarray(), kept["transformed"][name])
