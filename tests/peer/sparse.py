#!/usr/bin/env python3
"""Trains models with tables by the real tools and by PyTorch's sparse embeddings, from the same
weights on the same five batches. `make check-peer` runs it.

It needs torch, libxxhash, and PS_TEST_DATA with peers/torch_peer.py beside it. Rows are found by
the keys that pskit-model(5) describes. PyTorch computes in float64.
"""

import ctypes
import json
import math
import os
import random
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(os.environ["PS_TEST_DATA"]).parent / "peers"))
import torch_peer  # noqa: E402
from verdicts import judge, run_checks, shell  # noqa: E402

BATCH, STEPS = 64, 5
TABLE_FIELDS = "--set 'fields=feature city tags price,digits=1'"
MASK = 2**64 - 1
XXHASH = ctypes.CDLL("libxxhash.so.0")
XXHASH.XXH3_64bits_withSeed.restype = ctypes.c_uint64

Record = dict[str, Any]
Tensors = dict[str, torch.Tensor]
Maker = Callable[..., torch.optim.Optimizer]

# For the dense weights and for the tables.
OPTIMIZERS: dict[str, tuple[Maker, Maker, float]] = {
    "sgd": (torch.optim.SGD, torch.optim.SGD, 0.05),
    "adagrad": (torch.optim.Adagrad, torch.optim.Adagrad, 0.01),
    "adam": (torch.optim.Adam, torch.optim.SparseAdam, 0.003),
}

MIXED = """
keys = categories("city tags", "mean") + buckets("price", [10, 30])
x = concat(keys + crosses(keys, "city:price") | rows: embed(6, 0.3) | flatten,
           scaled: numbers("price", log=true), missing("price"))
x = x | trunk: dense(16) | norm: layer_norm | gelu
output click = x | click: dense(1)
output kinds = x | kinds: dense(3)
output money = x | money: dense(1) | spent: rescale(label("spend"))
loss binary_cross_entropy(click, label(), 0.1, [1, 2.5], "mass")
loss squared_error(money, label("spend"), "mass") / 20
loss mean(abs(softmax(kinds) - sigmoid(click)))
"""


def hash_text(text: str, seed: int = 0) -> int:
    data = text.encode()
    return int(XXHASH.XXH3_64bits_withSeed(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed)))


def mix(seed: int, number: int) -> int:
    z = (seed + (number + 1) * 0x9E3779B97F4A7C15) & MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def key_of(field: str, value: str | int | None) -> int:
    if value is None or value == "":
        return mix(hash_text(field), -(2**63))
    if isinstance(value, str):
        return hash_text(value, hash_text(field))
    return mix(hash_text(field), value)


def make_record(draw: random.Random) -> Record:
    """Most ids miss most batches, so that it shows what an optimizer does to absent rows."""
    count = draw.randrange(5)
    return {
        "feature": [draw.randrange(1500) for _ in range(10)],
        "city": draw.choice(["Oslo", "Köln", "Lima", ""]),
        "tags": [f"t{draw.randrange(200)}" for _ in range(draw.randrange(4))],
        "ids": [draw.randrange(300) for _ in range(count)],
        "weights": [draw.randrange(1, 16) / 8 for _ in range(count)],
        "price": draw.choice([None, draw.randrange(400) / 8, draw.randrange(400) / 8]),
        "mass": draw.randrange(1, 9) / 4,
        "spend": 20 + draw.randrange(100) / 8,
        "label": draw.randrange(2),
    }


def column(records: list[Record], name: str) -> torch.Tensor:
    values = [torch.nan if record[name] is None else record[name] for record in records]
    return torch.tensor(values, dtype=torch.float64)


def scaled_price(seen: list[Record]) -> torch.Tensor:
    """The last batch's logarithms, standardized by all so far. A missing one is NaN."""
    logs = column(seen, "price").log1p()
    known = logs[~logs.isnan()]
    return (logs[-BATCH:, None] - known.mean()) / known.std(correction=0)


class State:
    """A checkpoint's weights and tables. A table's rows are in the order of their keys."""

    def __init__(self, run: str, tables: list[str]) -> None:
        self.weights: Tensors = {}
        self.rows: dict[str, dict[int, int]] = {}
        for entry in json.loads(shell(f"ps-ckpt info --json {run}"))["tensors"]:
            if not entry["name"].endswith(("survey", "running_mean", "running_var")):
                values = json.loads(shell(f"ps-ckpt dump {run} {entry['name']}"))["values"]
                self.weights[entry["name"]] = torch.tensor(values).double().view(entry["shape"])
        for name in tables:
            lines = map(json.loads, shell(f"ps-ckpt dump {run} {name}").splitlines())
            rows = sorted((int(line["key"]), line["values"]) for line in lines)
            self.rows[name] = {key: number for number, (key, _) in enumerate(rows)}
            self.weights[name] = torch.tensor([values for _, values in rows]).double()

    def bag(
        self, table: str, lists: list[list[int]], mode: str, weights: list[float] | None = None
    ) -> torch.Tensor:
        return functional.embedding_bag(
            torch.tensor([self.rows[table][key] for keys in lists for key in keys]),
            self.weights[table],
            torch.tensor([0, *map(len, lists[:-1])]).cumsum(0),
            mode=mode,
            sparse=True,
            per_sample_weights=None if weights is None else torch.tensor(weights).double(),
        )

    def dense(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight = self.weights[f"{name}.weight"]
        return x.flatten(1) @ weight.flatten(0, -2) + self.weights.get(f"{name}.bias", 0)


def peer_loss(state: State, seen: list[Record]) -> torch.Tensor:
    """The DeepFM of the benchmark, as it is."""
    batch, w = seen[-BATCH:], state.weights
    assert state.rows["vectors"] == state.rows["biases"]
    ids = [[state.rows["vectors"][key_of("feature", i)] for i in r["feature"]] for r in batch]
    weights = {
        "vectors.weight": w["vectors"],
        "biases.weight": w["biases"],
        "deep.0.weight": w["deep.0.linear.weight"].flatten(0, 1).T,
        "deep.0.bias": w["deep.0.linear.bias"],
        "deep.2.weight": w["deep.head.weight"].T,
        "deep.2.bias": w["deep.head.bias"],
    }
    assert len(weights) == len(w)
    network = torch_peer.DeepFM(len(w["vectors"]))
    logits = torch.func.functional_call(network, weights, torch.tensor(ids), strict=True)
    return functional.binary_cross_entropy_with_logits(logits, column(batch, "label"))


def libsvm_loss(state: State, seen: list[Record]) -> torch.Tensor:
    """DeepFM with batch norm on weighted lists, with each pair of items written out."""
    batch, w = seen[-BATCH:], state.weights
    keys = [[key_of("ids", i) for i in record["ids"]] for record in batch]
    weights = [weight for record in batch for weight in record["weights"]]
    items = state.bag("vectors", [[key] for some in keys for key in some], "sum", weights)
    pairs = torch.stack([(v @ v.T).triu(1).sum() for v in items.split(list(map(len, keys)))])
    x = state.dense("deep.0.linear", state.bag("vectors", keys, "sum", weights))
    x = functional.batch_norm(x, None, None, w["deep.0.norm.weight"], w["deep.0.norm.bias"], True)
    logits = state.bag("biases", keys, "sum", weights) + state.dense("deep.head", x.relu())
    return functional.binary_cross_entropy_with_logits(pairs + logits[:, 0], column(batch, "label"))


def table_inputs(state: State, seen: list[Record]) -> tuple[torch.Tensor, torch.Tensor]:
    """The embeddings of TABLE_FIELDS, as [records, slots, width], and the standardized price."""
    slots = [state.bag("vectors", slot, "sum") for slot in table_keys(seen[-BATCH:])]
    return torch.stack(slots, 1), scaled_price(seen).nan_to_num()


def table_keys(batch: list[Record]) -> list[list[list[int]]]:
    """By slot and then by record. One binary digit of a price is the power of two below it."""

    def bucket(price: float | None) -> int | None:
        if price is None or price == 0:
            return None if price is None else 0
        low = 2.0 ** math.floor(math.log2(price))
        return int(low) if low >= 1 else int.from_bytes(struct.pack("<d", low), "little")

    return [
        *([[key_of("feature", record["feature"][k])] for record in batch] for k in range(10)),
        [[key_of("city", record["city"])] for record in batch],
        [[key_of("tags", tag) for tag in record["tags"]] for record in batch],
        [[key_of("price", bucket(record["price"]))] for record in batch],
    ]


def tower(state: State, name: str, x: torch.Tensor) -> torch.Tensor:
    for k in range(2):
        x = state.dense(f"{name}.{k}.linear", x).relu()
    return x


def click_loss(state: State, seen: list[Record], x: torch.Tensor) -> torch.Tensor:
    """The head, and the wide part if there is one."""
    batch, logits = seen[-BATCH:], state.dense("head", x)
    if "wide" in state.rows:
        logits = logits + sum(state.bag("wide", slot, "sum") for slot in table_keys(batch))
        logits = logits + state.dense("head.slopes", 6 * scaled_price(seen).nan_to_num())
    return functional.binary_cross_entropy_with_logits(logits[:, 0], column(batch, "label"))


def dcn_loss(state: State, seen: list[Record]) -> torch.Tensor:
    """Low-rank cross layers beside the tower, or full ones below it."""
    vectors, numbers = table_inputs(state, seen)
    x = x0 = torch.cat([vectors.flatten(1), numbers], 1)
    has_low_rank = "cross.0.down.weight" in state.weights
    for k in range(2):
        h = state.dense(f"cross.{k}.down", x) if has_low_rank else x
        x = x0 * state.dense(f"cross.{k}.up", h) + x
    x = torch.cat([x, tower(state, "deep", x0)], 1) if has_low_rank else tower(state, "deep", x)
    return click_loss(state, seen, x)


def dlrm_loss(state: State, seen: list[Record]) -> torch.Tensor:
    vectors, numbers = table_inputs(state, seen)
    bottom = state.dense("bottom.1", state.dense("bottom.0", numbers).relu()).relu()
    slots = torch.cat([bottom[:, None], vectors], 1)
    later, earlier = torch.tril_indices(slots.shape[1], slots.shape[1], -1)
    products = torch.bmm(slots, slots.transpose(1, 2))[:, later, earlier]
    return click_loss(state, seen, tower(state, "top", torch.cat([bottom, products], 1)))


def classes_loss(state: State, seen: list[Record]) -> torch.Tensor:
    batch = seen[-BATCH:]
    keys = [[key_of("city", r["city"]), *(key_of("tags", t) for t in r["tags"])] for r in batch]
    losses = functional.cross_entropy(
        state.bag("weights", keys, "sum") + state.weights["linear.bias"],
        column(batch, "label").long(),
        torch.tensor([0.5, 3]).double(),
        reduction="none",
        label_smoothing=0.2,
    )
    return (losses * column(batch, "mass")).mean()


def mixed_inputs(state: State, seen: list[Record]) -> torch.Tensor:
    batch = seen[-BATCH:]
    cities = [key_of("city", record["city"]) for record in batch]
    prices = [record["price"] for record in batch]
    buckets = [key_of("price", p if p is None else (p >= 10) + (p >= 30)) for p in prices]
    slots = [
        [[key] for key in cities],
        [[key_of("tags", tag) for tag in record["tags"]] for record in batch],
        [[key] for key in buckets],
        [[mix(*pair)] for pair in zip(cities, buckets, strict=True)],
    ]
    scaled = scaled_price(seen)
    rows = [state.bag("rows", slot, "mean") for slot in slots]
    return torch.cat([*rows, scaled.nan_to_num(), scaled.isnan()], 1)


def mixed_loss(state: State, seen: list[Record]) -> torch.Tensor:
    batch, w = seen[-BATCH:], state.weights
    x = state.dense("trunk", mixed_inputs(state, seen))
    x = functional.gelu(functional.layer_norm(x, [16], w["norm.weight"], w["norm.bias"]))
    click, spent = state.dense("click", x), column(seen, "spend")
    money = state.dense("money", x)[:, 0] * spent.std(correction=0) + spent.mean()
    clicks = functional.binary_cross_entropy_with_logits(
        click[:, 0],
        column(batch, "label") * 0.9 + 0.05,
        pos_weight=torch.tensor(2.5),
        reduction="none",
    )
    weighted = (clicks + (money - spent[-BATCH:]).square() / 20) * column(batch, "mass")
    return weighted.mean() + (state.dense("kinds", x).softmax(1) - click.sigmoid()).abs().mean()


def worst_distance(found: Tensors, wanted: Tensors) -> float:
    """Tensor by tensor, so that a small table cannot hide behind a large layer."""
    errors = [(found[name] - wanted[name]).norm() / wanted[name].norm() for name in wanted]
    return float(torch.stack(errors).max())


class Trial:
    def __init__(
        self,
        name: str,
        options: str,
        tables: list[str],
        loss: Callable[[State, list[Record]], torch.Tensor],
    ) -> None:
        self.name, self.options, self.tables, self.loss = name, options, tables, loss
        self.records = [json.loads(line) for line in Path("data.jsonl").read_text().splitlines()]
        self.run_count = 0
        self.first_run, _ = self.ours(f"--steps {STEPS} --optimizer sgd --lr 0")
        self.first = State(self.first_run, tables)

    def ours(self, options: str) -> tuple[str, float]:
        """A stream keeps the records in their order."""
        self.run_count += 1
        run = f"{self.name}-{self.run_count}"
        summary = shell(
            f"ps-shard cat data.shard | ps-run -q --json --stream --train - --batch {BATCH}"
            f" --schedule constant --dir {run} {self.options} {options}"
        )
        return run, json.loads(summary)["loss_average"]

    def theirs(self) -> State:
        state = State(self.first_run, self.tables)
        for weight in state.weights.values():
            weight.requires_grad_()
        return state

    def change(self, state: State) -> Tensors:
        """Rows that it lacks have not changed."""
        changes = {}
        for name, first in self.first.weights.items():
            now = state.weights[name].detach()
            if name in self.tables:
                rows = torch.tensor([self.first.rows[name][key] for key in state.rows[name]])
                now = first.index_copy(0, rows, now)
            changes[name] = now - first
        return changes

    def check_gradient(self) -> list[bool]:
        """At a lower rate, a deep network's step would be near the rounding of its weights."""
        rate = 256
        run, loss = self.ours(f"--steps 1 --optimizer sgd --lr {rate}")
        state = self.theirs()
        wanted = self.loss(state, self.records[:BATCH])
        wanted.backward()
        steps = {name: -rate * weight.grad.to_dense() for name, weight in state.weights.items()}
        error = worst_distance(self.change(State(run, self.tables)), steps)
        return [
            judge(f"{self.name} loss", abs(loss / wanted.item() - 1), 1e-5),
            judge(f"{self.name} gradients", error, 1e-4),
        ]

    def check_steps(self, optimizer: str, cluster: str) -> bool:
        make_dense, make_sparse, rate = OPTIMIZERS[optimizer]
        run, _ = self.ours(f"--steps {STEPS} --optimizer {optimizer} --lr {rate} {cluster}")
        state = self.theirs()
        steppers = [
            make_dense([w for name, w in state.weights.items() if name not in self.tables], rate),
            make_sparse([state.weights[name] for name in self.tables], rate),
        ]
        for step in range(1, STEPS + 1):
            self.loss(state, self.records[: step * BATCH]).backward()
            for stepper in steppers:
                stepper.step()
                stepper.zero_grad()
        error = worst_distance(self.change(State(run, self.tables)), self.change(state))
        return judge(f"{self.name} five steps of {optimizer} {cluster}".strip(), error, 1e-3)


def check_all() -> list[bool]:
    draw = random.Random(0)
    lines = [json.dumps(make_record(draw)) for _ in range(BATCH * STEPS)]
    Path("data.jsonl").write_text("\n".join(lines))
    shell("ps-shard import -q --label label --target spend data.jsonl -o data.shard")
    Path("mixed.model").write_text(MIXED)
    both = ["vectors", "biases"]
    trials = [
        Trial("deepfm", "--model deepfm --set fields=feature,width=64", both, peer_loss),
        Trial(
            "libsvm",
            "--model deepfm --set 'fields=ids weights,batch_norm=true,spread=0.3'",
            both,
            libsvm_loss,
        ),
        Trial(
            "linear",
            "--model linear --set 'fields=city tags,weight=mass,smoothing=0.2'"
            " --set class_weights=[0.5,3] --table beta2=0.999",
            ["weights"],
            classes_loss,
        ),
        Trial("mixed", "--model mixed.model", ["rows"], mixed_loss),
    ]
    networks = [
        Trial("dcn-v2", f"--model dcn-v2 {TABLE_FIELDS}", ["vectors", "wide"], dcn_loss),
        Trial(
            "stacked-dcn-v2",
            f"--model dcn-v2 {TABLE_FIELDS} --set stacked=true,rank=0,wide=false",
            ["vectors"],
            dcn_loss,
        ),
        Trial("dlrm", f"--model dlrm {TABLE_FIELDS}", ["vectors", "wide"], dlrm_loss),
    ]
    verdicts = [verdict for trial in trials + networks for verdict in trial.check_gradient()]
    for optimizer in OPTIMIZERS:
        verdicts += [trial.check_steps(optimizer, "") for trial in trials]
        verdicts.append(trials[0].check_steps(optimizer, "--servers 3"))
    return verdicts


if __name__ == "__main__":
    sys.exit(run_checks(check_all))
