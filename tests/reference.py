"""The definitions, as plainly as possible: the textbook recurrence in exact fractions."""

import math
from fractions import Fraction

from hypothesis import strategies as st

from gpuseq import Measure


def with_ancestors(items, measure):
    parents, found = measure.hierarchy.parents if measure.hierarchy else {}, set(items)
    while above := {parent for item in found for parent in parents.get(item, ())} - found:
        found |= above
    return found


def time_cost(a, i, b, j, measure):
    """Sequences with no times count their positions."""
    s, t = (k if getattr(own, "times", None) is None else own.times[k] for own, k in ((a, i), (b, j)))
    apart = abs(Fraction(s) - Fraction(t))
    return (
        math.inf
        if measure.window is not None and apart > measure.window
        else Fraction(measure.time_cost) * apart
    )


def size(items, measure):
    weights = measure.item_weights or {}
    return sum(Fraction(weights.get(item, 1)) for item in items)


def set_cost(A, B, measure):
    A, B = with_ancestors(A, measure), with_ancestors(B, measure)
    c, p, q = size(set(A) & set(B), measure), size(set(A), measure), size(set(B), measure)
    if not p or not q:
        return Fraction(p != q)
    if callable(measure.cost):
        return Fraction(float(measure.cost(float(c), float(p), float(q))))
    if measure.cost == "lift":
        if not c or c == p == q:
            return Fraction(not c)
        U = measure.universe
        return 1 - Fraction(max(0, math.log(c * U / (p * q)) / math.log(U / c)))
    similarity = {
        "jaccard": c / (p + q - c),
        "dice": 2 * c / (p + q),
        "cosine": c / Fraction(math.sqrt(p * q)),
        "overlap": c / min(p, q),
        "containment": c / p,
    }
    return 1 - similarity[measure.cost]


def edit(a, b, measure, insert):
    def step(cost, items):
        return Fraction(
            float(cost(float(size(with_ancestors(items, measure), measure))) if callable(cost) else cost)
        )

    row = [Fraction(0)]
    for B in b:
        row.append(row[-1] + step(insert, B))
    for i, A in enumerate(a):
        above, row = row, [row[0] + step(measure.delete, A)]
        for j, B in enumerate(b):
            options = step(measure.delete, A) + above[j + 1], step(insert, B) + row[j]
            row.append(min(*options, above[j] + set_cost(A, B, measure) + time_cost(a, i, b, j, measure)))
    return row[-1]


def distance(a, b, measure="edit"):
    measure = Measure(measure) if isinstance(measure, str) else measure
    if measure.kind == "bag":
        return set_cost(set().union(*a), set().union(*b), measure)
    n, m = len(a), len(b)
    if measure.kind == "partial":
        d = min(edit(a, b, measure, 0), edit(b, a, measure, 0))
        if measure.normalize:
            return d / min(n, m) if n and m else Fraction(n != m)
        return d
    d = edit(a, b, measure, measure.insert)
    if measure.normalize == "metric":
        return 2 * d / (Fraction(measure.insert) * (n + m) + d) if n + m else d
    return d / max(n, m, 1) if measure.normalize else d


def tolerance(a, b, measure):
    """The stated error."""
    per_set = 1e-6 if measure.item_weights is None else 1e-4
    per_set += 1.4e-6 * bool(measure.time_cost)
    if callable(measure.insert) or callable(measure.delete):
        return 2 * per_set * (len(a) + len(b)) + 1e-12
    return per_set * max(1, min(len(a), len(b))) * (2 if callable(measure.cost) else 1)


def tversky(common, size_a, size_b):
    return 1 - common / (common + 0.8 * (size_a - common) + 0.2 * (size_b - common))


def hamming(common, size_a, size_b):
    return (size_a + size_b - 2 * common) / 4


def by_size(size):
    return 0.25 + size / 4


ITEMS = range(12)
sets = st.frozensets(st.sampled_from(ITEMS), max_size=8)
sequences = st.lists(sets, max_size=7)
collections = st.lists(sequences, max_size=6)
weights = st.dictionaries(st.sampled_from(ITEMS), st.sampled_from([0, 0.1, 0.37, 1, 2, 9.5]))


@st.composite
def measures(draw):
    """Every valid combination of options."""
    options = {"kind": draw(st.sampled_from(["edit", "edit", "partial", "bag"]))}
    costs = ["jaccard", "dice", "cosine", "overlap", "containment", "lift", tversky, hamming]
    options["cost"] = draw(st.sampled_from(costs))
    if options["cost"] == "lift":
        options["universe"] = draw(st.sampled_from([len(ITEMS), 1000]))
    else:
        options["item_weights"] = draw(st.none() | weights)
    if options["kind"] != "bag":
        steps = st.sampled_from([1, 1, 0, 0.3, 0.5, 2, 5000, by_size])
        options["delete"] = draw(steps)
        normalizations = [None, "length"]
        if options["kind"] == "edit":
            options["insert"] = draw(st.just(options["delete"]) | steps)
            if options["insert"] == options["delete"] not in (0, by_size):
                normalizations.append("metric")
        options["normalize"] = draw(st.sampled_from(normalizations))
    return Measure(**options)
