import numpy as np
import pytest

import gpuseq
from gpuseq.datasets import make_sequences
from gpuseq.torch import SequenceEncoder
from tests.command_line import CommandError, run

TRAIN = "train data.json --dimensions 8 --steps 2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gpuseq.write(make_sequences(15, length=4, set_size=2, drift=[50, -50], seed=0), "data.json")
    (tmp_path / "new.json").write_text('{"ann": [["tea"], []], "007": []}')
    SequenceEncoder("ab", 4).save("old.npy")
    return tmp_path


def test_train_then_embed(folder):
    assert "3 held-out sequences against 27" in run(f"{TRAIN} -o model --normalize length").stdout
    encoder = SequenceEncoder.load("model")
    assert encoder.measure == gpuseq.Measure(normalize="length")
    assert "no embedding of its own for 1 of the 1 items" in run("embed model new.json -o vectors.npy").stderr
    np.testing.assert_array_equal(np.load("vectors.npy"), encoder.encode(gpuseq.read("new.json")))
    [ids] = folder.glob("vectors.ids.*")
    assert ids.read_text().split()[-2:] == ["ann", "007"]


def test_train_shows_the_baselines_and_goes_on_from_a_model():
    run(f"{TRAIN} -o first --normalize length")
    shown = run("train data.json --steps 2 --from-model first -o second").stdout
    for words in "position histogram", "before this training", "to the true neighbours", "the faster way":
        assert words in shown
    second = SequenceEncoder.load("second")
    assert (second.measure, second.dimensions) == (gpuseq.Measure(normalize="length"), 8)


def test_train_from_labels():
    assert "accuracy with the learned item weights" in run(f"{TRAIN} -o model --from-labels").stdout
    assert len(set(SequenceEncoder.load("model").measure.item_weights.values())) > 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN} -o data.json", "input"),
        (f"{TRAIN} -o old.npy --from-model old.npy", "input"),
        (f"{TRAIN} -o absent/model", "cannot write"),
        ("train new.json -o old.npy", "at least 3"),
        ("train new.json -o old.npy --from-labels", "no labels"),
        ("embed data.json new.json -o old.npy", "not a gpuseq model"),
        ("embed absent new.json -o old.npy", "no file absent"),
        ("embed old.npy new.json -o old.npy", "input"),
        ("embed old.npy new.json -o vectors.csv", r"\.npy"),
    ],
)
def test_a_refusal_changes_no_file(folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(CommandError, match=message):
        run(line)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
