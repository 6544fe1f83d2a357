#!/usr/bin/env python3
"""A table imports alike as pandas, Spark and polars write it: `make check-spellings`.

tests/cli/spell-table.awk imitates these writers for `make check`. Spark needs Java.
"""

import json
import os
import random
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

import pandas as pd
import polars as pl
from pyspark.sql import SparkSession, functions

Record = dict[str, Any]
LISTS = ("tags", "items")
PLACES = [
    "NA",
    "null",
    "None",
    "# 1",
    "a, b",
    '12" wide',
    'say "hi"',
    "two\nlines",
    "C:\\x\\",
    "Zoë",
]
SPARK_TYPES = {
    "user": "long",
    "hash": "string",
    "place": "string",
    "flag": "boolean",
    "price": "double",
    "tags": "array<string>",
    "items": "array<long>",
    "label": "long",
}


def make_records(draw: random.Random) -> list[Record]:
    records = []
    for _ in range(300):
        record = {
            "user": draw.randrange(10 ** draw.randrange(1, 15)),
            "hash": str(2**64 - 1 - draw.randrange(9)),
            "place": draw.choice(PLACES),
            "flag": draw.random() < 0.5,
            "price": draw.randrange(99) / 4,
            "tags": draw.sample(PLACES, draw.randrange(4)),
            "items": draw.sample(range(99), draw.randrange(4)),
        }
        record = {name: None if draw.random() < 0.2 else x for name, x in record.items()}
        records.append({**record, "label": draw.randrange(2)})
    return records


def write_all(records: list[Record], names: list[str], spark: SparkSession) -> Iterator[str]:
    table = pd.DataFrame(records)[names]
    table.to_csv("pandas.csv")
    table.to_csv("pandas.tsv", sep="\t", index=False)
    table.to_json("pandas.jsonl", orient="records", lines=True)
    yield from ("pandas.csv", "pandas.tsv", "pandas.jsonl")

    frame = pl.DataFrame(records).select(names)
    frame.write_ndjson("polars.jsonl")
    yield "polars.jsonl"

    schema = ", ".join(f"{name} {SPARK_TYPES[name]}" for name in names)
    data = spark.createDataFrame([[r[name] for name in names] for r in records], schema)
    data.write.json("spark-json", mode="overwrite")
    data = data.withColumns({name: functions.to_json(name) for name in LISTS})
    data.write.csv("spark-csv", mode="overwrite", header=True)
    data = data.withColumn("user", data.user.cast("double"))
    data.write.csv("spark-tsv", mode="overwrite", header=True, sep="\t")
    yield from ("spark-json", "spark-csv", "spark-tsv")


def imported(path: str) -> list[Record]:
    subprocess.run(["ps-shard", "import", "-q", path, "-o", "out.shard"], check=True)
    lines = subprocess.run(["ps-shard", "dump", "out.shard"], check=True, capture_output=True)
    return [json.loads(line) for line in lines.stdout.splitlines()]


def main() -> None:
    spark = (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )
    for seed in range(3):
        draw = random.Random(seed)
        records = make_records(draw)
        wanted = [{**r, **{name: r[name] or [] for name in LISTS}} for r in records]
        for path in write_all(records, draw.sample(list(SPARK_TYPES), len(SPARK_TYPES)), spark):
            for found, record in zip(imported(path), wanted, strict=True):
                assert found == record, (seed, path, found, record)
            print(f"seed {seed}: {path} gives the {len(records)} records")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
