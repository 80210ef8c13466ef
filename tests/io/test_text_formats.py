import gzip

import pytest

import gpuseq
from tests.io.helpers import COLUMNS, by_id, read_saved

PLAIN = [[{1, 2}, {3}], [{2}, {2, 3}]]
SPELLINGS = {
    "benson.txt": "2,1;1,2,3\n1,2;2,2,3\n",
    "spaced.txt": "2, 1; 1, 2, 3\n\n1, 2; 2, 2, 3",
    "spmf.txt": "# a comment\n1 2 -1 3 -1 -2\n% another\n2 -1 2 3 -1 -2\n",
    "open.data": "1 2 -1 3\n2 -1 2 3\n",
    "timed.txt": "<0> 1(2) 2 -1 <5> 3 -1 -2\n<1> 2 -1 <2> 2(7) 3 -1 -2\n",
    "utility.txt": "1[4] 2[1] -1 3[2] -1 -2 SUtility:7\n2[1] -1 2[1] 3[1] -1 -2  SUtility:3\n",
    "prefixed.txt": "1 * -3 <0> 1 2 -1 <1> 3 -1 -2\n2 9 -3 <0> 2 -1 <1> 2 3 -1 -2\n",
    "baskets.txt": "2 10 2 2 3\n1 9 2 1 2\n1 10 1 3\n2 9 1 2\n",
    "lists.json": "[[[1, 2], [3]], [2, [2, 3]]]",
    "object.json": '{"a": [[1, 2], [3]], "b": [[2], [2, 3]]}',
    "splits.json": '{"train": {"u": [[1, 2], [3]]}, "test": [[[2], [2, 3]]]}',
    "lines.jsonl": '[[1, 2], [3]]\n\n{"sets": [[2], [2, 3]]}\n',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_format_is_recognised_however_it_was_saved(tmp_path, name):
    text = SPELLINGS[name]
    assert list(read_saved(tmp_path, name, text)) == PLAIN
    assert list(read_saved(tmp_path, name.upper(), "\ufeff" + text.replace("\n", "\r\n"))) == PLAIN
    assert list(read_saved(tmp_path, f"{name}.gz", gzip.compress(text.encode()))) == PLAIN
    assert list(read_saved(tmp_path, name, text.encode("utf-16"), encoding="utf-16")) == PLAIN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "1 2 3\n", "format="),
        ("a.txt", "", "no data"),
        ("a.txt", "1;1\n2,1;1,2", "line 2: its sizes promise 3 items"),
        ("a.txt", "1;1\n\n999999999999;1\n", "line 3"),
        ("a.txt", "1;1\n1,1", "line 2"),
        ("a.txt", "1;1\n#DIV/0!;2\n1;3", "line 2.*#DIV/0!"),
        ("a.txt", "1 -1 -2\n1 -1 2", "line 2: it does not end with -2"),
        ("a.txt", "1 -1 -2\n1 -1 -2 3 -1 -2", "line 2: '-2' is no item"),
        ("a.txt", "1 -1 -2\n1(2 -1 -2", "line 2"),
        ("a.txt", "1 1 1 A\n1 2 999999999999 B", "line 2"),
        ("a.txt", "1 1 1 A\n1 soon 1 B", "line 2: the time 'soon'"),
        ("a.json", "[[[1],\n[2]", "line 2"),
        ("a.json", "[" * 200_000, "too deep"),
        ("a.json", '{"a": [[1]], "a": [[2]]}', "'a' stands twice"),
        ("a.json", "[[[1, null]]]", "sequence 0, set 0"),
        ("a.json", '["abc"]', "not a list of sets"),
        ("a.jsonl", "[[1]]\n[[1", "line 2"),
        ("a.jsonl", "[[1]]\n\n7", "line 3"),
        ("a.jsonl", '{"id": 1, "time": 2, "items": [3]}', "its columns are 'id', 'time', 'items'"),
        ("a.txt", "é -1 -2".encode("cp1252"), "encoding="),
        ("a.txt", "1 -1 -2".encode("utf-16-le"), "encoding="),
        ("a.txt.gz", gzip.compress(b"1 -1 -2\n" * 99, mtime=0)[:-9], "gzip"),
        ("a.parquet", "PAR1", "Parquet"),
        ("a.xlsx", "PK", "workbook"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_files_are_refused_with_the_place_and_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_saved(tmp_path, name, content)


def test_tokens_stay_as_typed(tmp_path):
    X = read_saved(tmp_path, "a.txt", f"007 7 NA {2**70} -1 -1 -2\n-2\n")
    assert list(X) == [[{"007", 7, "NA", 2**70}, set()], []]


def test_spmf_names_never_merge_items(tmp_path):
    text = "@ITEM=1=a=b\n@ITEM=2=x\n@ITEM=3=x\n@ITEM=-1=|\n1 2 3 4 -1 -2"
    assert list(read_saved(tmp_path, "a.txt", text)) == [[{"a=b", "x (2)", "x (3)", 4}]]
    assert list(read_saved(tmp_path, "a.txt", text, item_names=False)) == [[{1, 2, 3, 4}]]


def test_spmf_classes(tmp_path):
    words, numbers = "4 a -1 b -1 -2\n5 b -1 -2\n", "4 1 -1 2 -1 -2\n5 2 -1 -2\n"
    X = read_saved(tmp_path, "a.dat", words)
    assert (list(X), X.labels.tolist()) == ([[{"a"}, {"b"}], [{"b"}]], [4, 5])
    assert read_saved(tmp_path, "a.dat", words, label="none")[1] == [{5, "b"}]
    assert read_saved(tmp_path, "a.dat", numbers).labels is None
    assert read_saved(tmp_path, "a.dat", numbers, label="first").labels.tolist() == [4, 5]


def test_benson_items_get_the_names_beside_them(tmp_path):
    names = tmp_path / "tags-element-labels.txt"
    names.write_text("1 set theory\n2 logic\n")
    assert read_saved(tmp_path, "tags-seqs.txt", "3;1,2,3")[0] == [{"set theory", "logic", 3}]
    assert read_saved(tmp_path, "tags-seqs.txt", "2;1,2", item_names=False)[0] == [{1, 2}]
    assert read_saved(tmp_path, "other.txt", "1;2", item_names=names)[0] == [{"logic"}]


def test_splits_and_files_that_repeat_ids_keep_every_sequence(tmp_path):
    X = read_saved(tmp_path, "splits.txt", '{"train": {"u": [[1]]}, "test": {"u": [[2]]}}')
    assert by_id(X) == {"train/u": [{1}], "test/u": [{2}]}
    (tmp_path / "a.json").write_text('{"u": [[1]]}')
    (tmp_path / "b.json").write_text('{"u": [[2], [1]]}')
    assert by_id(gpuseq.read(tmp_path / "*.json")) == {"a.json/u": [{1}], "b.json/u": [{2}, {1}]}


def test_json_records_of_events(tmp_path):
    rows = ['{"customer": "a", "date": 10, "sku": ["x", 7]}', '{"customer": "a", "date": 9, "sku": "007"}']
    for name, text in ("a.jsonl", "\n".join(rows)), ("a.json", f"[{', '.join(rows)}]"):
        assert by_id(read_saved(tmp_path, name, text, **COLUMNS)) == {"a": [{"007"}, {"x", 7}]}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing"):
        gpuseq.read(tmp_path / "nothing*.csv")


@pytest.mark.parametrize("name", ["part-0.json", "a.txt"])
def test_json_lines_under_another_name_and_with_other_keys(tmp_path, name):
    text = '{"id": "a", "age": 3, "sets": [[1]]}\n{"id": "b", "sets": []}\n'
    assert by_id(read_saved(tmp_path, name, text)) == {"a": [{1}], "b": []}


def test_a_table_in_json_is_not_taken_for_sequences(tmp_path):
    with pytest.raises(ValueError, match="not as records"):
        read_saved(tmp_path, "a.json", '{"columns": ["a", "b", "c"], "data": [[1, 1, "x"]]}')


def test_files_with_one_item_as_number_and_as_text_are_refused(tmp_path):
    (tmp_path / "1.spmf").write_text("7 -1 -2\n")
    (tmp_path / "2.json").write_text('[[["7"]]]')
    with pytest.raises(ValueError, match="text in some files"):
        gpuseq.read(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "1 -1 2 -1 #SUP: 4",
        "1 -1 2 -1 #SUP: 4 #SID: 0 1 2",
        "1 -1 2 -1  SUP: 4",
        "1 -1 2 -1#sup: 4",
        "1 -1 2 -1 Support: 4",
        "1 -1 2 -1 -2 utility=3",
        "1 -1 2 -1 # a comment",
        "1 -1 2 -1 -2 #UTIL: 3",
        "1[5] -1 2[7] -1 -2 Utility:1",
        "1[5] -1 2[7] -1 -2 SUtility: 12",
    ],
)
def test_the_figures_after_an_spmf_line_are_no_items(tmp_path, line):
    assert list(read_saved(tmp_path, "a.txt", line)) == [[{1}, {2}]]


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("1 6 -1 2 4 -1 3 3 , 5 2 -1 17 -1 0.6", ","),
        ("1 -1 2 -1 0.6", "0.6"),
        ("1 -1 ==> 2 -1", "==>"),
        ("1 -1 2, 3 -1 -2", "2,"),
        ("1 -1 2 -1 0.6 -2\n3 -1 1 -2", "0.6"),
    ],
)
def test_other_dialects_of_spmf_are_refused(tmp_path, line, token):
    with pytest.raises(ValueError, match=f"line 1: '{token}' is no item"):
        read_saved(tmp_path, "a.txt", line)


def test_codes_words_and_signs_are_still_spmf_items(tmp_path):
    assert read_saved(tmp_path, "a.txt", "428.0 250 -1 428.0")[0] == [{"428.0", 250}, {"428.0"}]
    assert read_saved(tmp_path, "a.txt", "so -1 , -1 #1 -1 -2")[0] == [{"so"}, {","}, {"#1"}]
    assert read_saved(tmp_path, "a.txt", "1 -1 + -1 # -1 -2")[0] == [{1}, {"+"}, {"#"}]
    assert read_saved(tmp_path, "a.txt", "a -1 #TAG: b -1 -2")[0] == [{"a"}, {"#TAG:", "b"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "1;10;2;tea;jam\n1;9;1;tea;\n"),
        ("a.txt", "1,10,2,tea,jam\n1,9,1,tea\n"),
        ("a.txt", "1 10 tea jam\n1 9 tea\n"),
        ("a.txt", "1;10;tea;jam\n1;9;tea\n"),
        ("a.baskets", "1\t10\ttea\tjam\n1\t9\ttea\n"),
    ],
)
def test_baskets_with_other_separators_or_no_size(tmp_path, name, text):
    assert by_id(read_saved(tmp_path, name, text)) == {1: [{"tea"}, {"tea", "jam"}]}


def test_numbers_are_baskets_with_no_size_only_if_the_format_is_named(tmp_path):
    text = "1 10 1 7\n1 11 5 6\n1 12 8\n"
    with pytest.raises(ValueError, match="line 2"):
        read_saved(tmp_path, "a.txt", text)
    assert read_saved(tmp_path, "a.txt", text, format="baskets")[0] == [{1, 7}, {5, 6}, {8}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"a": [[-1], [1, 2], [3], [-1]], "b": [[-1], [2], [2, 3], [-1]]}'),
        ("a.json", '{"train": [[[-1], [1, 2], [3], [-1]]], "test": [[[-1], [2], [2, 3], [-1]]]}'),
        ("a.jsonl", "[[-1], [1, 2], [3], [-1]]\n[[-1], [2], [2, 3], [-1]]"),
    ],
)
def test_markers_at_both_ends_of_every_sequence_are_dropped(tmp_path, name, text):
    X = read_saved(tmp_path, name, text)
    assert (list(X), sorted(X.items)) == (PLAIN, [1, 2, 3])


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_the_item_minus_one_is_otherwise_kept(tmp_path, name):
    assert read_saved(tmp_path, "b.json", "[[[-1], [2], [-1]], [[2], [-1]]]").lengths.tolist() == [3, 2]
    gpuseq.write([[[-1], [2], [-1]]], tmp_path / name)
    assert list(gpuseq.read(tmp_path / name)) == [[{-1}, {2}, {-1}]]
