#!/usr/bin/env python3
"""Trains each model of the zoo, and some that use every op, for a few steps, and exports it. The
file must pass ONNX's checker, and onnxruntime must give what `ps-eval --predict` does. The inputs
are made from the file's contract alone, as pskit-onnx(7) says. `make check-peer` runs it.

It needs onnx, onnxruntime, Pillow and libxxhash. Arguments choose the cases that start so.
"""

import bisect
import ctypes
import io
import json
import math
import os
import random
import re
import struct
import sys
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from PIL import Image

sys.dont_write_bytecode = True
from verdicts import run_checks, shell  # noqa: E402

LIMIT = 1e-4
MASK, MISSING = 2**64 - 1, -(2**63)
XXHASH = ctypes.CDLL("libxxhash.so.0")
XXHASH.XXH3_64bits_withSeed.restype = ctypes.c_uint64
TYPES = {"u8": "u1", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "f32": "f4", "f64": "f8"}
FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}

Record = dict[str, Any]
Entry = dict[str, Any]
Array = np.ndarray[Any, Any]

# What the caller of an exported model does.


def mix(seed: int, number: int) -> int:
    z = (seed + (number + 1) * 0x9E3779B97F4A7C15) & MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def bits_of(real: float) -> int:
    return int(struct.unpack("<Q", struct.pack("<d", real))[0])


def integer_of(number: float) -> int:
    return int(number) if abs(number) < 2**63 and number == int(number) else bits_of(number)


def respell(text: str) -> str:
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.0+)?", text):
        return str(Fraction(text))
    match = re.fullmatch(r"(-?(0|[1-9][0-9]*)(\.[0-9]+)?)[eE][-+]?[0-9]{1,3}", text)
    if match and len(match[1]) <= 23 and ("." in text or "+" in text):
        number = Fraction(text)
        if number.denominator == 1 and abs(number) <= 2**53:
            return str(number)
    return text


def key_of_text(part: Entry, text: str) -> int:
    seed = int(part["seed"])
    if part.get("spelling") == "canonical":
        text = respell(text)
        if not text:
            return mix(seed, MISSING)
        if re.fullmatch(r"0|-?[1-9][0-9]*", text) and abs(int(text)) < 2**63:
            return mix(seed, int(text))
    data = text.encode()
    return int(XXHASH.XXH3_64bits_withSeed(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed)))


def number_of_time(part: Entry, text: str) -> int:
    time = datetime.fromisoformat(text).replace(tzinfo=None)
    if "time" not in part:
        return (time - datetime.fromisoformat("1970-01-01")) // timedelta(microseconds=1)
    local = time + timedelta(seconds=part["offset_s"])
    return local.hour if part["time"] == "hour" else local.weekday()


def key_of(part: Entry, value: str | float | None, position: int) -> int:
    seed = int(part["seed"])
    if part["type"] == "text":
        return key_of_text(part, str(value or ""))
    if part["type"] in ("date", "timestamp"):
        return mix(seed, MISSING if value is None else number_of_time(part, str(value)))
    is_bucket = "digits" in part or "edges" in part
    seed += position if is_bucket else 0
    if value is None:
        return mix(seed, MISSING)
    number = np.array(value, TYPES[part["type"]]).item()
    if "edges" in part:
        return mix(seed, bisect.bisect_right(part["edges"], number))
    if "digits" in part:
        fraction, exponent = math.frexp(number)
        number = math.ldexp(math.trunc(fraction * 2 ** part["digits"]), exponent - part["digits"])
    return mix(seed, integer_of(number))


def items_of(value: object) -> list[Any]:
    return list(np.array(value, object).flat)


def keys_of(entry: Entry, record: Record) -> list[int]:
    first, *crossed = entry["parts"]
    items = items_of(record[first["field"]])
    keys = [key_of(first, item, 0 if entry["shape"] is None else i) for i, item in enumerate(items)]
    for part in crossed:
        keys = [mix(keys[0], key_of(part, items_of(record[part["field"]])[0], 0))]
    return keys


def numbers_of(entry: Entry, record: Record) -> list[float]:
    if "field" not in entry:
        return [1] * len(record[entry["of"]])
    missing = MISSING if entry["kind"] == "values" and entry["type"] == "i64" else math.nan
    return [missing if item is None else item for item in items_of(record[entry["field"]])]


def prepare(entry: Entry, image: Image.Image) -> Array:
    height, width, channels = entry["shape"]
    if image.size != (width, height):
        rows, columns = entry["cover"]
        if rows * image.width >= columns * image.height:
            columns = rows * image.width // image.height
        else:
            rows = columns * image.height // image.width
        top, left = round((rows - height) / 2), round((columns - width) / 2)
        image = image.resize((columns, rows), FILTERS[entry["filter"]])
        image = image.crop((left, top, left + width, top + height))
    return np.asarray(image.convert("RGB" if channels == 3 else "L")).reshape(entry["shape"])


def make_input(entry: Entry, records: list[Record]) -> Array:
    if entry["kind"] == "image":
        return np.stack([prepare(entry, record[entry["field"]]) for record in records])
    has_keys = entry["kind"] == "keys"
    rows: list[list[Any]] = [(keys_of if has_keys else numbers_of)(entry, r) for r in records]
    length = max(map(len, rows))
    kind = "u8" if has_keys else "f4" if entry["kind"] == "weights" else TYPES[entry["type"]]
    padded = np.array([row + [0] * (length - len(row)) for row in rows], kind)
    shaped = padded if entry["shape"] is None else padded.reshape(len(records), *entry["shape"])
    return shaped.view(np.int64) if has_keys else shaped


def serve(session: onnxruntime.InferenceSession, records: list[Record]) -> dict[str, Array]:
    contract = json.loads(session.get_modelmeta().custom_metadata_map["pskit.contract"])
    assert contract["format"] in (1, 2, 3)
    feed = {entry["name"]: make_input(entry, records) for entry in contract["inputs"]}
    names = [entry["name"] for entry in contract["outputs"]]
    results = dict(zip(names, session.run(names, feed), strict=True))
    for entry in contract["outputs"]:
        assert results[entry["name"]].shape == (len(records), *entry["shape"])
    return results


# The data, and the models.

SPATIAL = """
x = input() | normalize([0.4, 0.5, 0.6], 0.3) | conv(5, 3, pad=1) | gelu
a = x | conv(4, 4, 3, pad=2, bias=false)
b = x | max_pool(4, 3, pad=2) | layer_norm | tanh
c = concat(a | bias, b, shortcut(x | conv(2, 3, pad=1), 7, 3) * 2 + 1) | batch_norm
gate = c | mean_pool | dense(16) | sigmoid
output maps = c * gate + reshape(mean(a, 2), [11, 11, 1]) * 0.5 | conv(3, 1) | softmax
y = concat(maps | slice(2, 3, axis=0) | sum(1) | batch_norm | mean_pool, sum(a) / 100, gate)
output logits = y | dense(data_classes(3))
loss cross_entropy(logits, label())
"""

TABULAR = """
named = categories("city tags", "mean") + categories("item") + categories("history", as="item")
ranges = buckets("age", [25, 40.5, 65]) + buckets("age price trio", digits=2)
ranges = ranges + hour("seen", -3.5) + weekday("seen") + categories("seen")
keys = named + ranges + crosses(named + ranges, "city:age item:price:city seen.hour:city")
v = keys + categories("price ratio") + buckets("history") | rows: embed(5, 0.5)
w = categories("ids weights", "mean") + categories("pair", weights="shares") | embed(3, 0.5)
sums = named + categories("ids weights") | rows: embed(5, 0.5, squares=true) | sum(0)
plain = concat(numbers("age price ratio constant"), numbers("price trio", log=true),
               numbers("age trio", mean=[30, 0, 1, 2], deviation=50), missing("age price"),
               numbers("ratio", standardize=false), input("pair") / 50 | normalize(0.5, 2))
one = sum(plain, 0) / 10
x = concat(pairs(v), flatten(w), sums, plain, one | batch_norm, softmax(one) * one | bias)
x = x | dense(12) | layer_norm | gelu | dropout(0.1)
output logits = x | dense(data_classes(3))
output money = x | dense(1) | rescale(label("spend"))
output age = log(sqrt(abs(x) + 1)) / exp(-square(x) / 9) | reshape([2, 3, 1, 2]) | mean(1)
output single = sum(x, 0)
output turned = x | reshape([2, 2, 3]) | channels_first | log_softmax | channels_last | softplus
output prices = numbers("price", log=true, standardize=false)
loss cross_entropy(logits, label("kind")) + squared_error(money, label("spend")) / 100
loss square(sum(categories("item") | aside: embed(2)) - sum(x | dense(2)))
"""


class Case(NamedTuple):
    name: str
    data: str
    model: str
    options: str = ""
    parameters: str = ""


TASKS = {"two": "--label clicked", "more": "--label kind", "quantity": "--target spend"}
SLOW = "--steps 2 --batch 2 --lr 0.001"
CASES = [
    *(
        Case(f"{model} for {task}", task, model, *rest)
        for model, *rest in (
            ("linear", "", "categorical=item"),
            ("mlp", "--lr 0.02", "pooling=mean"),
            ("deepfm", "", "spread=0.2,batch_norm=true"),
            ("wide-deep", "--lr 0.02", "crosses=city:price"),
            ("dcn-v2", "--lr 0.02", ""),
            ("dlrm", "--lr 0.02", ""),
        )
        for task in TASKS
    ),
    Case("deepfm without lists", "two", "deepfm", "", "fields=city item pair,spread=0.2"),
    Case("mmoe for two tasks", "both", "mmoe", "--lr 0.02"),
    Case("linear on images", "grey", "linear"),
    Case("mlp on images", "grey", "mlp"),
    Case("mnist-cnn", "grey", "mnist-cnn"),
    Case("resnet20", "small", "resnet20", SLOW),
    Case("resnet56", "small", "resnet56", SLOW),
    Case("resnet18", "files", "resnet18", SLOW),
    Case("resnet50", "files", "resnet50", SLOW, "centre=0.95,filter=bicubic"),
    Case("every op on images", "small", "./spatial.model", "--optimizer adam --lr 0.05"),
    Case("every op on tables", "both", "./tabular.model", "--servers 2 --weight-decay 0.5"),
    Case("tables with few rows", "two", "mlp", "--table admit-after=8"),
    Case("tables without rows", "two", "mlp", "--table admit-after=200"),
]


SPELLINGS = [
    *(
        "1107",
        "1107.0",
        "1.107E3",
        "1107e0",
        "1107e+0",
        "1107.5",
        "-3.00",
        "-0",
        "0.0",
        "007",
        "+5",
    ),
    *("True", "TRUE", "true", "tRUE", "NA", "", "1.0e16", "25.0e-1", str(2**63), f"{2**63}.0"),
]


def make_record(draw: random.Random, variety: int) -> Record:
    """With more variety it has keys that training has not met."""
    count = draw.randrange(4)
    return {
        "city": draw.choice(["Oslo", "Köln", "", "Lima", "Ōsaka"][: 2 + variety]),
        "tags": [f"t{draw.randrange(5 * variety)}" for _ in range(draw.randrange(4))],
        "code": draw.choice(SPELLINGS),
        "item": draw.choice([None, 2**62 + 1, *range(-2, 3 * variety)]),
        "history": [draw.randrange(4 * variety) for _ in range(draw.randrange(4))],
        "ids": [draw.randrange(5 * variety) for _ in range(count)],
        "weights": [draw.randrange(1, 16) / 8 for _ in range(count)],
        "pair": [draw.randrange(4 * variety), draw.randrange(5)],
        "shares": [draw.random(), draw.choice([None, draw.random()])],
        "age": draw.choice([None, 25, *range(18, 80, 7)]),
        "price": draw.choice([None, 3.0, -0.1, draw.uniform(-5, 40)]),
        "ratio": draw.choice([0.1, 0.7, None]),
        "trio": [draw.uniform(-3, 9) for _ in range(3)],
        "constant": 7 + variety,
        "seen": draw.choice([None, f"1969-12-{draw.randrange(10, 32)} {draw.randrange(24):02}:45"]),
        "clicked": draw.randrange(2),
        "kind": draw.choice(["cat", "dog", "émeu"]),
        "spend": draw.uniform(10, 30),
    }


def import_tables(name: str, draw: random.Random) -> list[Record]:
    parts = {"train": [make_record(draw, 2) for _ in range(64)]}
    parts["test"] = [make_record(draw, 3) for _ in range(40)]
    for records in parts.values():
        for record, code in zip(records, SPELLINGS, strict=False):
            record["code"] = code
    parts["test"][0] |= {"tags": [], "history": [], "ids": [], "weights": []}
    for part, records in parts.items():
        Path(f"{part}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    fields = "city,tags,code,item,history,ids,weights,pair,shares,age,price,ratio,trio,constant"
    fields += ",seen"
    shell(
        f"ps-shard import -q train.jsonl {TASKS.get(name, '--label kind --target spend')}"
        f" --fields {fields} --type ratio=f32,constant=i16 -o {name}.shard"
    )
    shell(f"ps-shard import -q test.jsonl --like {name}.shard -o {name}.test")
    return parts["test"]


def import_images(name: str, draw: random.Random) -> list[Record]:
    sizes = {"grey": [(28, 28)] * 8, "small": [(32, 32)] * 8}.get(
        name, [(300, 200), (224, 224), (150, 333), (401, 301)]
    )
    records = []
    for number, size in enumerate(sizes):
        path = Path(name, "ab"[2 * number // len(sizes)], f"{number}.jpeg")
        path.parent.mkdir(parents=True, exist_ok=True)
        blots = Image.frombytes("RGB", (3, 3), draw.randbytes(27))
        blots.convert("L" if name == "grey" else "RGB").resize(size).save(path)
        records.append({"image": Image.open(path)})
    shell(f"ps-shard import -q {name} -o {name}.shard && cp {name}.shard {name}.test")
    return records


def check_classes(session: onnxruntime.InferenceSession, lines: list[Record]) -> None:
    outputs = json.loads(session.get_modelmeta().custom_metadata_map["pskit.contract"])["outputs"]
    for entry in outputs:
        prefix = f"{entry['name']}." if len(outputs) > 1 else ""
        assert (f"{prefix}class" in lines[0]) == (entry["kind"] in ("softmax", "sigmoid"))
        for line in lines if f"{prefix}class" in lines[0] else []:
            scores = line[f"{prefix}outputs"]
            best = int(scores[0] > 0 if entry["kind"] == "sigmoid" else np.argmax(scores))
            assert line[f"{prefix}name"] == entry.get("classes", "01")[best]


def train(case: Case, batch_size: int) -> str:
    """Gives the checkpoint's name."""
    model = f"--model {case.model}" + (f" --set '{case.parameters}'" if case.parameters else "")
    options = (
        case.options if case.options == SLOW else f"--steps 6 --batch {batch_size} {case.options}"
    )
    shell(
        f"rm -rf run; ps-run -q --threads 1 {model} --train {case.data}.shard {options} --dir run"
    )
    if not case.model.startswith("resnet"):
        return "run"
    # A residual branch starts with a gain of 0, which would hide any fault within it.
    tensors = dict(np.load(io.BytesIO(shell("ps-ckpt export --format npz run"))))
    draw = np.random.default_rng(1)
    for name, tensor in tensors.items():
        if name.endswith(".weight") and tensor.ndim == 1:
            tensor[:] = draw.uniform(0.8, 1.6, tensor.shape)
    np.savez("gains.npz", **tensors)
    shell(f"ps-ckpt import -q {model} --like {case.data}.shard gains.npz > gains.ckpt")
    return "gains.ckpt"


def check(case: Case, records: list[Record]) -> bool:
    run = train(case, min(16, len(records) // 2))
    file = shell(f"ps-ckpt cat {run} | ps-ckpt export --format onnx -")
    assert file == shell(f"ps-ckpt export --format onnx {run}")
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    text = shell(f"ps-eval -q --json --predict --data {case.data}.test {run}")
    lines = [json.loads(line) for line in text.splitlines()]
    check_classes(session, lines)
    errors, spreads = [], []
    for count in (len(records), 1):
        results = serve(session, records[:count])
        for name, found in results.items():
            key = f"{name}.outputs" if len(results) > 1 else "outputs"
            wanted = np.array([line[key] for line in lines])
            errors.append(np.abs(found.reshape(count, -1) - wanted[:count]).max())
            spreads.append(np.ptp(wanted, axis=0).max())
    # Outputs that hardly depend on the inputs would agree whatever those are.
    error, spread = np.max(errors), np.min(spreads)
    passes = bool(error <= LIMIT and spread >= 100 * LIMIT)
    print(
        f"{'ok  ' if passes else 'FAIL'} {case.name}: {error:.2g}; records differ by {spread:.2g}"
    )
    return passes


def check_all() -> list[bool]:
    zoo = {path.stem for path in Path(os.environ["PS_SOURCE"], "share/models").glob("*.model")}
    assert zoo and zoo <= {case.model for case in CASES}, "a model of the zoo has no case"
    cases = [case for case in CASES if case.name.startswith(tuple(sys.argv[1:]) or "")]
    Path("spatial.model").write_text(SPATIAL)
    Path("tabular.model").write_text(TABULAR)
    data = {
        name: (import_tables if name in (*TASKS, "both") else import_images)(name, random.Random(1))
        for name in {case.data for case in cases}
    }
    return [check(case, data[case.data]) for case in cases]


if __name__ == "__main__":
    sys.exit(run_checks(check_all))
