"""The study reproduces the independent figures."""

import numpy as np
import pytest

from benchmarks import study


@pytest.mark.parametrize(("name", "amount"), study.GENERATED_TASKS)
def test_generated_tasks_match_the_independent_figures(name, amount):
    assert study.generated_task(name, amount) == pytest.approx(
        study.GENERATED_TASKS[name, amount][1], abs=0.04
    )


@pytest.mark.parametrize("name", study.REAL_TASKS)
def test_real_tasks_match_the_independent_figures(data, name):
    assert study.real_task(name) == pytest.approx(study.REAL_TASKS[name], abs=0.04)


def test_in_the_study_recency_falls_more_steeply_as_the_decay_shrinks(tmp_path, capsys):
    study.recency(tmp_path)
    rows = [line.split("|") for line in capsys.readouterr().out.strip().splitlines()[2:]]
    *falling, flat = (np.array(row[2].split(","), float) for row in rows)
    assert (np.diff(falling) < 0).all()
    assert (np.diff(np.ptp(falling, axis=1)) > 0).all()
    assert np.ptp(flat) < 0.005
    assert (tmp_path / "study-recency.png").read_bytes().startswith(b"\x89PNG")
