"""The rules by which prepared values are kept."""

import numpy as np

from gpuseq.support.prepared import Prepared


def test_a_value_is_built_again_only_when_what_it_depends_on_changes():
    for get in Prepared().get, Prepared().get_bulky:
        built = []
        for measure in "aabba":
            get("name", lambda measure=measure, built=built: built.append(measure), measure)
        assert built == list("aba")


def test_bulky_values_of_all_parts_share_a_budget_and_the_least_recently_used_goes(tune):
    tune(prepared_bytes=20)
    whole, built = Prepared(), []
    parts = {name: Prepared(whole) for name in "abc"}
    for name in "abacab":
        parts[name].get_bulky("panel", lambda name=name: built.append(name) or (np.zeros(1), 7))
    assert built == list("abcb")


def test_each_gpu_has_a_budget_of_its_own(tune):
    class Gpu:
        prepared_bytes = 8

    tune(prepared_bytes=0)
    prepared, built, first, second = Prepared(), [], Gpu(), Gpu()
    for place in [first, second, None] * 2:
        prepared.get_bulky("strips", lambda place=place: built.append(place) or np.zeros(1), on=place)
    assert built == [first, second, None, None]
