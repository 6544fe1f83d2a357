#!/usr/bin/env python3
"""Checks ps-shard's importers against the formats' own libraries: `make check-imports`.

It needs PS_TEST_DATA. `imports.py samples FOLDER` writes the files of tests/samples instead.
"""

import base64
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import recordio
import tensorflow as tf
import vowpalwabbit
from PIL import Image, ImageOps
from recordio.recordio.header import Compressor
from recordio.recordio.writer import Writer
from sklearn.datasets import dump_svmlight_file, make_multilabel_classification

Record = dict[str, Any]
DATA = Path(os.environ.get("PS_TEST_DATA", "."))
RANDOM = np.random.default_rng(1)


def imported(*arguments: object) -> list[Record]:
    command = ["ps-shard", "import", "-q", "-o", "out.shard", *map(str, arguments)]
    subprocess.run(command, check=True)
    lines = subprocess.run(["ps-shard", "dump", "out.shard"], check=True, capture_output=True)
    return [json.loads(line) for line in lines.stdout.splitlines()]


def column(records: list[Record], name: str) -> list[Any]:
    return [record[name] for record in records]


def same_table(records: list[Record], table: pd.DataFrame) -> None:
    assert list(records[0]) == list(table.columns)
    for name in table:
        assert column(records, name) == [None if pd.isna(x) else x for x in table[name]], name


def pixels(file: bytes | Path) -> np.ndarray:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file) if type(file) is bytes else file))
    if image.mode == "I;16":
        return np.round(np.asarray(image) / 257)[..., None]
    return np.atleast_3d(np.asarray(image.convert("L" if image.mode[0] in "1L" else "RGB")))


def distance(found: object, wanted: np.ndarray) -> np.ndarray:
    assert np.shape(found) == wanted.shape, (np.shape(found), wanted.shape)
    return np.abs(np.asarray(found, float) - wanted)


def encoded(array: np.ndarray, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind, **options)
    return file.getvalue()


def noise(*shape: int) -> np.ndarray:
    return RANDOM.integers(0, 256, shape, np.uint8)


def example(**features: list[Any]) -> bytes:
    message = tf.train.Example()
    for name, values in features.items():
        feature = message.features.feature[name]
        kind = {bytes: "bytes_list", float: "float_list"}.get(type([*values, 0][0]), "int64_list")
        getattr(feature, kind).value.extend(values)
    return message.SerializeToString(deterministic=True)


def sequence_example(context: dict[str, list[Any]], **lists: list[list[Any]]) -> bytes:
    message = tf.train.SequenceExample()
    message.context.CopyFrom(tf.train.Example.FromString(example(**context)).features)
    for name, steps in lists.items():
        features = [tf.train.Example.FromString(example(x=s)).features.feature["x"] for s in steps]
        message.feature_lists.feature_list[name].feature.extend(features)
    return message.SerializeToString(deterministic=True)


def write_tfrecord(path: object, records: Iterable[bytes], compression: str = "") -> None:
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)


def write_recordio(path: object, records: Iterable[bytes], kind: Compressor, size: int) -> None:
    with open(str(path), "wb") as file:
        writer = Writer(file, size, kind)  # recordio.File would ignore the compressor
        for record in records:
            writer.write(record)
        writer.flush()


def check_adult() -> str:
    names = [f"c{i}" for i in range(15)]
    rules = ["--map-label", "<=50K.=<=50K", "--map-label", ">50K.=>50K"]
    counts = []
    for part, options in (
        ("data", ["--columns", ",".join(names), "--label", "c14"]),
        ("test", ["--like", "train.shard", *rules]),
    ):
        path = DATA / f"adult/adult.{part}.gz"
        table = pd.read_csv(path, names=names, skipinitialspace=True, comment="|")
        table["c14"] = table["c14"].str.startswith(">").astype(int)
        same_table(imported(path, *options), table)
        os.rename("out.shard", "train.shard")
        counts.append(len(table))
    assert counts == [32561, 16281]
    return f"{counts} records equal pandas's"


def check_criteo() -> str:
    path = DATA / "criteo/train.tiny.csv"
    records = imported(path)
    same_table(records, pd.read_csv(path))
    assert (len(records), sum(column(records, "Label"))) == (1999, 418)
    return "1999 records, 418 clicks, equal pandas's"


def check_reals() -> str:
    values = RANDOM.normal(size=(50000, 4)) * 10.0 ** RANDOM.integers(-30, 30, (50000, 4))
    values[:, :2] = RANDOM.normal(size=(50000, 2))
    table = pd.DataFrame(values, columns=list("abcd"))
    for options in ({}, {"sep": ";", "decimal": ",", "encoding": "utf-16"}):
        table.to_csv("reals.csv", index=False, **options)
        records = imported("reals.csv")
        assert np.array_equal(pd.DataFrame(records).to_numpy(float), values)
    return "200000 doubles come back to the bit, with either decimal mark"


def same_examples(records: list[Record], stored: list[bytes]) -> None:
    assert len(records) == len(stored)
    for record, serialised in zip(records, stored, strict=True):
        features = tf.train.Example.FromString(serialised).features.feature
        assert set(record) == set(features)
        for name, feature in features.items():
            kind = feature.WhichOneof("kind")
            wanted, found = list(getattr(feature, kind).value), record[name]
            if kind != "bytes_list":
                dtype = np.float32 if kind == "float_list" else np.int64
                assert np.array_equal(np.ravel(found).astype(dtype), np.array(wanted, dtype)), name
            elif isinstance(found, list):
                assert distance(found, pixels(wanted[0])).max() == 0
            else:
                assert found.encode() in (wanted[0], base64.b64encode(wanted[0]))


def check_tfrecord_samples() -> str:
    counts = []
    for path in sorted((DATA / "tfrecord").iterdir()):
        stored = tf.data.TFRecordDataset(str(path), "GZIP" if path.suffix == ".gz" else "")
        records = imported(path)
        same_examples(records, list(stored.as_numpy_iterator()))
        counts.append(len(records))
    assert counts == [128, 128, 160, 1000, 234]
    return f"{counts} records equal TensorFlow's"


def check_written_records() -> str:
    sets = [
        [example(image=noise(784).astype(float).tolist(), label=[i % 10]) for i in range(50)],
        [example(image=[encoded(noise(40 + i, 50, 3), "JPEG")], label=[i]) for i in range(20)],
        [example(feature=RANDOM.integers(0, 5383, 10).tolist(), label=[i % 2]) for i in range(500)],
    ]
    for stored in sets:
        for compression in ("", "GZIP", "ZLIB"):
            write_tfrecord("records", stored, compression)
            same_examples(imported("records"), stored)
        for kind in Compressor:
            write_recordio("records", stored, kind, 16384)
            same_examples(imported("records"), stored)
    return "small images, JPEG bytes and ten ids, by TensorFlow and pyrecordio, in 3 compressions"


def check_recordio_sample() -> str:
    path = DATA / "recordio/test_data_with_snappy_compression"
    with recordio.File(str(path), "r") as file:
        wanted = [record.decode() for record in file]
    assert column(imported(path), "record") == wanted and len(wanted) == 20
    return "20 records equal pyrecordio's"


def check_webdataset() -> str:
    path = DATA / "webdataset/sample.tgz"
    records = imported(path, "--fields", "image,__key__")
    with tarfile.open(path) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar}
    for record in records:
        assert record["label"] == int(files[record["__key__"] + ".cls"])
        assert distance(record["image"], pixels(files[record["__key__"] + ".png"])).max() == 0
    assert len(records) == 90
    return "90 samples equal Pillow's"


def check_numpy() -> str:
    counts = []
    for path in sorted((DATA / "numpy").iterdir()):
        records, loaded = imported(path), np.load(path)
        arrays = list(loaded.values()) if path.suffix == ".npz" else [loaded]
        assert [column(records, name) for name in records[0]] == [a.tolist() for a in arrays]
        counts.append(len(records))
    assert counts == [10000, 10, 10]
    kinds = "?", "u1", "i1", "<u2", ">i2", "u4", ">i4", "u8", "i8", "f2", ">f4", "f8", "U3", ">U3"
    for kind in kinds:
        values = (RANDOM.normal(size=(7, 2, 3, 4)) * 20).round(1)
        if "U" in kind:  # as a text, 5.0 is the id 5
            values = np.char.add("x", values.astype(str))
        array = (np.abs(values) if "u" in kind else values).astype(kind)
        np.savez_compressed("a.npz", c=array, f=np.asfortranarray(array))
        records = imported("a.npz")
        for name in "cf":
            assert np.array_equal(
                np.array(column(records, name)).astype(kind).ravel(), array.ravel()
            )
    return f"{counts} records equal NumPy's, and so do {len(kinds)} types in both orders"


def check_libsvm() -> str:
    dense = (RANDOM.random((200, 30)) < 0.1) * RANDOM.normal(size=(200, 30)).astype(np.float32)
    labels = RANDOM.choice([-1, 1], 200)
    dump_svmlight_file(dense, labels, "data.svm", comment="made up", query_id=np.arange(200) // 9)
    for i, record in enumerate(imported("data.svm")):
        assert (record["label"], record["qid"]) == (labels[i] > 0, i // 9)
        assert record["ids"] == np.flatnonzero(dense[i]).tolist()
        assert np.array_equal(np.float32(record["weights"]), dense[i][record["ids"]])
    return "200 records that scikit-learn wrote"


def check_images() -> str:
    worst = 0.0
    for path in sorted((DATA / "images/jpeg").glob("*.jpeg")):
        reference = path.with_name(path.name.replace(".progressive", "")).with_suffix(".png")
        found = imported(path)[0]["image"]
        assert distance(found, pixels(path)).max() <= 1, path
        if reference.exists():
            worst = max(worst, distance(found, pixels(reference)).mean())
    assert 0 < worst < 8  # the tolerance of the suite that these files are from
    for path in [*(DATA / "images/png").glob("*.png"), DATA / "images/jpeg/png-named.JPEG"]:
        assert distance(imported(path)[0]["image"], pixels(path)).max() <= ("16" in path.name), path
    return f"within 1 of Pillow's; the worst JPEG is off its reference PNG by a mean of {worst:.2f}"


def turned(array: np.ndarray, orientation: int, kind: str) -> bytes:
    exif = Image.Exif()
    exif[0x112] = orientation
    return encoded(array, kind, exif=exif)


def check_turns_and_sizes() -> str:
    for kind in ("JPEG", "PNG", "WEBP"):
        for orientation in range(1, 9):
            Path("turned").write_bytes(turned(noise(9, 14, 3), orientation, kind))
            assert distance(imported("turned")[0]["image"], pixels(Path("turned"))).max() == 0
    array = noise(61, 83, 3)
    Path("large.png").write_bytes(encoded(array, "PNG"))
    for size in ((32, 32), (7, 100), (200, 61)):
        wanted = np.asarray(Image.fromarray(array).resize(size, Image.Resampling.BILINEAR))
        found = imported("large.png", "--resize", f"{size[0]}x{size[1]}")[0]["image"]
        assert distance(found, wanted).max() <= 1
    return "8 orientations equal Pillow's, and resizing is within 1 of it"


def check_webp() -> str:
    count = 0
    for channels in (1, 3, 4):
        for options in ({"lossless": True}, {"quality": 30}, {"quality": 95, "method": 6}):
            file = encoded(noise(37, 52, channels).squeeze(), "WEBP", **options)
            Path("a.webp").write_bytes(file)
            assert distance(imported("a.webp")[0]["image"], pixels(file)).max() == 0
            count += 1
    return f"{count} kinds give Pillow's pixels"


def check_sequence_examples() -> str:
    def steps(low: int, high: int) -> list[list[int]]:
        sizes = RANDOM.integers(low, high, RANDOM.integers(6))
        return [RANDOM.integers(-(2**62), 2**62, size).tolist() for size in sizes]

    stored = [sequence_example({"n": [i]}, one=steps(1, 2), many=steps(0, 4)) for i in range(500)]
    write_tfrecord("sequences.tfrecord", stored)
    features = {name: tf.io.RaggedFeature(tf.int64) for name in ("one", "many")}
    for record, message in zip(imported("sequences.tfrecord"), stored, strict=True):
        lists = tf.io.parse_single_sequence_example(message, sequence_features=features)[1]
        assert record["one"] == lists["one"].flat_values.numpy().tolist()
        assert record["many"] == lists["many"].flat_values.numpy().tolist()
        assert record["many.lengths"] == lists["many"].row_lengths().numpy().tolist()
    return f"{len(stored)} records as TensorFlow parses them"


def check_multi_label_libsvm() -> str:
    x, y = make_multilabel_classification(2000, 30, n_classes=12, random_state=1)
    dump_svmlight_file(x, y, "multi.svm", multilabel=True)
    Path("extreme.txt").write_text("2000 30 12\n" + Path("multi.svm").read_text())
    for name in ("multi.svm", "extreme.txt"):
        records = imported(name)
        assert column(records, "label") == y.tolist()
        assert column(records, "ids") == [np.flatnonzero(row).tolist() for row in x]
        assert column(records, "weights") == [row[row != 0].tolist() for row in x]
    return f"{len(y)} records, of which {np.sum(~y.any(1))} have no class"


def vowpal_wabbit_line() -> str:
    def pick(*choices: str) -> str:
        return str(RANDOM.choice(choices))

    line = pick("1", "-1") + pick(" ", " 2.5 ", " 0.5 0.25 ") + pick("", "t1", "'t2 ", "'t3")
    for _ in range(RANDOM.integers(1, 4)):
        line += "|" + pick("", "user", "item", "item:0.5")
        for _ in range(RANDOM.integers(5)):
            line += pick(" ", "  ", "\t") + pick("a", "b=c", "17", "é", "n:2", "n:-.5", ":3", "z:0")
        line += " " if line.endswith(":0.5") else pick("", " ")  # or Vowpal Wabbit misses the scale
    return line


def check_vowpal_wabbit() -> str:
    lines = [vowpal_wabbit_line() for _ in range(3000)]
    Path("lines.vw").write_text("\n".join(lines))
    vw = vowpalwabbit.Workspace(quiet=True, noconstant=True, strict_parse=True, b=24)
    for record, line in zip(imported("--fields", "*", "lines.vw"), lines, strict=True):
        parsed = vw.example(line)
        assert 2 * record["label"] - 1 == parsed.get_simplelabel_label(), line
        assert record["sample_weight"] == parsed.get_simplelabel_weight(), line
        assert record["base"] == parsed.get_simplelabel_initial(), line
        assert (record["tag"] or "") == parsed.get_tag(), line
        for name, space in (("default", ""), ("user", "user"), ("item", "item")):
            seed, letter = vw.hash_space(space), (space or " ")[0]
            pairs = zip(record[name], record[f"{name}_weights"], strict=True)
            found = [(vw.hash_feature(item, seed) % 2**24, weight) for item, weight in pairs]
            wanted = [
                (parsed.feature(letter, i) % 2**24, parsed.feature_weight(letter, i))
                for i in range(parsed.num_features_in(letter))
            ]
            assert found == wanted, line
    return f"{len(lines)} lines give Vowpal Wabbit's own hashes, values, labels and tags"


def check_movielens() -> str:
    movies = pd.DataFrame({"movie_id": range(1, 51), "genres": "Drama|Film-Noir"})
    movies.insert(1, "title", [f'Misérables: "{i}", Les (1995)' for i in range(50)])
    ratings = pd.DataFrame(RANDOM.integers(1, 51, (9000, 2)), columns=["user_id", "movie_id"])
    ratings["rating"] = RANDOM.integers(1, 11, len(ratings)) / 2
    for name, table in (("movies", movies), ("ratings", ratings)):
        rows = ("::".join(map(str, row)) + "\n" for row in table.itertuples(index=False))
        Path(f"{name}.dat").write_text("".join(rows), encoding="latin-1")
    wanted = ratings.merge(movies, how="left").assign(genres="Drama|Film-Noir")
    records = imported("ratings.dat", "movies.dat")
    same_table([{**record, "genres": "|".join(record["genres"])} for record in records], wanted)
    return f"{len(records)} ratings as pandas joins them"


def write_samples(folder: Path) -> None:
    ramp = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 10
    stored = [
        example(ids=[i, -(2**40)][: i % 3], x=[i / 2], name=[b"n%d" % i], label=[i % 2],
                raw=[bytes([i, 200, 0, 3])], image=[encoded(ramp + i, "PNG")])
        for i in range(4)
    ]  # fmt: skip
    write_tfrecord(folder / "examples.tfrecord", stored)
    write_tfrecord(folder / "examples.tfrecord.zz", stored, "ZLIB")
    write_recordio(folder / "python-snappy.recordio", stored, Compressor.snappy, 450)
    write_recordio(folder / "python-gzip.recordio", stored, Compressor.gzip, 450)
    np.savez_compressed(
        folder / "arrays.npz",
        x_train=np.asfortranarray(ramp.astype(">f2") / 4),
        y_train=np.array([1, 0], np.uint16),
        name_train=np.array(["Zoë", "b"]),
        x_test=ramp[:1].astype(np.float32),
        y_test=np.array([1]),
        name_test=np.array(["c"]),
    )
    (folder / "ramp.png").write_bytes(encoded(ramp, "PNG"))
    (folder / "grey16.png").write_bytes(encoded(ramp[..., 0].astype(np.uint16) * 257, "PNG"))
    halves = np.zeros((16, 32, 3), np.uint8)
    halves[:, :16, 0] = halves[:, 16:, 2] = 200
    (folder / "halves.jpeg").write_bytes(encoded(halves, "JPEG", progressive=True))
    (folder / "turned.jpeg").write_bytes(turned(halves, 6, "JPEG"))
    Image.fromarray(halves).convert("CMYK").save(folder / "cmyk.jpeg")
    (folder / "ramp.webp").write_bytes(encoded(ramp, "WEBP", lossless=True))
    (folder / "turned.webp").write_bytes(turned(halves, 6, "WEBP"))
    frames = [Image.fromarray(ramp + 50)]
    (folder / "animated.webp").write_bytes(
        encoded(ramp, "WEBP", save_all=True, append_images=frames)
    )
    sequences = [
        sequence_example({"user": [7 + i], "label": [i % 2]}, items=[[10 + k] for k in range(i)],
                         words=[[b"w%d" % k] for k in range(i)], frames=[[0.5, 1.0], [1.5, 2.0]],
                         tags=[[b"a", b"b"], [], [b"c"]][: i + 1])
        for i in range(3)
    ]  # fmt: skip
    write_tfrecord(folder / "sequences.tfrecord", sequences)
    (folder / "huge.png").write_bytes(encoded(np.zeros((1, 70000), bool), "PNG"))


def main() -> None:
    if sys.argv[1:2] == ["samples"]:
        return write_samples(Path(sys.argv[2]))
    os.environ["PATH"] = f"{os.environ['PS_BUILD']}/bin:{os.environ['PATH']}"
    checks: list[Callable[[], str]] = [f for n, f in globals().items() if n.startswith("check_")]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for check in checks:
            print(f"ok {check.__name__.removeprefix('check_')}: {check()}", flush=True)


if __name__ == "__main__":
    main()
