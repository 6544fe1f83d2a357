#!/usr/bin/env python3
"""Draws small graphs from every operator and attribute that the import has a rule for. Each must
give onnxruntime's numbers, and again once it is exported, or be refused by an operator's name.
`make check-peer` runs it.

It needs onnx and onnxruntime. The arguments are the first seed and the number of graphs;
`samples FOLDER` writes the files of tests/samples/onnx.
"""

import json
import random
import struct
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

sys.dont_write_bytecode = True
from verdicts import judge, run_checks, shell  # noqa: E402

Array = np.ndarray[Any, Any]
BATCH, LIMIT = 3, 2e-4


def run(model: bytes, x: Array, optimizes: bool = False) -> Array:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, {session.get_inputs()[0].name: x})[0])


class Graph:
    """A graph that grows at its end, `last`. A shape is that of one record."""

    def __init__(self, seed: int) -> None:
        self.draw, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.draw.choice([9, 11, 12, 13, 15, 17, 18, 19, 20, 21, 22])
        self.batch = self.draw.choice(["batch", "batch", BATCH])
        rank = self.draw.choice([1, 2, 3, 3, 3, 3, 4])
        shape = [self.draw.choice([1, 2, 3, 4, 4, 5, 6, 8]) for _ in range(rank)]
        self.x = self.numbers.normal(size=[BATCH, *shape]).astype("f4")
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []
        self.shapes, self.last = {"x": shape}, "x"

    @property
    def shape(self) -> list[int]:
        return self.shapes[self.last]

    def constant(self, array: Array, ending: str = "") -> str:
        name = f"c{len(self.tensors)}{ending}"
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        listed = helper.make_tensor(name, kind, array.shape, array.flatten())
        self.tensors.append(self.draw.choice([listed, numpy_helper.from_array(array, name)]))
        return name

    def integers(self, values: int | list[int]) -> str:
        return self.constant(np.array(values, "i8"))

    def floats(self, *shape: int, low: float = -1, ending: str = "") -> str:
        """Perhaps stored in another type or order, and brought into shape by the graph."""
        array, way = self.numbers.uniform(low, 1.5, shape), self.draw.randrange(8)
        if way == 0:
            stored = self.constant(array.astype(self.draw.choice(["f2", "f8"])))
            return self.node("Cast", stored, to=TensorProto.FLOAT)
        if way == 1 and len(shape) == 2:
            return self.node("Transpose", self.constant(array.T.astype("f4")))
        if way == 2 and shape:
            flat = self.constant(array.astype("f4").flatten())
            return self.node("Reshape", flat, self.integers(list(shape)))
        if way == 3:
            other = self.constant(np.array(1.25, "f4"))
            op = self.draw.choice(["Add", "Mul", "Div"])
            return self.node(op, self.constant(array.astype("f4")), other)
        if way == 4:
            return self.node("Constant", value=numpy_helper.from_array(array.astype("f4")))
        if way == 5 and shape:
            value = numpy_helper.from_array(np.array([0.75], "f4"))
            return self.node("ConstantOfShape", self.integers(list(shape)), value=value)
        if way == 6 and shape:
            return self.node("Expand", self.floats(low=low), self.integers(list(shape)))
        return self.constant(array.astype("f4"), ending)

    def node(self, op: str, *inputs: str, parts: int = 1, **attributes: object) -> str:
        """An attribute of None is left out. Of several results, any is returned."""
        names = [f"v{len(self.nodes)}_{k}" for k in range(parts)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return self.draw.choice(names)

    def listing(self, op: str, since: int, key: str, values: list[int], **rest: object) -> str:
        """The list is an attribute before that opset, and an input from then on."""
        if self.opset < since:
            return self.node(op, self.last, **{key: values}, **rest)
        return self.node(op, self.last, self.integers(values), **rest)

    def axis(self, added: int = 0) -> int:
        rank = len(self.shape) + 1 + added
        axis = self.draw.randrange(self.draw.random() > 0.03, rank)
        return self.draw.choice([axis, axis - rank])

    def size_at(self, axis: int) -> int:
        return [BATCH, *self.shape][axis]

    def perhaps(self, *values: object) -> object:
        return self.draw.choice([None, *values])

    def positive(self, x: str) -> str:
        return self.node("Add", self.node("Abs", x), self.floats(low=0.5))

    def model(self, output: str) -> bytes:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [self.batch, *self.shapes["x"]])
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "drawn", [x], [y], self.tensors)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def grow(self, step: Callable[["Graph"], str]) -> None:
        """Adds nothing if onnxruntime refuses what was drawn, or gives no moderate numbers."""
        count = len(self.nodes)
        try:
            name = step(self)
            y = run(self.model(name), self.x)
            if y.ndim > 0 and 0 < y.size < 5000 and np.abs(y).max() < 1e3:
                self.shapes[name], self.last = list(y.shape[1:]), name
                return
        except Exception:  # onnxruntime's have no narrower base
            pass
        del self.nodes[count:]


def activation(g: Graph) -> str:
    ops = ["Relu", "Sigmoid", "Tanh", "Softplus", "Gelu", "Abs", "Exp", "Neg", "Identity"]
    return g.node(g.draw.choice(ops), g.last)


def function_of_positives(g: Graph) -> str:
    op = g.draw.choice(["Sqrt", "Log", "Reciprocal", "Pow"])
    power = g.constant(np.array(g.draw.choice([2, 1, 0.5, -2, -1, -0.5, 3]), "f4"))
    return g.node(op, g.positive(g.last), *[power] * (op == "Pow"))


def spelled_gelu(g: Graph) -> str:
    root, one, half = (g.constant(np.array(n, "f4")) for n in (2**0.5, 1, 0.5))
    gate = g.node("Add", g.node("Erf", g.node("Div", g.last, root)), one)
    if g.draw.randrange(2):
        return g.node("Mul", g.last, g.node("Mul", gate, half))
    return g.node("Mul", g.node("Mul", g.last, gate), half)


def softmax(g: Graph) -> str:
    op = g.draw.choice(["Softmax", "LogSoftmax"])
    x = g.node("Mul", g.last, g.constant(np.array(60, "f4"))) if op == "LogSoftmax" else g.last
    return g.node(op, x, axis=g.perhaps(g.axis(), 1, -1))


def logarithm_of_probability(g: Graph) -> str:
    return g.node("Log", g.node(g.draw.choice(["Softmax", "Sigmoid"]), g.node("Tanh", g.last)))


def with_constant(g: Graph) -> str:
    varying = g.draw.choice([0, len(g.shape) - 1, g.draw.randrange(5)])
    shape = [size if k == varying else 1 for k, size in enumerate(g.shape)]
    shape = g.draw.choice([shape, [1, *shape], shape[varying:], []])
    op = g.draw.choice(["Add", "Sub", "Mul", "Div"])
    constant = g.floats(*shape, low=0.5, ending=g.draw.choice(["", ".bias"]))
    if g.draw.randrange(2):
        return g.node(op, g.last, constant)
    return g.node(op, constant, g.positive(g.last) if op == "Div" else g.last)


def with_earlier(g: Graph) -> str:
    op = g.draw.choice(["Add", "Sub", "Mul", "Div"])
    x, y = g.draw.sample([g.last, g.draw.choice(list(g.shapes))], 2)
    return g.node(op, x, g.positive(y) if op == "Div" else y)


def window(g: Graph, size: int) -> dict[str, Any]:
    stride, pad = g.draw.randint(1, 4), g.draw.randrange(size)
    padding = g.draw.choice(
        [
            {},
            {"pads": [pad] * 4},
            {"pads": [pad] * 4, "auto_pad": "NOTSET"},
            {"pads": [pad, 0, 0, pad]},
            {"auto_pad": g.draw.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])},
        ]
    )
    return {"strides": g.perhaps([stride] * 2, [size] * 2), **padding}


def conv(g: Graph) -> str:
    size, width = g.draw.randint(1, 4), g.draw.randint(1, 5)
    weights = [g.floats(width, g.shape[0], size, size), g.floats(width)][: g.draw.randint(1, 2)]
    rare = g.draw.choice([{"dilations": [2, 2]}, *[{"dilations": [1, 1], "group": 1}, {}] * 5])
    kernel = g.perhaps([size] * 2)
    return g.node("Conv", g.last, *weights, kernel_shape=kernel, **window(g, size), **rare)


def pool(g: Graph) -> str:
    size = g.draw.choice([1, 2, 2, 3, g.shape[-1]])
    op, own = g.draw.choice([("MaxPool", "storage_order"), ("AveragePool", "count_include_pad")])
    attributes = {own: g.perhaps(0, 1), "ceil_mode": g.perhaps(0, 1), **window(g, size)}
    return g.node(op, g.last, kernel_shape=[size] * 2, **attributes)


def global_pool(g: Graph) -> str:
    return g.node("GlobalAveragePool", g.last)


def gemm(g: Graph) -> str:
    width, turns = g.draw.randint(1, 5), g.draw.randrange(2)
    weight = g.floats(*[int(np.prod(g.shape)), width][:: -1 if turns else 1])
    bias = g.draw.choice([[], [g.floats(width)], [g.floats(1, width)], [g.floats(1)]])
    factors = {key: g.perhaps(*[1.0] * 8, 0.5) for key in ("alpha", "beta")}
    return g.node("Gemm", g.node("Flatten", g.last), weight, *bias, transB=turns, **factors)


def matmul(g: Graph) -> str:
    return g.node("MatMul", g.last, g.floats(g.shape[-1], g.draw.randint(1, 5)))


def batch_norm(g: Graph) -> str:
    weights = [g.floats(g.shape[0], low=low) for low in (-1, -1, -1, 0.2)]
    attributes = {"epsilon": g.perhaps(1e-3, 0.5), "momentum": g.perhaps(0.7)}
    return g.node("BatchNormalization", g.last, *weights, **attributes)


def layer_norm(g: Graph) -> str:
    weights = [g.floats(g.shape[-1]) for _ in range(g.draw.randint(1, 2))]
    axis = g.perhaps(-1, g.axis())
    return g.node("LayerNormalization", g.last, *weights, axis=axis, epsilon=0.05)


def dropout(g: Graph) -> str:
    if g.opset < 12:
        return g.node("Dropout", g.last, ratio=g.perhaps(0.2))
    inputs = [g.constant(np.array(0.3, "f4")), g.constant(np.array(False))]
    return g.node("Dropout", g.last, *inputs[: g.draw.randrange(3)], seed=g.perhaps(1))


def reduce(g: Graph) -> str:
    op, since = g.draw.choice([("ReduceSum", 13), ("ReduceMean", 18)])
    axes = list({g.axis() % (len(g.shape) + 1) for _ in range(g.draw.randint(1, 3))})
    if g.draw.randrange(10) == 0:
        return g.node(op, g.last, noop_with_empty_axes=1)
    return g.listing(op, since, "axes", axes, keepdims=g.perhaps(0, 1))


def reshape(g: Graph) -> str:
    left, sizes = int(np.prod(g.shape)), []
    for _ in range(g.draw.randrange(3)):
        sizes.append(g.draw.choice([n for n in range(1, left + 1) if left % n == 0]))
        left //= sizes[-1]
    if g.draw.randrange(2):
        first = g.draw.choice([[0, *sizes, -1], [-1, *sizes, left], [0, 0, -1], [BATCH, -1]])
        return g.node("Reshape", g.last, g.integers(first))
    batch = g.node("Gather", g.node("Shape", g.last), g.integers([0]))
    return g.node("Reshape", g.last, g.node("Concat", batch, g.integers([*sizes, -1]), axis=0))


def rename_axes(g: Graph) -> str:
    way = g.draw.randrange(4)
    if way == 0:
        return g.node("Flatten", g.last, axis=g.perhaps(g.axis()))
    if way == 1:
        return g.listing("Unsqueeze", 13, "axes", [g.axis(added=1)])
    return g.listing("Squeeze", 13, "axes", [g.axis()]) if way == 2 else g.node("Squeeze", g.last)


def transpose(g: Graph) -> str:
    axes = list(range(1, len(g.shape) + 1))
    orders = [axes[1:] + axes[:1], axes[-1:] + axes[:-1], g.draw.sample(axes, len(axes))]
    return g.node("Transpose", g.last, perm=[0, *g.draw.choice(orders)])


def take_slice(g: Graph) -> str:
    axis = g.axis()
    size = g.size_at(axis)
    start, end = (
        g.draw.randint(-size - 1, size),
        g.draw.choice([2**63 - 1, *range(-size, size + 2)]),
    )
    if g.opset < 10:
        return g.node("Slice", g.last, starts=[start], ends=[end], axes=[axis])
    step = g.draw.choice([1, 1, 1, 2, -1])
    return g.node("Slice", g.last, *(g.integers([n]) for n in (start, end, axis, step)))


def shortcut(g: Graph) -> str:
    step, added = g.draw.randint(1, 3), g.draw.randrange(3)
    lists = [0, 0], [99, 99], g.draw.choice([[2, 3], [-2, -1], [3, 2]]), [step, step]
    x = g.node("Slice", g.last, *map(g.integers, lists))
    pads = [0, added, 0, 0, 0, g.draw.choice([added, added, 1]), 0, 0]
    return g.node("Pad", x, g.integers(pads), mode=g.perhaps("constant"))


def gather(g: Graph) -> str:
    axis = g.axis()
    place = g.draw.randrange(-g.size_at(axis), g.size_at(axis))
    return g.node("Gather", g.last, g.integers(g.draw.choice([place, [place]])), axis=axis)


def split(g: Graph) -> str:
    axis, way = g.axis(), g.draw.randrange(3)
    first = g.draw.randrange(1, g.size_at(axis))
    sizes = [first, g.size_at(axis) - first]
    if way == 0:
        return g.listing("Split", 13, "split", sizes, axis=axis, parts=2)
    if way == 1:
        count = g.draw.randint(2, 3)
        return g.node(
            "Split", g.last, axis=axis, parts=count, num_outputs=count if g.opset >= 18 else None
        )
    given = g.integers(g.draw.choice([first, sizes]))
    parts = g.node("SplitToSequence", g.last, given, axis=axis, keepdims=g.perhaps(1))
    return g.node("SequenceAt", parts, g.integers(g.draw.randint(-2, 1)))


def concat(g: Graph) -> str:
    others = g.draw.choices([*g.shapes, g.node("Tanh", g.last)], k=g.draw.randint(1, 2))
    return g.node("Concat", g.last, *others, axis=g.draw.choice([1, -1, g.axis()]))


def cast(g: Graph) -> str:
    wide = g.node("Cast", g.last, to=TensorProto.DOUBLE)
    return g.node("CastLike", wide, g.last) if g.opset >= 15 else g.node("Cast", wide, to=1)


STEPS: list[Callable[[Graph], str]] = [
    *(activation, function_of_positives, spelled_gelu, softmax, logarithm_of_probability),
    *(with_constant, with_constant, with_earlier, with_earlier, conv, conv, pool, pool),
    *(global_pool, gemm, matmul, batch_norm, layer_norm, dropout, reduce, reshape, rename_axes),
    *(transpose, transpose, take_slice, shortcut, gather, split, concat, cast),
]


def import_graph(g: Graph, parameters: str = "") -> subprocess.CompletedProcess[str]:
    Path("model.onnx").write_bytes(g.model(g.last))
    command = f"ps-ckpt import --like x.shard {parameters} model.onnx -o model.ckpt"
    result = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    if "channels first or last" in result.stderr and not parameters:
        return import_graph(g, "--set transpose=false")
    if "no layer with weights" in result.stderr:
        g.grow(g.draw.choice([gemm, matmul, batch_norm]))
        return import_graph(g, parameters)
    return result


def restore_last_op(y: Array, notes: str) -> Array:
    """The import says so where it leaves a last softmax or sigmoid to the loss."""
    y = y.reshape(BATCH, -1).astype("f8")
    if "before the last sigmoid" in notes:
        return (1 + np.tanh(y / 2)) / 2
    if "before the last softmax" in notes:
        return np.exp(y - np.logaddexp.reduce(y, 1, keepdims=True))
    return y


def check_graph(seed: int, imported: Counter[str]) -> bool:
    g = Graph(seed)
    wanted_count = g.draw.randint(2, 6)
    while len(g.shapes) < wanted_count:
        g.grow(g.draw.choice(STEPS))
    np.savez("x.npz", features=g.x)
    shell("ps-shard import -q x.npz -o x.shard")
    result = import_graph(g)
    ops = [node.op_type for node in g.nodes]
    if result.returncode != 0:
        is_named = "does not support" in result.stderr and any(op in result.stderr for op in ops)
        return is_named or judge(f"seed {seed}, {ops}: {result.stderr.strip()}", 1, 0)
    imported.update({"graphs", *ops})
    wanted = run(g.model(g.last), g.x).reshape(len(g.x), -1)
    lines = shell("ps-eval -q --json --predict --data x.shard model.ckpt").splitlines()
    ours = np.array([json.loads(line)["outputs"] for line in lines], "f8")
    exported = run(shell("ps-ckpt export --format onnx model.ckpt"), g.x, optimizes=True)
    for what, y in ("imported", ours), ("exported again", exported):
        found = restore_last_op(y, result.stderr)
        error = np.abs(found - wanted).max() if found.shape == wanted.shape else np.inf
        if not error <= LIMIT * max(1, np.abs(wanted).max()):
            return judge(f"seed {seed}, {ops}, {what}", error, LIMIT)
    return True


def list_ops_with_rules() -> set[str]:
    sources = Path(__file__).resolve().parents[2].glob("lib/convert/onnx/import_*.c")
    rows = [line for path in sources for line in path.read_text().splitlines()]
    return {row.split('"')[1] for row in rows if row.startswith('    {"')}


def check_all(first: int, count: int) -> list[bool]:
    imported: Counter[str] = Counter()
    verdicts = [check_graph(seed, imported) for seed in range(first, first + count)]
    print(f"{imported['graphs']} of {count} graphs were imported, and the others refused")
    untried = sorted(list_ops_with_rules() - set(imported))
    return [*verdicts, judge(f"operators that no imported graph had {untried}", len(untried), 0)]


# A model must have weights, so most of these add a bias of zeros.
ROW = "(float[n,2] x) => (float[n,2] y) <float[2] bias = {0, 0}"
SAMPLES = {
    "row": ROW + "> {y = Add(x, bias)}",
    "rows": "(float[n,2,3] x) => (float[n,2,3] y) <float[3] bias = {0, 0, 0}> {y = Add(x, bias)}",
    "pixels": "(float[n,6] x) => (float[n,6] y) <float[6] bias = {0, 0, 0, 0, 0, 0}>"
    " {y = Add(x, bias)}",
    "image": "(float[n,3,1,2] x) => (float[n,3,1,2] y) <float[3,1,1] bias = {0, 0, 0}>"
    " {y = Add(x, bias)}",
    "cube": "(float[n,2,2,2] x) => (float[n,2,1,1] y) <float[2,1,1] bias = {0, 0}>"
    " {b = Add(x, bias) y = GlobalAveragePool(b)}",
    "bytes": ROW.replace("float", "uint8", 1) + "> {f = Cast<to=1>(x) y = Add(f, bias)}",
    "byte-sum": ROW.replace("float", "uint8", 1)
    + "> {s = Add(x, x) f = Cast<to=1>(s) y = Add(f, bias)}",
    "pair": ROW.replace("x)", "a, float[n,2] b)") + "> {d = Sub(a, b) y = Add(d, bias)}",
    "log-softmax": ROW + "> {l = LogSoftmax(x) y = Add(l, bias)}",
    "log-sigmoid": ROW + "> {s = Sigmoid(x) l = Log(s) y = Add(l, bias)}",
    "softmax": ROW + "> {b = Add(x, bias) y = Softmax(b)}",
    "training-norm": ROW + ", float[2] one = {1, 1}>"
    " {y, m, v = BatchNormalization<training_mode=1>(x, one, bias, bias, one)}",
    "training-dropout": ROW + ", float rate = {0.5}, bool trains = {1}>"
    " {d = Dropout(x, rate, trains) y = Add(d, bias)}",
    "tied": ROW + ", float[2,2] w = {1, 2, 3, 4}>"
    " {h = MatMul(x, w) t = Transpose(w) y = MatMul(h, t)}",
    "offset": ROW.replace("float", "double") + ", double mean = {1700000000}>"
    " {d = Sub(x, mean) y = Add(d, bias)}",
    "casts": ROW + ", int64 big = {4294967298}, bool yes = {1}>"
    " {y = Cast<to=16>(x) a = Cast<to=6>(big) b = CastLike(bias, yes)}",
    "sparse-windows": "(float[n,1,4,4] x) => (float[n,1,1,1] y) <float[1,1,1,1] w = {1}>"
    ' {y = Conv<strides=[4, 4], auto_pad="SAME_UPPER">(x, w)}',
    "name-twice": ROW + "> {bias = Relu(x) y = Add(x, bias)}",
}


def checksum(data: bytes) -> bytes:
    """TFRecord's masked CRC-32C."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def make_tfrecord(**features: float) -> bytes:
    """Of one tf.Example, with its features in that order."""

    def field(number: int, data: bytes) -> bytes:
        return bytes([number << 3 | 2, len(data)]) + data

    entries = [
        field(1, field(1, name.encode()) + field(2, field(2, field(1, struct.pack("<f", value)))))
        for name, value in features.items()
    ]
    example = field(1, b"".join(entries))
    size = struct.pack("<Q", len(example))
    return size + checksum(size) + example + checksum(example)


def write_samples(folder: Path) -> None:
    for name, text in SAMPLES.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
        onnx.save(model, folder / f"{name}.onnx")
    np.savez(folder / "booleans.npz", x=np.array([[True, False]]))
    np.savez(folder / "mask.npz", x=np.array([1, 0, 0, 1, 1, 0], bool).reshape(1, 3, 1, 2))
    (folder / "unsorted.tfrecord").write_bytes(make_tfrecord(z=1, a=2))


def main() -> int:
    if sys.argv[1:2] == ["samples"]:
        write_samples(Path(sys.argv[2]))
        return 0
    first, count = map(int, sys.argv[1:] or (0, 2000))
    return run_checks(lambda: check_all(first, count))


if __name__ == "__main__":
    sys.exit(main())
