"""Choose a measure by cross-validation, then cluster with it and give new sequences their segment."""

from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

import gpuseq
from gpuseq.datasets import Normal, make_sequences
from gpuseq.sklearn import KMedoids, NeighborsTransformer

# Both classes hold the same items. One moves up through them over time, and the other down.
X = make_sequences(
    200, length=Normal(12, 3), set_size=5, item=Normal(50, 4), n_items=100, drift=[30, -30], seed=0
)
train, test = train_test_split(X, stratify=X.labels, random_state=0)

classifier = Pipeline(
    [("graph", NeighborsTransformer(3)), ("knn", KNeighborsClassifier(3, metric="precomputed"))]
)
measures = ["bag", "partial", gpuseq.Measure(normalize="length")]
search = GridSearchCV(classifier, {"graph__measure": measures}, cv=3).fit(train, train.labels)
for measure, score in zip(measures, search.cv_results_["mean_test_score"], strict=True):
    print(f"{score:.2f}  {measure}")
print(f"Accuracy on held-out sequences: {search.score(test, test.labels):.2f}")

segments = KMedoids(2, measure=search.best_params_["graph__measure"], random_state=0).fit(train)
print(f"ARI of their segments: {adjusted_rand_score(test.labels, segments.predict(test)):.2f}")
for medoid in segments.medoids_:
    print(f"A medoid runs from {sorted(medoid[0])} to {sorted(medoid[-1])}")
