#!/usr/bin/env python3
"""Times import alike as pandas, polars, DuckDB and NumPy write them: `make check-spellings`."""

import json
import random
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl

sys.dont_write_bytecode = True
from verdicts import judge, run_checks, shell  # noqa: E402

Times = list[datetime | None]


def make_times(draw: random.Random) -> Times:
    start = datetime.fromisoformat("1960-01-01")
    times: Times = []
    for _ in range(500):
        step_us = draw.choice([1, 1000, 10**6, 86400 * 10**6])
        offset_us = draw.randrange(70 * 365 * 86400 * 10**6) // step_us * step_us
        times.append(None if draw.random() < 0.1 else start + timedelta(microseconds=offset_us))
    return times


def write_all(times: Times) -> Iterator[str]:
    """Each file has the times without a zone, in some zone, and as dates."""
    table = pd.DataFrame({"n": range(len(times)), "plain": pd.to_datetime(times)})
    table["zoned"] = table.plain.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    table["day"] = table.plain.dt.date
    table.to_csv("pandas.csv", index=False)
    table.to_json("pandas.jsonl", orient="records", lines=True, date_format="iso", date_unit="us")
    yield from ("pandas.csv", "pandas.jsonl")

    plain = pl.col("plain").dt
    zoned = plain.replace_time_zone("UTC").dt.convert_time_zone("America/St_Johns")
    frame = pl.DataFrame({"n": range(len(times)), "plain": times})
    frame = frame.with_columns(zoned=zoned, day=plain.date())
    frame.write_csv("polars.csv")
    frame.write_ndjson("polars.jsonl")
    frame.write_parquet("polars.parquet")
    yield from ("polars.csv", "polars.jsonl", "polars.parquet")

    duckdb.sql("set timezone = 'Europe/Oslo'")
    for path in ("duckdb.csv", "duckdb.jsonl"):
        duckdb.sql(f"copy (from 'polars.parquet') to '{path}'")
        yield path

    array = np.array(times, "M8[us]")
    np.savez("numpy.npz", plain=array, zoned=array.astype(">M8[ns]"), day=array.astype("M8[D]"))
    yield "numpy.npz"


def agrees(record: dict[str, Any], time: datetime | None) -> bool:
    texts = [record[name] for name in ("plain", "zoned", "day")]
    if time is None:
        return texts == [None] * 3
    found = [datetime.fromisoformat(text.removesuffix("Z")) for text in texts]
    is_normalised = texts[0] == texts[1] and texts[0].endswith("Z")
    return is_normalised and found[0] == time and found[2].date() == time.date()


def check_all() -> list[bool]:
    times = make_times(random.Random(1))
    verdicts = []
    for path in write_all(times):
        records = map(json.loads, shell(f"ps-shard import -q {path} | ps-shard dump").splitlines())
        wrong_count = sum(not agrees(*pair) for pair in zip(records, times, strict=True))
        verdicts.append(judge(f"wrong records of {path}", wrong_count, 0))
    return verdicts


if __name__ == "__main__":
    sys.exit(run_checks(check_all))
