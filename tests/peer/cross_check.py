#!/usr/bin/env python3
"""Trains with the real tools and with PyTorch, from the same weights on the same records.

`make check-peer` runs it. It needs torch, numpy, safetensors, the zstd tool, and PS_TEST_DATA with
peers/torch_peer.py beside it. PyTorch computes in float64, so each difference is our own rounding.
"""

import copy
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

DATA = Path(os.environ["PS_TEST_DATA"])
sys.dont_write_bytecode = True
sys.path.insert(0, str(DATA.parent / "peers"))
import torch_peer  # noqa: E402
from verdicts import judge, run_checks, shell  # noqa: E402

PIECE_FLOATS = 1 << 18
Tensors = dict[str, torch.Tensor]
Maker = Callable[..., torch.optim.Optimizer]

OPTIMIZERS: dict[str, tuple[Maker, dict[str, float]]] = {
    "sgd --lr 0.01": (torch.optim.SGD, {"lr": 0.01}),
    "sgd --lr 0.01 --momentum 0.9": (torch.optim.SGD, {"lr": 0.01, "momentum": 0.9}),
    "nesterov --lr 0.01": (torch.optim.SGD, {"lr": 0.01, "momentum": 0.9, "nesterov": True}),
    "adam --lr 1e-4": (torch.optim.Adam, {"lr": 1e-4}),
    "adamw --lr 1e-4": (torch.optim.AdamW, {"lr": 1e-4}),
    "adagrad --lr 1e-4": (torch.optim.Adagrad, {"lr": 1e-4}),
}


MIXED = """output y = input(shape=[32, 32, 3])
    | normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    | conv: conv(12, 5, 3) | norm: layer_norm | gelu | mean_pool | both | head: dense(10)
loss cross_entropy(y, label(), smoothing=0.1)
"""
BOTH = "block both(x)\nreturn concat(tanh(x), sigmoid(x))\nend\n"


class Mixed(nn.Module):
    """The layers that no model of the zoo has."""

    smoothing = 0.1

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm, self.head = (
            nn.Conv2d(3, 12, 5, 3),
            nn.LayerNorm(12),
            nn.Linear(24, 10),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = nn.functional.gelu(self.norm(self.conv(x).permute(0, 2, 3, 1))).mean((1, 2))
        return self.head(torch.cat([x.tanh(), x.sigmoid()], 1))


def read_planes(run: str, like: Tensors) -> list[Tensors]:
    """The weights and each slot, in PyTorch's layouts, read as pskit-checkpoint(5) describes."""
    info = json.loads(shell(f"ps-ckpt info --json {run}"))
    raw = np.frombuffer(shell(f"ps-ckpt cat {run} | zstd -dc"), np.uint8)
    planes = []
    for plane in raw.reshape(-1, 4 * info["weights"]):
        pieces = np.split(plane, range(4 * PIECE_FLOATS, len(plane), 4 * PIECE_FLOATS))
        flat = np.concatenate([p.reshape(4, -1).T.copy().view("<f4").ravel() for p in pieces])
        tensors, offset = {}, 0
        for entry in info["tensors"]:
            name, shape, rank = entry["name"], entry["shape"], len(entry["shape"])
            ours = torch.from_numpy(flat[offset : offset + np.prod(shape)]).reshape(shape)
            offset += ours.numel()
            axes = [rank - 1, rank - 2, *range(rank - 2)] if rank > 1 else [0]
            tensors[name] = ours.permute(axes).reshape(like[name].shape).double()
        planes.append(tensors)
    return planes


def distance(found: Tensors, wanted: Tensors, origin: Tensors | None = None) -> float:
    """The norm of the error, over that of what is wanted, or of its change from the origin."""
    error = sum((found[k] - wanted[k]).square().sum() for k in wanted)
    size = sum((wanted[k] - (origin[k] if origin else 0)).square().sum() for k in wanted)
    return float((error / size).sqrt())


class Trial:
    """One model, its first weights, and a shard that is exactly one step's records."""

    def __init__(self, name: str, model: nn.Module, shard: str, options: str) -> None:
        self.name, self.options, self.run_count = name, f"--train {shard} {options}", 0
        safetensors.torch.save_file(model.state_dict(), f"{name}.safetensors")
        shell(f"ps-ckpt import --model {name} {name}.safetensors -o {name}.ckpt")
        rows = [json.loads(line) for line in shell(f"ps-shard dump {shard}").splitlines()]
        images = torch.tensor([row["image"] for row in rows]).permute(0, 3, 1, 2).double()
        grey = name == "mnist-cnn"
        self.images = (images / 255 - 0.25) / 0.35 if grey else torch_peer.normalise(images)
        self.labels = torch.tensor([row["label"] for row in rows])
        self.model = model.double()
        self.first = copy.deepcopy(self.model.state_dict())

    def ours(self, options: str) -> tuple[list[Tensors], float]:
        self.run_count += 1
        run = f"{self.name}-{self.run_count}"
        line = shell(
            f"ps-run -q --json --init {self.name}.ckpt {self.options} {options} --dir {run}"
        )
        return read_planes(run, self.first), json.loads(line)["loss_average"]

    def theirs(self) -> nn.Module:
        return copy.deepcopy(self.model).train()

    def backward(self, model: nn.Module) -> float:
        model.zero_grad()
        loss = nn.functional.cross_entropy(
            model(self.images.to(next(model.parameters()))),
            self.labels,
            label_smoothing=getattr(model, "smoothing", 0.0),
        )
        loss.backward()
        return loss.item()


def check_gradient(trial: Trial) -> list[bool]:
    # After one step, SGD's momentum slot is the gradient itself.
    (weights, slot), loss = trial.ours("--steps 1 --optimizer sgd --momentum 0.9 --lr 0")
    model = trial.theirs()
    wanted_loss = trial.backward(model)
    gradients = {k: p.grad for k, p in model.named_parameters()}
    verdicts = [
        judge(f"{trial.name} loss", abs(loss / wanted_loss - 1), 1e-5),
        judge(f"{trial.name} gradient", distance(slot, gradients), 2e-3),
    ]
    if statistics := {k: v for k, v in model.named_buffers() if "running" in k}:
        error = distance(weights, statistics, trial.first)
        verdicts.append(judge(f"{trial.name} running statistics", error, 1e-4))
    return verdicts


def check_steps(trial: Trial, optimizer: str, extras: bool, limit: float) -> bool:
    plain = "--weight-decay 0 --schedule constant"
    more = "--weight-decay 0.05 --clip 0.3 --schedule cosine" if extras else plain
    (weights, *_), _ = trial.ours(f"--steps 5 --optimizer {optimizer} {more}")
    model = trial.theirs()
    maker, settings = OPTIMIZERS[optimizer]
    stepper = maker(model.parameters(), weight_decay=0.05 if extras else 0, **settings)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(stepper, 5)
    for _ in range(5):
        trial.backward(model)
        if extras:
            nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        stepper.step()
        if extras:
            schedule.step()
    error = distance(weights, {k: p.detach() for k, p in model.named_parameters()}, trial.first)
    return judge(f"{trial.name} five steps of {optimizer} {more}", error, limit)


def check_all() -> list[bool]:
    shell(f"cat '{DATA}'/cifar10/*.xz.* | ps-shard import -q --split test -o cifar.shard")
    shell("ps-shard cat --take 32 cifar.shard -o colour.shard")
    shell(f"ps-shard import -q --split test '{DATA}/mnist' -o mnist.shard")
    shell("ps-shard cat --take 50 mnist.shard -o grey.shard")
    torch.manual_seed(0)
    published = torch_peer.CifarResNet()
    published.load_state_dict(safetensors.torch.load_file(DATA / "resnet56/weights.safetensors"))
    resnet = Trial("resnet56", published, "colour.shard", "--batch 32 --set augment=false")
    # Batches of 16, 16, 16 and 2 on two workers make one step, which must equal the whole.
    cnn = Trial(
        "mnist-cnn",
        torch_peer.mnist_cnn(),
        "grey.shard",
        "--batch 16 --grads-to-wait 4 --workers 2",
    )
    Path("mixed.model").write_text(BOTH + MIXED)
    mixed = Trial("mixed.model", Mixed(), "colour.shard", "--batch 32")
    verdicts = check_gradient(resnet) + check_gradient(cnn) + check_gradient(mixed)
    for optimizer in OPTIMIZERS:
        verdicts += [check_steps(cnn, optimizer, extras, 5e-3) for extras in (False, True)]
        verdicts.append(check_steps(resnet, optimizer, False, 2e-2))
    return verdicts


if __name__ == "__main__":
    sys.exit(run_checks(check_all))
