"""What is written reads back; what is mangled reads or gets one of our own errors."""

import random
import traceback
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from tests.io.helpers import COLUMNS, by_id, exactly, read_saved
from tests.io.test_tables import SAVED
from tests.io.test_text_formats import SPELLINGS

JSON_VALUES = [
    st.integers(1, 9),
    st.integers(),
    st.text(max_size=3),
    st.sampled_from([7, "7", "007", 2.5, True]),
]
OTHER_VALUES = [
    st.sampled_from([(1, ("a",)), frozenset({2}), b"\xff", date(2024, 1, 31), Decimal("1.10"), 2**70])
]


def nested(items, least=0):
    return st.lists(
        st.lists(st.lists(items, min_size=least, max_size=4), min_size=least, max_size=4), max_size=4
    )


@st.composite
def collections(draw, kinds):
    sequences = draw(nested(draw(st.sampled_from(kinds))))
    size = len(sequences)
    column = st.none() | st.one_of([st.lists(kind, min_size=size, max_size=size) for kind in kinds])
    return gpuseq.pack(sequences, draw(column), draw(column) if size else None)


@pytest.mark.parametrize("format", ["parquet", "spmf", "json", "jsonl"])
@given(data=st.data())
def test_whole_formats_keep_everything(tmp_path, format, data):
    X = data.draw(collections(JSON_VALUES if "json" in format else JSON_VALUES + OTHER_VALUES))
    gpuseq.write(X, path := tmp_path / f"a.{format}")
    assert exactly(gpuseq.read(path)) == exactly(X)


@pytest.mark.parametrize("format", ["csv", "tsv"])
@given(nested(st.text("a07=@'\",;\t\né ", min_size=1, max_size=5).filter(lambda s: s == s.strip()), least=1))
def test_event_tables_read_back(tmp_path, format, sequences):
    X = gpuseq.pack(sequences, ids=[f"={row}" for row in range(len(sequences))])
    gpuseq.write(X, path := tmp_path / f"a.{format}")
    assert by_id(gpuseq.read(path)) == by_id(X)


@given(nested(st.integers(0, 99)).filter(lambda sequences: sequences and all(sequences)))
def test_benson_and_baskets_read_back(tmp_path, sequences):
    def listed(values, separator):
        return separator.join(map(str, values))

    benson = [
        f"{listed(map(len, s), ',')};{listed((i for items in s for i in items), ',')}" for s in sequences
    ]
    baskets = [
        listed([row, time, len(items), *items], " ")
        for row, sequence in enumerate(sequences)
        for time, items in enumerate(sequence)
    ]
    for lines in benson, baskets[::-1]:
        assert list(read_saved(tmp_path, "a.txt", "\n".join(lines))) == list(gpuseq.pack(sequences))


def test_plain_spmf_is_written_plainly(tmp_path):
    gpuseq.write([[[9, 2], []], []], path := tmp_path / "a.txt")
    assert path.read_text() == "2 9 -1 -1 -2\n-2\n"


def test_parquet_layout_version_1_opens_and_a_later_one_is_refused(tmp_path):
    columns, path = {"id": ["a"], "sets": [[['"7"', "7"], ['{"tuple": [1]}']]]}, tmp_path / "a.parquet"
    pq.write_table(pa.table(columns, metadata={"gpuseq": '{"version": 1, "json": ["sets"]}'}), path)
    assert by_id(gpuseq.read(path)) == {"a": [{"7", 7}, {(1,)}]}
    pq.write_table(pa.table(columns, metadata={"gpuseq": '{"version": 3}'}), path)
    with pytest.raises(ValueError, match="upgrade"):
        gpuseq.read(path)


@pytest.mark.parametrize(
    ("name", "items"), [("a.parquet", [object()]), ("a.json", [(1, 2)]), ("a.csv", [7, "7"]), ("a.doc", [1])]
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, items):
    (path := tmp_path / name).write_text("old")
    with pytest.raises((TypeError, ValueError), match=r"cannot|merge"):
        gpuseq.write([[items]], path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


SAMPLES = SPELLINGS | {
    "extras.spmf": '@ITEM=1=a\n@GPUSEQ={"version": 1, "ids": [{"tuple": [1]}], "items": [2]}\n1 -1 -2\n',
    "events.jsonl": '{"customer": 1, "date": "31/1/24", "sku": [1]}\n' * 2,
    "quotes.csv": SAVED["quotes"],
    "digits.csv": SAVED["%d%m%Y"],
    "lists.csv": "customer,date,sku\na,2024-W02,\"['x', 'y']\"\nb,2024-W10,[]\n",
    "wide.csv": "id,m1,m2\np1,a;b,c\np2,a,\n",
    "ratings.dat": "1::10::5::1362370009\n2::10::5::1362370010\n",
    "words.txt": "1;10;tea;jam\n1;11;tea\n",
    "patterns.txt": "1 -1 2 -1 #SUP: 4\n1[5] -1 #SUP: 3\n",
    "clock.csv": SAVED["%m/%d/%Y %I:%M:%S %p"],
}
OPTIONS = {
    "wide.csv": {"sequence": "id", "steps": "m1:m2", "item_separator": ";"},
    "ratings.dat": {"sequence": 0, "item": 1, "time": 3},
}
SCRAPS = [
    *(bytes([byte]) for byte in b' \n\r\0\xff,;:"[]{}()<>-@=%9.'),
    b"",
    b"-1",
    b"-2",
    b"null",
    b"9" * 5000,
]


@pytest.mark.parametrize("name", SAMPLES)
def test_mangled_files_raise_only_our_own_errors(tmp_path, name):
    rng, errors = random.Random(0), []
    options = OPTIONS.get(name, COLUMNS if "customer" in SAMPLES[name] else {})
    for _ in range(300):
        content = bytearray(SAMPLES[name].encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randint(0, len(content))
            content[start : start + rng.choice([0, 1, 1, 3, 99])] = rng.choice(SCRAPS)
        try:
            read_saved(tmp_path, name, bytes(content), **options)
        except ValueError as error:
            errors.append(error)
    assert errors
    for error in errors:
        assert name in str(error) or "item_separator=" in str(error)
        origin = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
        assert "gpuseq" in Path(origin.filename).parts, error
        assert origin.line.startswith("raise"), error


def test_a_parquet_file_of_several_batches_keeps_its_sets_and_the_order_of_its_items(tmp_path):
    rng, count = np.random.default_rng(0), 30_000
    # New items keep coming, and about one code in ten repeats within its set.
    codes = np.arange(count * 100) // 1000 + rng.integers(50, size=count * 100)
    X = gpuseq.Sequences.from_codes(
        np.full(count, 10), np.full(count * 10, 10), codes, range(codes.max() + 1)
    )
    assert X[-1] == list(map(frozenset, codes[-100:].reshape(10, 10).tolist()))
    gpuseq.write(X, tmp_path / "large.parquet")
    back = gpuseq.read(tmp_path / "large.parquet")
    assert back.items == tuple(dict.fromkeys(X.codes.tolist()))
    assert np.array_equal(back.set_offsets, X.set_offsets)
    assert list(back[::997]) == list(X[::997])


def test_a_label_that_stored_sequences_lack_is_refused_only_if_it_could_be_a_misspelling(tmp_path):
    path = tmp_path / "stored.parquet"
    gpuseq.write(gpuseq.pack([[{1}], [{2}]], labels=["a", "b"]), path)
    assert gpuseq.read(path, label="segment").labels.tolist() == ["a", "b"]
    pq.write_table(pq.read_table(path).append_column("segment", [["x", "y"]]), path)
    assert gpuseq.read(path, label="Segment").labels.tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="no column 'segmnet'"):
        gpuseq.read(path, label="segmnet")
