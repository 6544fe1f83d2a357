#!/usr/bin/env python3
"""Weights to and from PyTorch, NumPy and the safetensors package.

`make check-peer` runs it. It needs PS_TEST_DATA, with peers/torch_peer.py beside it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

DATA = Path(os.environ["PS_TEST_DATA"])
sys.dont_write_bytecode = True
sys.path.insert(0, str(DATA.parent / "peers"))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "share/examples"))
import pskit  # noqa: E402
import torch_peer  # noqa: E402

Tensors = dict[str, torch.Tensor]


def shell(command: str) -> bytes:
    whole = ["bash", "-o", "pipefail", "-c", command]
    return subprocess.run(whole, check=True, stdout=subprocess.PIPE).stdout


def lines(command: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in shell(command).splitlines()]


def exported(command: str) -> Tensors:
    shell(f"{command} -o out.safetensors")
    return safetensors.torch.load_file("out.safetensors")


def assert_same(found: Tensors, wanted: Tensors) -> None:
    assert found.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        bits = (t.contiguous().view(torch.uint8) for t in (found[name], tensor))
        assert torch.equal(*bits), name


def check_score(name: str, model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    """The run of that name, against the model with its exported weights."""
    model.load_state_dict(exported(f"ps-ckpt export {name}"))
    with torch.no_grad():
        logits = model.eval()(images)
    loss, right = float(nn.functional.cross_entropy(logits, labels)), logits.argmax(1) == labels
    score = lines(f"ps-eval -q --json --data test.shard {name}")[0]
    rows = lines(f"ps-eval -q --json --predict --data test.shard {name}")
    gap = float((torch.tensor([row["outputs"] for row in rows]) - logits).abs().max())
    print(
        f"{name}: loss {score['loss']:.6f} and accuracy {score['accuracy']:.4f}; in PyTorch "
        f"{loss:.6f} and {right.double().mean():.4f}; logits differ by up to {gap:.1e}"
    )
    assert gap < 1e-4 and abs(loss - score["loss"]) < 1e-5
    assert round(score["accuracy"] * len(labels)) == right.sum()


def train(model: str, source: str, steps: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the images and labels that it has held out."""
    shell(f"{source} -o all.shard && ps-shard cat --take 300 all.shard >test.shard")
    shell("ps-shard cat --skip 300 --take 2000 all.shard >train.shard")
    options = f"--steps {steps} --batch 32 --servers 2"
    shell(f"ps-run -q --model {model} --train train.shard {options} --dir {model}")
    rows = lines("ps-shard dump test.shard")
    images = torch.tensor([row["image"] for row in rows]).permute(0, 3, 1, 2).float()
    return images, torch.tensor([row["label"] for row in rows])


def trained_models() -> None:
    images, labels = train("mnist-cnn", f"ps-shard import -q {DATA}/mnist/t10k-*", 40)
    features = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10)]
    check_score("mnist-cnn", nn.Sequential(*features, *head), (images / 255 - 0.25) / 0.35, labels)
    archive = f"cat {DATA}/cifar10/cifar-10-binary.tar.xz.*"
    images, labels = train("resnet20", f"{archive} | ps-shard import -q --split test -", 40)
    check_score("resnet20", torch_peer.CifarResNet(3), torch_peer.normalise(images), labels)


def write_dense(shape: list[int], outputs: int) -> str:
    """Returns the command that imports a model of one dense layer."""
    layer = f"output y = input(shape={shape}) | fc: dense({outputs}, bias=false)"
    Path("one.model").write_text(f"{layer}\nloss cross_entropy(y, label())\n")
    return "ps-ckpt import --model ./one.model"


def layouts() -> None:
    """Tensors of several tiles, against the checkpoint's own floats."""
    for shape, outputs in ([37, 29, 5], 1100), ([3, 2, 900], 1030), ([7, 5], 3):
        weight = torch.randn(outputs, int(np.prod(shape)))
        safetensors.torch.save_file({"fc.weight": weight}, "in.safetensors")
        shell(f"{write_dense(shape, outputs)} in.safetensors -o one.ckpt")
        raw = np.frombuffer(shell("zstd -dc one.ckpt"), np.uint8)
        pieces = np.split(raw, range(4 << 18, len(raw), 4 << 18))
        ours = np.concatenate([p.reshape(4, -1).T.copy().view("<f4").ravel() for p in pieces])
        channels = shape[2] if len(shape) == 3 else 1
        assert np.array_equal(ours, weight.reshape(outputs, channels, -1).numpy().T.ravel())
        assert_same(exported("ps-ckpt export one.ckpt"), {"fc.weight": weight})
    print("layouts: the same both ways")


def narrow_types() -> None:
    """Every finite half, each midpoint between two, and the floats beside those."""
    for dtype, name, count in (torch.float16, "fp16", 0x7C00), (torch.bfloat16, "bf16", 0x7F80):
        exact = torch.arange(count, dtype=torch.int16).view(dtype)
        middles = ((exact[1:].double() + exact[:-1].double()) / 2).float()
        beside = [middles.nextafter(torch.tensor(end)) for end in (0.0, torch.inf)]
        for values in exact, torch.cat([middles, *beside]):
            weight = torch.stack([values, -values])
            safetensors.torch.save_file({"fc.weight": weight}, "in.safetensors")
            command = f"{write_dense([len(values)], 2)} in.safetensors | ps-ckpt export"
            assert_same(exported(command), {"fc.weight": weight.float()})
            assert_same(exported(f"{command} --dtype {name}"), {"fc.weight": weight.to(dtype)})
    print("fp16 and bf16: widened and rounded as PyTorch does")


def numpy_files() -> None:
    weight = np.random.default_rng(1).normal(size=(50, 700)).astype(np.float16)
    command = f"{write_dense([700], 50)} --rename größe=fc in.npz"
    for save in np.savez, np.savez_compressed:
        for dtype in "<f2", "<f4", ">f4", "<f8":
            for array in weight.astype(dtype), np.asfortranarray(weight.astype(dtype)):
                arrays: dict[str, Any] = {"größe.weight": array}
                save("in.npz", **arrays)
                shell(f"{command} | ps-ckpt export --format npz --rename fc=größe | cat >out.npz")
                found = np.load("out.npz")["größe.weight"]
                assert found.dtype == np.float32 and np.array_equal(found, weight)
    print("npz: plain and compressed, in either order of bytes and of axes")


def tables() -> None:
    """More rows than import sorts at once, in no order."""
    shell("make-data ids 100 300 | ps-shard import -q --label label - -o ids.shard")
    shell("ps-run -q --model deepfm --set width=2 --train ids.shard --dir sparse")
    shell("ps-ckpt export sparse -o sparse.npz")
    arrays = dict(np.load("sparse.npz"))
    assert_same(exported("ps-ckpt export sparse"), {k: torch.tensor(v) for k, v in arrays.items()})
    rows = lines("ps-ckpt dump sparse vectors")
    assert arrays["vectors.keys"].view(np.uint64).tolist() == [int(row["key"]) for row in rows]
    assert np.array_equal(arrays["vectors.weight"], np.array([r["values"] for r in rows], "f4"))

    random = np.random.default_rng(2)
    keys = np.unique(random.integers(-(2**63), 2**63, 2_100_000))
    values = random.normal(size=(len(keys), 2)).astype(np.float32)
    safetensors.numpy.save_file(arrays | {"vectors.keys": keys, "vectors.weight": values}, "many")
    found = exported(
        "ps-ckpt import --model deepfm --set width=2 --like ids.shard many | ps-ckpt export"
    )
    order = found["vectors.keys"].argsort()
    assert np.array_equal(found["vectors.keys"][order], keys)
    assert np.array_equal(found["vectors.weight"][order], values)
    print(f"tables: {len(keys)} rows in and out")


def outside_worker() -> None:
    """A checkpoint without a model holds its worker's own layouts."""
    model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Flatten(), nn.Linear(12, 4))
    model.register_parameter("gain", nn.Parameter(torch.tensor(2.0)))
    table = nn.Embedding(5, 4, sparse=True)
    whole = nn.ModuleDict({"net": model, "table": table})
    shell("ps-ctl keygen -o key")
    os.environ["PS_KEY_FILE"] = "key"
    options = "--listen 127.0.0.1:0 --address-file address --records 64 --wait 60s --dir outside"
    with subprocess.Popen(["ps-serve", "-q", *options.split()]) as server:
        while server.poll() is None and not Path("address").exists():
            time.sleep(0.02)
        worker = pskit.Worker(whole, Path("address").read_text().strip())
        for lease in worker:
            images = torch.randn(len(lease.records), 2, 3, 3)
            outputs = model(images) * model.get_parameter("gain") + table(lease.records % 5)
            worker.report(outputs.square().mean())
    shell("ps-ckpt export outside -o outside.npz")
    for found in exported("ps-ckpt export outside"), np.load("outside.npz"):
        wanted = whole.state_dict() | {"table.keys": torch.as_tensor(found["table.keys"])}
        assert sorted(wanted["table.keys"].tolist()) == list(range(5))
        wanted["table.weight"] = wanted["table.weight"][wanted["table.keys"]]
        assert set(found) == set(wanted)
        assert all(np.array_equal(found[k], v) for k, v in wanted.items())
    print("an outside worker's tensors: as it declared them")


def main() -> None:
    build = os.environ["PS_BUILD"]
    os.environ["PATH"] = f"{build}/bin:{build}/tests/cli:{os.environ['PATH']}"
    os.environ["PSKIT_LIBRARY"] = f"{build}/lib/.libs/libps.so"
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for check in layouts, narrow_types, numpy_files, tables, outside_worker, trained_models:
            check()


if __name__ == "__main__":
    main()
