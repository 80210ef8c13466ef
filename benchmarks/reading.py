"""Reading speed: `python -m benchmarks.reading [--rows N] [--intervals]`. Needs pandas, the peer.

Each run on an event table has a fresh process, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

import gpuseq
from benchmarks.common import REAL_FILES, best_seconds, data_folder, hardware, markdown

COLUMNS = {"sequence": "customer", "time": "time", "item": "sku"}
REAL_TABLES = {
    "Groceries_dataset.csv": {"sequence": "transaction_number", "time": "date", "item": "items"},
    "synthea-conditions.csv": {"sequence": "PATIENT", "time": "START", "item": "CODE"},
    "mvad.csv": {"sequence": "id", "steps": "Sep.93:Jun.99"},
    "online-retail": {
        "sequence": "CustomerID",
        "time": "InvoiceDate",
        "item": "StockCode",
        "missing": "skip",
    },
}


def purchase_log(rows: int, text: bool) -> pa.Table:
    """Shuffled rows: 100 for each customer and 5 for each basket on average, out of 20,000 items."""
    rng = np.random.default_rng(0)
    baskets = rng.integers(rows // 5, size=rows)
    table = {
        "customer": rng.integers(rows // 100, size=rows // 5)[baskets],
        "time": (np.datetime64("2024-01-01", "s") + rng.integers(10**6, size=rows // 5) * 60)[baskets],
        "sku": rng.zipf(1.2, rows) % 20_000,
    }
    for name in ("customer", "sku") if text else ():
        table[name] = pc.binary_join_element_wise(
            name[0].upper(), pa.array(table[name]).cast(pa.string()), "-"
        )
    return pa.table(table)


def prescriptions(rows: int) -> pa.Table:
    """Shuffled intervals: 100 for each patient over ten years, of 1 to 180 days. One in ten has no stop."""
    rng = np.random.default_rng(0)
    starts = np.datetime64("2015-01-01") + rng.integers(3650, size=rows)
    stops = pa.array(starts + rng.integers(180, size=rows), mask=rng.random(rows) < 0.1)
    patients, drugs = rng.integers(rows // 100, size=rows), rng.zipf(1.2, rows) % 2000
    return pa.table({"customer": patients, "time": starts, "stop": stops, "sku": drugs})


def with_gpuseq(path: Path, **options: str | None) -> gpuseq.Sequences:
    return gpuseq.read(path, **COLUMNS, **options)


def with_pandas(path: Path) -> object:
    frame = pd.read_csv(path, parse_dates=["time"]) if path.suffix == ".csv" else pd.read_parquet(path)
    return frame.groupby(["customer", "time"])["sku"].agg(set)


def _measure(read: Callable[[Path], object], warm_up: Path, path: Path, runs: int) -> tuple[float, int]:
    read(warm_up)
    process, done = psutil.Process(), threading.Event()
    resident = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            resident.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    seconds = best_seconds(partial(read, path), budget=0, least=1)
    done.set()
    for _ in range(runs - 1):
        seconds = min(seconds, best_seconds(partial(read, path), budget=0, least=1))
    return seconds, max(resident) - resident[0]


def measure(read: Callable[[Path], object], path: Path, runs: int) -> tuple[float, int]:
    """Seconds, and the peak of memory above that at the start, once imports are done."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (read, path.with_stem("warm-up"), path, runs))


def save(table: pa.Table, path: Path) -> None:
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)


def interval_row(folder: Path, suffix: str, rows: int, period: str | None) -> list[str]:
    save(prescriptions(1000), folder / f"warm-up.{suffix}")
    save(prescriptions(rows), path := folder / f"intervals.{suffix}")
    read = partial(with_gpuseq, stop="stop", period=period)
    (seconds, peak), X = measure(read, path, 1), read(path)
    counts = (f"{count:,}" for count in (rows, len(X.set_sizes), len(X.codes)))
    result = X.codes.nbytes + 2 * X.set_offsets.nbytes
    name = "CSV" if suffix == "csv" else "Parquet"
    return [name, period or "none", *counts, f"{seconds:.1f}", f"{peak / result:.1f}"]


def event_row(folder: Path, suffix: str, rows: int, text: bool) -> list[str]:
    save(purchase_log(1000, text), folder / f"warm-up.{suffix}")
    save(table := purchase_log(rows, text), path := folder / f"log.{suffix}")
    (seconds, peak), (peer_seconds, _) = measure(with_gpuseq, path, 3), measure(with_pandas, path, 1)
    return [
        f"{'CSV' if suffix == 'csv' else 'Parquet'}, {'text' if text else 'integers'}",
        f"{rows:,}",
        f"{seconds:.2f}",
        f"{seconds / rows * 1e9:.0f}",
        f"{peer_seconds:.1f}",
        f"{peer_seconds / seconds:.1f}x",
        f"{peak / table.nbytes:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--intervals", action="store_true", help="time tables of intervals instead")
    arguments = parser.parse_args()
    rows = arguments.rows
    if arguments.intervals:
        with tempfile.TemporaryDirectory() as folder:
            kinds = [("parquet", None), ("csv", None), ("parquet", "month")]
            results = [interval_row(Path(folder), suffix, rows, period) for suffix, period in kinds]
        header = ["File", "Period", "Rows", "Sets", "Active items in all sets", "Seconds", "Peak / result"]
        print(hardware(), markdown(header, results), sep="\n\n")
        return
    cases = [("parquet", count, text) for text in (False, True) for count in (rows // 10, rows)]
    cases += [("csv", rows // 10, False), ("csv", rows // 10, True), ("csv", rows, True)]
    with tempfile.TemporaryDirectory() as folder:
        results = [event_row(Path(folder), *case) for case in cases]
    header = [
        "File, ids and items",
        "Rows",
        "gpuseq, s",
        "ns per row",
        "pandas, s",
        "Speed-up",
        "Peak / table",
    ]
    print(hardware(), markdown(header, results), sep="\n\n", end="\n\n")
    if (data := data_folder()) is None:
        print("GPUSEQ_DATA is not set, so the real files are left out.")
        return
    files = {name: {} for name in REAL_FILES.values()} | REAL_TABLES
    times = {name: best_seconds(partial(gpuseq.read, data / name, **files[name]), 0.3) for name in files}
    print(markdown(["File", "Seconds"], [(f"`{name}`", f"{seconds:.3f}") for name, seconds in times.items()]))


if __name__ == "__main__":
    main()
