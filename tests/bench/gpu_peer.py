"""PyTorch's eager mode in training, at its fastest: channels last, cuDNN's engines chosen by trial
and free to be nondeterministic, a fused optimizer, and batches that stay on the device.

    gpu_peer.py DEVICE

It answers each line of its input with one line:

    describe                                        the releases
    train MODEL auto|bf16|fp32 BATCH STEPS          records a second
    write FILE COUNT                                click logs as CSV, like those that it trains on

It needs nothing but torch, so the models are written out.
"""

import itertools
import sys
import time

import torch
from torch.nn import BatchNorm2d, Conv2d, Linear, Module, ReLU, Sequential
from torch.nn import functional as F

torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call,unused-ignore]

WARM_UP_STEPS = 10
DEVICE = sys.argv[1]
# The number of ids in each field of the click logs, from 4 to a million.
FIELD_SIZES = torch.logspace(2, 20, 26, base=2).long()


def unit(inputs: int, outputs: int, size: int, stride: int = 1) -> list[Module]:
    return [Conv2d(inputs, outputs, size, stride, size // 2, bias=False), BatchNorm2d(outputs)]


class Residual(Module):  # type: ignore[misc,unused-ignore]
    """Without a projection, the shortcut takes every other pixel between channels of zeros."""

    def __init__(self, branch: list[Module], projection: list[Module], margin: int = 0) -> None:
        super().__init__()
        self.branch = Sequential(*branch)
        self.projection = Sequential(*projection)
        self.margin = margin

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.branch(x)
        if self.margin:
            x = F.pad(x[..., ::2, ::2], (0, 0, 0, 0, self.margin, self.margin))
        return torch.relu_(y.add_(self.projection(x)))


def with_head(layers: list[Module], width: int, classes: int) -> Module:
    pool = torch.nn.AdaptiveAvgPool2d(1)
    return Sequential(*layers, pool, torch.nn.Flatten(), Linear(width, classes))


def resnet56() -> Module:
    layers, inputs = [*unit(3, 16, 3), ReLU(True)], 16
    for width in [16] * 9 + [32] * 9 + [64] * 9:
        branch = [*unit(inputs, width, 3, width // inputs), ReLU(True), *unit(width, width, 3)]
        layers.append(Residual(branch, [], (width - inputs) // 2))
        inputs = width
    return with_head(layers, inputs, 10)


def resnet50() -> Module:
    layers, inputs = [*unit(3, 64, 7, 2), ReLU(True), torch.nn.MaxPool2d(3, 2, 1)], 64
    for width in [64] * 3 + [128] * 4 + [256] * 6 + [512] * 3:
        stride = 2 if inputs == 2 * width else 1
        branch = [*unit(inputs, width, 1), ReLU(True), *unit(width, width, 3, stride), ReLU(True)]
        projection = unit(inputs, 4 * width, 1, stride) if inputs != 4 * width else []
        layers.append(Residual([*branch, *unit(width, 4 * width, 1)], projection))
        inputs = 4 * width
    return with_head(layers, inputs, 1000)


class DeepFM(Module):  # type: ignore[misc,unused-ignore]
    """One sparse table for all fields; a row is a vector of 16 and its first-order weight."""

    def __init__(self) -> None:
        super().__init__()
        self.table = torch.nn.Embedding(int(FIELD_SIZES.sum()), 17, sparse=True)
        torch.nn.init.normal_(self.table.weight, std=0.01)
        sizes = [16 * len(FIELD_SIZES), 400, 400, 400]
        hidden = [
            layer for a, b in itertools.pairwise(sizes) for layer in (Linear(a, b), ReLU(True))
        ]
        self.tower = Sequential(*hidden, Linear(400, 1))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        vectors, singles = self.table(ids).split([16, 1], 2)
        pairs = 0.5 * (vectors.sum(1).square() - vectors.square().sum(1)).sum(1)
        logits: torch.Tensor = self.tower(vectors.flatten(1)).squeeze(1)
        return logits + pairs + singles.sum((1, 2))


def draw_clicks(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Ids that follow a power law and are numbered through all fields, and labels."""
    ranks = (FIELD_SIZES ** torch.rand(count, len(FIELD_SIZES))).long() - 1
    return ranks + FIELD_SIZES.cumsum(0) - FIELD_SIZES, torch.randint(2, (count,))


def write_clicks(path: str, count: int) -> None:
    ids, labels = draw_clicks(count)
    with open(path, "w") as file:
        print("label", *(f"C{k}" for k in range(len(FIELD_SIZES))), sep=",", file=file)
        for label, row in zip(labels.tolist(), ids.tolist(), strict=True):
            file.write(f"{label},x" + ",x".join(map(str, row)) + "\n")


def train(name: str, precision: str, batch: int, steps: int) -> float:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    optimizer: torch.optim.Optimizer
    if name == "deepfm":
        model: Module = DeepFM().to(DEVICE)
        optimizer = torch.optim.Adagrad(model.parameters(), lr=0.02)
        inputs, labels = (part.to(DEVICE) for part in draw_clicks(batch))
        labels = labels.float()
    else:
        model, side = (resnet56(), 32) if name == "resnet56" else (resnet50(), 224)
        model = model.to(DEVICE).to(memory_format=torch.channels_last)  # type: ignore[call-overload,unused-ignore]
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
        inputs = torch.randn(batch, side, side, 3, device=DEVICE).permute(0, 3, 1, 2)
        labels = torch.randint(10, (batch,), device=DEVICE)
    loss_of = F.binary_cross_entropy_with_logits if name == "deepfm" else F.cross_entropy

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bf16"):
                loss = loss_of(model(inputs), labels)
            torch.autograd.backward(loss)
            optimizer.step()
        loss.item()  # waits for the device
        return time.perf_counter() - start

    seconds_for(min(WARM_UP_STEPS, steps))
    return batch * steps / seconds_for(steps)


def answer(verb: str, *words: str) -> object:
    if verb == "train":
        return train(words[0], words[1], int(words[2]), int(words[3]))
    if verb == "write":
        write_clicks(words[0], int(words[1]))
        return "done"
    torch.zeros(1, device=DEVICE)
    return f"PyTorch {torch.__version__} with cuDNN {torch.backends.cudnn.version()}"  # type: ignore[no-untyped-call,unused-ignore]


if __name__ == "__main__":
    for line in sys.stdin:
        print(answer(*line.split()), flush=True)
