"""Folders, archives, files of other types, and Parquet that has been through other hands."""

import zipfile
from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import gpuseq
from tests.io.helpers import COLUMNS, by_id, exactly, read_saved

KEPT = Path(__file__).parents[1] / "parquet/format-1.parquet"


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_folder_is_read_with_its_subfolders(tmp_path):
    for name, day in ("jan.csv", 3), ("2023/dec.csv", 2), ("2023/old/nov.csv", 1):
        save(tmp_path / name, f"customer,date,sku\na,{day},x{day}\n")
    for name in (
        ".git/config",
        "_temporary/0/a.csv",
        "d.zarr/zarr.json",
        "2023/_SUCCESS",
        "README.md",
        "Thumbs.db",
    ):
        save(tmp_path / name, "no data")
    (tmp_path / "2023/loop").symlink_to(tmp_path)
    assert gpuseq.read(tmp_path, **COLUMNS)[0] == [{"x1"}, {"x2"}, {"x3"}]
    (tmp_path / "2023/loop").unlink()
    assert gpuseq.read(tmp_path / "20*", **COLUMNS)[0] == [{"x1"}, {"x2"}]


def test_files_of_one_name_keep_their_ids_apart(tmp_path):
    for year in 23, 24:
        save(tmp_path / f"y{year}/s.json", f'{{"u": [[{year}]]}}')
    assert by_id(gpuseq.read(tmp_path)) == {"y23/s.json/u": [{23}], "y24/s.json/u": [{24}]}


def test_partitioned_parquet(tmp_path):
    events = pd.DataFrame(
        {"customer": ["007", "12", "007"], "date": [2024, 2024, 999], "sku": ["a b", "x", "y"]}
    )
    for partitions in ["date"], ["customer", "sku"]:
        events.to_parquet(folder := tmp_path / partitions[0], partition_cols=partitions)
        assert by_id(gpuseq.read(folder, **COLUMNS)) == {"007": [{"y"}, {"a b"}], "12": [{"x"}]}


@pytest.mark.parametrize("name", ["000000_0", "a.parquet.gzip", "a.parquet.gz"])
def test_parquet_under_another_name(tmp_path, name):
    pd.DataFrame({"customer": ["a"], "date": 1, "sku": "x"}).to_parquet(tmp_path / name, compression="gzip")
    assert by_id(gpuseq.read(tmp_path, **COLUMNS)) == {"a": [{"x"}]}


def test_a_file_whose_lists_are_all_empty(tmp_path):
    save(tmp_path / "1.csv", "customer,date,sku\na,1,['x']\n")
    save(tmp_path / "2.csv", "customer,date,sku\na,2,[]\n")
    assert gpuseq.read(tmp_path, **COLUMNS)[0] == [{"x"}, set()]


def test_zipped_text(tmp_path):
    for name in "log.csv.zip", "download.ZIP":
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("log.csv", "customer,date,sku\na,1,x\n")
            archive.writestr("__MACOSX/._log.csv", "\0\0")
        assert by_id(gpuseq.read(tmp_path / name, **COLUMNS)) == {"a": [{"x"}]}
    with zipfile.ZipFile(tmp_path / name, "a") as archive:
        archive.writestr("more.csv", "")
    with pytest.raises(ValueError, match="holds 2 files"):
        gpuseq.read(tmp_path / name, **COLUMNS)
    with pytest.raises(ValueError, match="not a zip file"):
        read_saved(tmp_path, "cut.csv.zip", (tmp_path / name).read_bytes()[:40], **COLUMNS)


@pytest.mark.parametrize(
    ("name", "kind"), [("a.xes", "XES"), ("a.xes.gz", "XES"), ("a.MAT", "MATLAB"), ("a.rds", "R data")]
)
def test_other_types_of_file_are_named(tmp_path, name, kind):
    with pytest.raises(ValueError, match=f"it is an? {kind}.*CSV or Parquet"):
        read_saved(tmp_path, name, b"\x1f\x8b\xff", **COLUMNS)


def test_the_kept_parquet_of_version_1_opens_whole():
    nested = {"a": [[7, "7"], [], [(1, "x")]], "b": [], "NA": [[date(2024, 1, 31), 2.5]]}
    assert exactly(gpuseq.read(KEPT)) == exactly(gpuseq.pack(nested, labels=[1, None, 2]))


@pytest.mark.parametrize("items", [(1, 2), ("a", "7"), (7, "7")])
def test_own_parquet_after_filtering(tmp_path, items):
    X = gpuseq.pack({"a": [[items[0]]], "b": [items, []], "c": []}, labels=["x", "y", "y"])
    gpuseq.write(X, path := tmp_path / "all.parquet")
    pd.read_parquet(path).query("label == 'y'").to_parquet(tmp_path / "pandas.parquet")
    pl.read_parquet(path).filter(pl.col("label") == "y").write_parquet(tmp_path / "polars.parquet")
    pd.read_parquet(path)[1:].to_parquet(tmp_path / "parts", partition_cols=["label"])
    pq.write_table(pq.read_table(path)[1:], tmp_path / "arrow.parquet")
    pq.write_table(pq.ParquetFile(path).read()[1:], tmp_path / "file.parquet")
    for name in "arrow.parquet", "file.parquet", "pandas.parquet", "polars.parquet", "parts":
        assert exactly(gpuseq.read(tmp_path / name)) == exactly(X[1:])


def test_no_damaged_byte_of_own_parquet_changes_what_is_read(tmp_path):
    X = gpuseq.pack({"a": [[1, 2], [3]], "b": [], "c": [[], [2]]}, labels=["x", "y", "y"])
    gpuseq.write(X, path := tmp_path / "a.parquet")
    content, refused = path.read_bytes(), 0
    for at in range(len(content)):
        try:
            back = read_saved(
                tmp_path, "b.parquet", content[:at] + bytes([content[at] ^ 2]) + content[at + 1 :]
            )
        except ValueError:
            refused += 1
        else:
            assert exactly(back) == exactly(X), at
    assert refused > 100
