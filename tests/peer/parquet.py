#!/usr/bin/env python3
"""Checks the Parquet reader against pyarrow, polars and DuckDB: `make check-parquet`.

With PS_TEST_DATA it also reads the files of apache/parquet-testing there.
`parquet.py samples FOLDER` writes the files of tests/samples/parquet instead.
"""

import base64
import datetime
import decimal
import itertools
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

Record = dict[str, Any]
Value = Any  # of a cell, of whatever type its column has
EPOCH = datetime.datetime(1970, 1, 1)
WORDS = ["", "a", "Zoë", "New York", "007", "a,b", "x" * 15, "y" * 16, "long " * 9, "日本"]


def shard_of(*arguments: object) -> bytes:
    command = ["ps-shard", "import", "-q", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def records_of(shard: bytes) -> list[Record]:
    dump = subprocess.run(["ps-shard", "dump", "-"], check=True, input=shard, capture_output=True)
    return [json.loads(line) for line in dump.stdout.splitlines()]


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def leaves(name: str, kind: pa.DataType, rows: list[Any], depth: int = 0) -> Iterator[Any]:
    """Each leaf's name, type, depth in lists and rows, as ps-shard(1) describes the columns."""

    def member(value: Value, key: str | int, level: int) -> Value:
        if value is None:
            return None
        return [member(item, key, level - 1) for item in value] if level else value[key]

    if pa.types.is_map(kind):
        for key, (part, inner) in enumerate((("key", kind.key_type), ("value", kind.item_type))):
            parts = [member(row, key, depth + 1) for row in rows]
            yield from leaves(f"{name}.{part}", inner, parts, depth + 1)
    elif is_list(kind):
        yield from leaves(name, kind.value_type, rows, depth + 1)
    elif pa.types.is_struct(kind):
        for field in kind:
            parts = [member(row, field.name, depth) for row in rows]
            yield from leaves(f"{name}.{field.name}", field.type, parts, depth)
    else:
        yield name, kind, depth, rows


def flatten(value: Value, depth: int) -> list[Any]:
    """The things that lie within so many lists."""
    if depth == 0:
        return [value]
    return [item for inner in value or [] for item in flatten(inner, depth - 1)]


def microseconds(text: str) -> int:
    return int(np.datetime64(text.removesuffix("Z").removeprefix("+"), "us").astype(np.int64))


def is_same(found: Value, wanted: Value, kind: pa.DataType) -> bool:
    """A shard has one missing value for null, NaN and an empty text. JSON has no infinity."""
    if wanted in (None, "", b"") or (isinstance(wanted, float) and not math.isfinite(wanted)):
        return found in (None, "")
    if isinstance(wanted, bytes):
        return wanted == found.encode() or base64.b64encode(wanted).decode() == found
    if isinstance(wanted, datetime.date):
        stamp = pa.scalar(wanted).cast(pa.timestamp("us")).value
        return bool(microseconds(found) == stamp)
    if pa.types.is_timestamp(kind):
        return bool(microseconds(found) == wanted)
    if isinstance(wanted, datetime.time | datetime.timedelta):
        return bool(found == pa.scalar(wanted, kind).value)
    if isinstance(wanted, decimal.Decimal) and not isinstance(found, str):
        return bool(found == wanted or found == float(wanted))
    if isinstance(wanted, float) and kind != pa.float64():
        return bool(np.float32(found) == wanted)
    if isinstance(found, str) and not isinstance(wanted, str):
        return bool(found == str(wanted))
    return bool(found == wanted)


def rows_of(column: pa.ChunkedArray) -> list[Any]:
    """Timestamps beyond Python's year 9999 become microseconds."""
    try:
        return list(column.to_pylist())
    except OverflowError:
        return list(column.cast(pa.struct((f.name, pa.int64()) for f in column.type)).to_pylist())


def compare(records: list[Record], table: pa.Table) -> int:
    """Returns the number of values."""
    assert len(records) == table.num_rows
    names, count = set(), 0
    for field, column in zip(table.schema, table.columns, strict=True):
        for name, kind, depth, rows in leaves(field.name.strip(), field.type, rows_of(column)):
            names.add(name)
            for record, row in zip(records, rows, strict=True):
                wanted = flatten(row, depth)
                found = np.array(record[name], object).ravel().tolist()
                assert len(found) == len(wanted), (name, found, wanted)
                assert all(map(is_same, found, wanted, itertools.repeat(kind))), (name, found, row)
                count += len(found)
                for level in range(1, depth):
                    lengths = f"{name}.lengths{level if level > 1 else ''}"
                    names.add(lengths)
                    inner = [None if x is None else len(x) for x in flatten(row, level)]
                    if lengths in record:
                        assert record[lengths] == inner, (lengths, record[lengths], row)
                    else:
                        assert len(set(inner)) <= 1, (lengths, row)
    assert set(records[0]) <= names, set(records[0]) - names
    return count


def compare_file(path: Path | str) -> int:
    table = pq.read_table(path, coerce_int96_timestamp_unit="us", partitioning=None)
    return compare(records_of(shard_of(path)), table)


def refusal(*arguments: object) -> str:
    command = ["ps-shard", "import", "-q", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, check=False)
    assert result.returncode == 1, (arguments, result.returncode)
    return result.stderr.decode(errors="replace").strip()


def make_table(count: int, seed: int = 1) -> pa.Table:
    """Every kind of column, with nulls at every level."""
    r = random.Random(seed)

    def maybe(make: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: make() if r.random() < 0.85 else None

    def some(make: Callable[[], Any]) -> Callable[[], Any]:
        return maybe(lambda: [make() for _ in range(r.choice([0, 1, 2, 3]))])

    def integer(bits: int, lowest: int = 0) -> Callable[[], Any]:
        return maybe(lambda: lowest + r.getrandbits(r.choice([1, bits // 2, bits])))

    def exact(digits: int, scale: int) -> Callable[[], Any]:
        def make() -> decimal.Decimal:
            bound = 10 ** r.randrange(1, digits + 1) - 1
            return decimal.Decimal(f"{r.randint(-bound, bound)}e-{scale}")

        return maybe(make)

    word, small, real = maybe(lambda: r.choice(WORDS)), integer(8), maybe(lambda: r.gauss())
    stamp = maybe(lambda: EPOCH + datetime.timedelta(milliseconds=r.randint(-(10**12), 10**12)))
    item = pa.struct([("id", pa.int64()), ("tags", pa.list_(pa.string()))])
    geo = pa.struct([("lat", pa.float64())])
    columns: dict[str, tuple[pa.DataType, Callable[[], Any]]] = {
        "flag": (pa.bool_(), maybe(lambda: r.random() < 0.5)),
        "i8": (pa.int8(), integer(8, -128)),
        "i32": (pa.int32(), integer(32, -(2**31))),
        "i64": (pa.int64(), integer(63, -(2**62))),
        "u32": (pa.uint32(), integer(32)),
        "u64": (pa.uint64(), integer(64)),
        "f32": (pa.float32(), real),
        "f64": (pa.float64(), real),
        "price": (pa.decimal128(9, 2), exact(9, 2)),
        "amount": (pa.decimal128(38, 18), exact(38, 18)),
        "account": (pa.decimal128(30, 0), exact(30, 0)),
        "word": (pa.string(), word),
        "user": (pa.string(), maybe(lambda: f"u{r.getrandbits(r.choice([4, 24])):x}")),
        "blob": (pa.binary(), maybe(lambda: b"\xff" + r.randbytes(r.randrange(5)))),
        "day": (pa.date32(), maybe(lambda: datetime.date.fromordinal(r.randint(7 * 10**5, 10**6)))),
        "at_ms": (pa.timestamp("ms"), stamp),
        "at_ns": (pa.timestamp("ns"), stamp),
        "seen": (pa.list_(pa.int32()), some(small)),
        "hashes": (pa.list_(pa.uint64()), some(integer(64))),
        "times": (pa.list_(pa.timestamp("us")), some(stamp)),
        "vector": (pa.list_(pa.float32(), 3), lambda: [r.gauss() for _ in range(3)]),
        "matrix": (pa.list_(pa.list_(pa.int64())), lambda: [[small(), 1], [2, 3], [4, small()]]),
        "baskets": (pa.list_(pa.list_(pa.int64())), some(some(small))),
        "place": (
            pa.struct([("city", pa.string()), ("geo", geo)]),
            maybe(lambda: {"city": word(), "geo": maybe(lambda: {"lat": real()})()}),
        ),
        "items": (pa.list_(item), some(maybe(lambda: {"id": small(), "tags": some(word)()}))),
        "weights": (
            pa.map_(pa.string(), pa.float64()),
            maybe(lambda: [(key, real()) for key in r.sample(WORDS[1:], r.randrange(4))]),
        ),
    }
    return pa.table(
        {n: pa.array([make() for _ in range(count)], kind) for n, (kind, make) in columns.items()}
    )


def write_with_encodings(table: pa.Table, path: Path | str, choice: int, **options: Value) -> None:
    """Without dictionaries: each leaf gets one of the other encodings that its type has."""
    integers = ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT", "PLAIN"]
    encodings = {
        "BOOLEAN": ["RLE", "PLAIN", "RLE"],
        "INT32": integers,
        "INT64": integers,
        "BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"],
        "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT", "PLAIN"],
    }
    pq.write_table(table.slice(0, 0), path)
    floats = ["BYTE_STREAM_SPLIT", "BYTE_STREAM_SPLIT", "PLAIN"]
    schema = pq.read_metadata(path).schema
    chosen = {c.path: encodings.get(c.physical_type, floats)[choice] for c in schema}
    pq.write_table(table, path, use_dictionary=False, column_encoding=chosen, **options)


def write_with_duckdb(table: pa.Table, path: Path | str, options: str) -> None:
    duckdb.register("source", table)
    duckdb.sql(f"COPY (FROM source) TO '{path}' (FORMAT parquet, {options})")


def variants(table: pa.Table, path: str) -> Iterator[str]:
    """Writes the table to the path in one way after another, and names each."""
    small = {"data_page_size": 500, "write_batch_size": 50, "row_group_size": 9000}
    for codec, version in itertools.product(
        ["none", "snappy", "gzip", "brotli", "lz4", "zstd"], ["1.0", "2.0"]
    ):
        pq.write_table(table, path, compression=codec, data_page_version=version)
        yield f"pyarrow, {codec}, pages of version {version}"
    for choice, version in itertools.product(range(3), ["1.0", "2.0"]):
        write_with_encodings(table, path, choice, data_page_version=version, **small)
        yield f"pyarrow, encodings {choice}, pages of version {version}"
    for options in [
        {"dictionary_pagesize_limit": 3000, **small},
        {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False},
        {"store_decimal_as_integer": True, "write_page_checksum": True, "write_page_index": True},
        {"row_group_size": 7},
    ]:
        pq.write_table(table, path, **options)
        yield f"pyarrow, {options}"
    for codec in ["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"]:
        pl.DataFrame(table).write_parquet(path, compression=codec, row_group_size=7000)
        yield f"polars, {codec}"
        for version in ["V1", "V2"]:
            write_with_duckdb(table, path, f"COMPRESSION {codec}, PARQUET_VERSION {version}")
            yield f"DuckDB, {codec}, {version}"


def check_writers() -> str:
    table = make_table(12000)
    pq.write_table(table, "table.parquet")
    first = shard_of("table.parquet")
    value_count, count = compare(records_of(first), table), 0
    for name in variants(table, "table.parquet"):
        assert shard_of("table.parquet") == first, name
        count += 1
    return f"{count} files give one shard, with the table's {value_count} values"


def check_rare_types() -> str:
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = [decimal.Decimal(f"{sign}{'9' * 76}e-38") for sign in "+-"] + [decimal.Decimal(2)]
    ids = [uuid.UUID(int=random.Random(i).getrandbits(128)) for i in range(3)]
    columns = {
        "wide": pa.array(wide, pa.decimal256(76, 38)),
        "lowest": pa.array([1, -(2**63), None]),
        "uuid": pa.array([each.bytes for each in ids], pa.uuid()),
        "clock": pa.array([datetime.time(1, 2, 3), None, datetime.time(23)], pa.time64("us")),
        "zoned": pa.array([0, 10**15, None], pa.timestamp("us", "Asia/Tokyo")),
        "category": pa.array(["b", None, "b"]).dictionary_encode(),
        "nothing": pa.nulls(3),
    }
    count = 0
    for table in (pa.table(columns), pa.table({"half": halves})):
        pq.write_table(table, "rare.parquet")
        count += compare_file("rare.parquet")
    return f"{count} values"


def check_partitions() -> str:
    cities = ["a/b", "50% = half", "Zoë's", None, "x+y z"]
    table = pa.table(
        {
            "id": range(60),
            "day": [datetime.date(2026, 12, 1 + i % 3) for i in range(60)],
            "city": cities * 12,
            "hour": [i % 2 * 13 for i in range(60)],
        }
    )
    keys = ["day", "city", "hour"]
    ds.write_dataset(
        table, "pyarrow", format="parquet", partitioning=keys, partitioning_flavor="hive"
    )
    pl.DataFrame(table).write_parquet("polars", partition_by=keys)
    write_with_duckdb(table, "duckdb", f"PARTITION_BY ({', '.join(keys)})")
    for folder in ("pyarrow", "polars", "duckdb"):
        compare(sorted(records_of(shard_of(folder)), key=lambda record: record["id"]), table)
    return "the folders of pyarrow, polars and DuckDB"


def check_damage() -> str:
    """With checksums, a changed byte is refused, or lies in metadata that holds no value."""
    pq.write_table(make_table(300), "whole.parquet", write_page_checksum=True, store_schema=False)
    whole, wanted = Path("whole.parquet").read_bytes(), shard_of("whole.parquet")
    pages_end = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    r, refused_count, trial_count = random.Random(1), 0, 300
    for size in r.sample(range(len(whole)), 50):
        Path("cut.parquet").write_bytes(whole[:size])
        assert "cut.parquet" in refusal("cut.parquet")
    for at in r.sample(range(pages_end), trial_count):
        Path("bad.parquet").write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        command = ["ps-shard", "import", "-q", "bad.parquet"]
        result = subprocess.run(command, capture_output=True, check=False)
        assert result.returncode == 1 or result.stdout == wanted, at
        refused_count += result.returncode
    return (
        f"50 truncations and {refused_count} of {trial_count} changed bytes refused, none misread"
    )


def check_published_files() -> str:
    paths = sorted(Path(os.environ.get("PS_TEST_DATA", "none"), "parquet").glob("*.parquet"))
    file_count = value_count = 0
    for path in paths:
        try:
            row_count = pq.read_table(path).num_rows
        except pa.ArrowInvalid:
            print(
                f"# {path.name}: pyarrow refuses it; we read {len(records_of(shard_of(path)))} rows"
            )
            continue
        if row_count == 0:
            assert refusal(path).endswith("has no records")
            print(f"# {path.name}: refused, as it has no rows")
        elif path.name == "int96_from_spark.parquet":
            # pyarrow's values overflow. These are the ones that Spark was given.
            found = [r["a"] and microseconds(r["a"]) for r in records_of(shard_of(path))]
            assert found[:3] == [1704141296123456, 1704070800000000, 253402225200000000]
            assert found[3:] == [1735599600000000, None, 9089380393200000000]
            file_count += 1
        else:
            value_count += compare_file(path)
            file_count += 1
    return f"{file_count} of {len(paths)} files, with {value_count} values"


def write_samples(folder: Path) -> None:
    """One table in the forms that differ most, and what pyarrow has confirmed that it gives."""
    table = make_table(12)
    folder.mkdir(exist_ok=True)
    bare = {"store_schema": False, "write_statistics": False}
    old = {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False}
    pq.write_table(table, folder / "snappy.parquet", write_page_checksum=True, **old, **bare)
    write_with_encodings(table, folder / "deltas.parquet", 0, compression="gzip", **bare)
    write_with_encodings(
        table, folder / "streams.parquet", 1, compression="brotli", data_page_version="2.0", **bare
    )
    pl.DataFrame(table).write_parquet(folder / "polars.parquet", statistics=False)
    write_with_duckdb(table, folder / "duckdb.parquet", "COMPRESSION lz4, PARQUET_VERSION V2")
    shard = shard_of(folder / "snappy.parquet")
    compare(records_of(shard), table)
    with open(folder / "table.jsonl", "wb") as file:
        subprocess.run(["ps-shard", "dump", "-"], check=True, input=shard, stdout=file)
    r = random.Random(1)
    late = ["True", "7.0", "[1]", "Zoë"]
    long = {
        "label": [r.choice(["no", "yes"]) for _ in range(900)],
        "city": [r.choice([None, *WORDS[:4]]) for _ in range(900)],
        "note": [r.choice(WORDS[6:]) for _ in range(900)],
        "user": [f"u{r.randrange(300)}" for _ in range(896)] + late,
        "seen": [[r.randrange(4) for _ in range(r.randrange(3))] for _ in range(900)],
    }
    small = {"dictionary_pagesize_limit": 600, "write_batch_size": 50, "data_page_size": 100}
    path = folder / "long.parquet"
    pq.write_table(pa.table(long), path, row_group_size=400, compression="zstd", **small, **bare)
    for name, columns in {
        "monday": {"label": [0, 1], "user": [7, 8], "city": pa.array([None, None], pa.string())},
        "tuesday": {"price": [2.5], "user": pa.array([9], pa.int32()), "label": [True]},
    }.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", **bare)


def main() -> None:
    if "PS_BUILD" in os.environ:
        os.environ["PATH"] = f"{os.environ['PS_BUILD']}/bin:{os.environ['PATH']}"
    if sys.argv[1:2] == ["samples"]:
        return write_samples(Path(sys.argv[2]))
    checks: list[Callable[[], str]] = [f for n, f in globals().items() if n.startswith("check_")]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for check in checks:
            if not sys.argv[1:] or check.__name__.removeprefix("check_") in sys.argv[1:]:
                print(f"ok {check.__name__.removeprefix('check_')}: {check()}", flush=True)


if __name__ == "__main__":
    main()
