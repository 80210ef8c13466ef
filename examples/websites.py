"""Cluster websites by their visitors, where Jaccard and overlap fail and lift with a minimum support works.

A million people each follow at most one topic. Every topic has a large portal, and small blogs whose
readers all use that portal. Everyone uses the search engine. Each blog has a few strays from any topic.
"""

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

import gpuseq

PEOPLE = 1_000_000
TOPICS = ["chess", "cooking", "cycling", "jazz"]
FOLLOWERS, BLOGS, READERS, STRAYS = 10_000, 6, 100, 8

rng = np.random.default_rng(0)
visitors, truth = {"search engine": range(PEOPLE)}, ["none"]
for number, topic in enumerate(TOPICS):
    followers = np.arange(number * FOLLOWERS, (number + 1) * FOLLOWERS)
    visitors[f"{topic} portal"] = followers
    for blog in range(BLOGS):
        readers = rng.choice(followers, READERS, replace=False)
        visitors[f"{topic} blog {blog}"] = np.union1d(
            readers, rng.integers(len(TOPICS) * FOLLOWERS, size=STRAYS)
        )
    truth += [topic] * (1 + BLOGS)
sites = gpuseq.pack({name: [people] for name, people in visitors.items()})


def cluster(title: str, similarity: np.ndarray, least: float) -> None:
    """Link the sites that are at least this similar, and say what the connected groups are."""
    linkage = AgglomerativeClustering(None, metric="precomputed", linkage="single", distance_threshold=0.5)
    groups = linkage.fit_predict(similarity < least)
    sizes = np.bincount(groups)
    score = adjusted_rand_score(truth, groups)
    print(f"{title:<26} ARI {score:5.2f}   groups: {len(sizes):2}, the largest of {sizes.max():2} sites")


# A blog is a hundredth of its portal, just as a portal is of the search engine: no threshold parts the two.
for least in (0.02, 0.005):
    cluster(f"Jaccard >= {least}", gpuseq.set_similarity(sites), least)

# Every site lies inside the search engine, which so joins them all.
cluster("overlap >= 0.9", gpuseq.set_similarity(sites, kind="overlap"), 0.9)

# Lift leaves the search engine at 1, which is chance. But a few strays are more than chance gives a small
# blog, so they join topics, until a minimum support drops them.
for min_support in (0, 10):
    lift = gpuseq.set_similarity(sites, kind="raw_lift", universe=PEOPLE, min_support=min_support)
    cluster(f"lift >= 2, min_support={min_support}", lift, 2)

estimate, low, high = gpuseq.bootstrap_lift(sites[2:3], sites, universe=PEOPLE, seed=0)
print(f"\nRaw lift of {sites.ids[2]}, with its 95% interval:")
for other in (0, 1, 3, 2 + BLOGS):
    print(f"  {sites.ids[other]:<16} {estimate[0, other]:6.1f}   {low[0, other]:.1f} to {high[0, other]:.1f}")
