#!/usr/bin/env python3
"""Exports models from PyTorch in each way that it has, imports them, and compares the outputs with
PyTorch's; and fine-tunes an imported ResNet-18 on two workers. `make check-peer` runs it.

It needs onnx, onnxscript, timm, Hugging Face for its weights, and PS_TEST_DATA. Arguments pick some
of `small`, `ends`, `lacks` and `resnet`; `samples FOLDER` writes the files of tests/samples.
"""

import json
import logging
import os
import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import timm
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

sys.dont_write_bytecode = True
from verdicts import judge, run_checks, shell  # noqa: E402

WAYS: dict[str, dict[str, Any]] = {
    "TorchScript": {"dynamo": False},
    "TorchScript, unfolded": {"dynamo": False, "do_constant_folding": False, "opset_version": 17},
    "TorchScript, opset 11": {"dynamo": False, "opset_version": 11},
    "TorchScript, opset 13": {"dynamo": False, "opset_version": 13},
    "dynamo": {"dynamo": True, "external_data": False},
    "dynamo, unfolded, external": {"dynamo": True, "optimize": False, "external_data": True},
    "dynamo, opset 18": {"dynamo": True, "opset_version": 18},
}
IMAGENET = "mean=[0.485,0.456,0.406],deviation=[0.229,0.224,0.225]"


class Net(nn.Module):
    """Layers by name, and a function that connects them."""

    def __init__(self, connect: Callable[..., Tensor], **parts: nn.Module | Tensor) -> None:
        super().__init__()
        self.connect = connect
        for name, part in parts.items():
            if isinstance(part, Tensor):
                self.register_buffer(name, part)
            else:
                self.add_module(name, part)

    def forward(self, x: Tensor) -> Tensor:
        return self.connect(self, x)


def unit(inputs: int, width: int, size: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, width, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width, eps=1e-3))


def make_pictorial() -> nn.Module:
    def connect(n: Net, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.silu(n.stem((x - n.centre) / n.deviation)), 3, 2, 1)
        x = F.relu(n.down(x) + F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 2, 2)))
        x = x * torch.sigmoid(n.gate(x.mean((2, 3))))[:, :, None, None]
        y = n.mix(n.norm(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
        x = F.avg_pool2d(torch.cat([x, y.softmax(1), x[:, 1:3] * n.scale], 1), 2)[:, :, :, 1:]
        pooled = torch.flatten(F.adaptive_avg_pool2d(x, 1), 1)
        return n.fc(torch.cat([n.flat(x.reshape(x.size(0), -1)), pooled, x.sum((1, 3))], 1))

    return Net(
        connect,
        centre=torch.rand(1, 3, 1, 1),
        deviation=torch.rand(3, 1, 1) + 0.2,
        scale=torch.randn(2, 1, 1),
        stem=nn.Conv2d(3, 4, 3, padding="same"),
        down=unit(4, 8, 3, 2),
        gate=nn.Linear(8, 8),
        norm=nn.LayerNorm(8),
        mix=nn.Linear(8, 5),
        flat=nn.Linear(60, 6),
        fc=nn.Linear(23, 5),
    )


def make_tabular() -> nn.Module:
    def connect(n: Net, x: Tensor) -> Tensor:
        y = n.body((x - n.centre) / n.deviation)
        a, b = y.chunk(2, 1)
        z = torch.cat([y[:, 1:5] ** 2, a * b.exp(), 2 / (1 + (-b).abs().sqrt())], 1)
        return n.head(z) / 2 + (1 - y[:, -1].unsqueeze(1))

    layers = [nn.Linear(20, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(0.2)]
    body = nn.Sequential(*layers, nn.Linear(8, 8, bias=False), nn.LayerNorm(8), nn.Tanh())
    mean, deviation = torch.rand(20), torch.rand(20) + 0.5
    return Net(connect, centre=mean, deviation=deviation, body=body, head=nn.Linear(12, 3))


def make_mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(48, 16), nn.ReLU(), nn.Linear(16, 4))


def shake(model: nn.Module) -> nn.Module:
    """Fresh norms are all zeros and ones, which would hide a mix-up."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.LayerNorm):
            for tensor in layer.state_dict().values():
                if tensor.is_floating_point():
                    tensor.uniform_(0.5, 1.5)
    return model.eval()


def export(model: nn.Module, x: Tensor, way: str, path: str = "model.onnx") -> None:
    """The unfolded ways leave the batch at the example's size."""
    options = dict(WAYS[way])
    if "unfolded" not in way and options["dynamo"]:
        options["dynamic_shapes"] = ({0: "batch"},)
    elif "unfolded" not in way:
        options["dynamic_axes"] = {"x": {0: "batch"}}
    torch.onnx.export(model, (x,), path, input_names=["x"], verbose=False, **options)


def make_records(shape: tuple[int, ...]) -> Tensor:
    """x.shard, of floats or of images as bytes; gives them as PyTorch takes them."""
    is_image = len(shape) == 3
    x = torch.randint(256, (5, *shape), dtype=torch.uint8) if is_image else torch.randn(5, *shape)
    np.savez(
        "x.npz", **({"image": x.permute(0, 2, 3, 1).contiguous()} if is_image else {"features": x})
    )
    shell("ps-shard import -q x.npz -o x.shard")
    return x / 255 if is_image else x


def compare(what: str, wanted: Tensor, options: str = "--set 'mean=[0]'") -> bool:
    shell(f"ps-ckpt import -q {options} model.onnx -o model.ckpt")
    lines = shell("ps-eval -q --json --predict --data x.shard model.ckpt").splitlines()
    found = torch.tensor([json.loads(line)["outputs"] for line in lines])
    return judge(what, float((found - wanted).abs().max()), 1e-4)


def list_tensors() -> set[str]:
    return {
        t["name"] for t in json.loads(shell("ps-ckpt info --json --tensors model.ckpt"))["tensors"]
    }


def check_small() -> list[bool]:
    verdicts = []
    for make, shape in (make_mlp, (1, 6, 8)), (make_tabular, (20,)), (make_pictorial, (3, 16, 24)):
        model, x = shake(make()), make_records(shape)
        for way in WAYS:
            # Before opset 13, a softmax over channels comes with a transposition that we lack.
            if make is make_pictorial and way.endswith("11"):
                continue
            export(model, x[:2], way)
            verdicts.append(compare(f"{make.__name__[5:]}, {way}", model(x).detach()))
    return verdicts


def check_ends() -> list[bool]:
    """Other inputs than one of floats, and other results than the logits of classes."""
    x = torch.randint(256, (5, 4, 6, 3), dtype=torch.uint8)
    planes, extra = torch.randn(5, 2, 4, 6), torch.randn(5, 3)
    np.savez("x.npz", image=x, planes=planes.permute(0, 2, 3, 1).contiguous(), extra=extra)
    shell("ps-shard import -q x.npz -o x.shard")
    conv = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(16, 1))
    of_bytes = Net(lambda n, x: n.conv(x.permute(0, 3, 1, 2).float() / 127.5 - 1), conv=conv)
    export(of_bytes.eval(), x, "dynamo")
    verdicts = [compare("bytes with their channels last, to a quantity", of_bytes(x).detach())]

    class Pair(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.left, self.right = nn.Linear(48, 4), nn.Linear(3, 4)

        def forward(self, planes: Tensor, extra: Tensor) -> Tensor:
            return torch.sigmoid(self.left(planes.flatten(1)) + self.right(extra))

    pair = Pair().eval()
    torch.onnx.export(pair, (planes, extra), "model.onnx", verbose=False)
    verdicts.append(compare("two inputs, to shares", pair(planes, extra).detach().logit()))

    x = make_records((1, 6, 8))
    for kind in torch.float16, torch.float64:
        model = make_mlp().to(kind).eval()
        export(model, x.to(kind), "TorchScript")
        verdicts.append(compare(f"weights of {kind}", model.float()(x).detach()))
    model = make_mlp().eval()
    model = nn.Sequential(model, nn.LogSoftmax(1)).eval()
    export(model, x, "TorchScript")
    return [*verdicts, compare("a last log-softmax", model(x).detach())]


def check_lacks() -> list[bool]:
    """One error names them all, though each follows from the one before."""
    model = nn.Sequential(
        nn.Conv2d(3, 6, 3, groups=3, dilation=2),
        nn.Hardswish(),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(6, 6, (1, 3)),
        nn.GELU("tanh"),
    )
    words = [
        "group other",
        "dilations other",
        "HardSwish",
        "Resize",
        "unequal kernel_shape",
        "approximate",
    ]
    verdicts = []
    for way in "TorchScript", "dynamo":
        export(model.eval(), torch.rand(2, 3, 8, 8), way)
        error = shell("! ps-ckpt import model.onnx -o model.ckpt 2>&1").decode()
        verdicts.append(
            judge(f"lacks that go unnamed, {way}", sum(w not in error for w in words), 0)
        )
    return verdicts


def make_photographs() -> Tensor:
    """x.shard, of JPEG files; gives them as torchvision prepares them for ImageNet."""
    Path("photographs").mkdir()
    photograph = Image.open(Path(os.environ["PS_TEST_DATA"]) / "images/jpeg/video-001.png")
    for number, size in enumerate([(500, 375), (333, 500), (150, 103)]):
        photograph.convert("RGB").resize(size).save(f"photographs/{number}.jpeg")
    shell("ps-shard import -q photographs -o x.shard")
    prepare = torchvision.models.ResNet18_Weights.IMAGENET1K_V1.transforms()
    return torch.stack([prepare(Image.open(p)) for p in sorted(Path("photographs").iterdir())])


def check_fine_tuning(way: str) -> list[bool]:
    """On a few of CIFAR-10's images: the last stage and the head, or when folded the head alone."""
    frozen, rate = ("conv1 bn1 layer[1-3]", 3e-3) if "unfolded" in way else ("conv1 layer*", 1e-2)
    summary = shell(
        "ps-run -q --json --workers 2 --init model.ckpt --init-except fc"
        f" --set 'size=112,frozen={frozen}' --lr {rate} --schedule cosine"
        " --train train.shard --valid valid.shard --batch 16 --steps 30 --dir run"
    )
    valid = json.loads(summary)["valid"]
    shell("rm -r run")
    return [
        judge(f"fine-tuning, {way}: loss on other images, of ln 10 = 2.3", valid["loss"], 1.5),
        judge(f"fine-tuning, {way}: share of errors", 1 - valid["accuracy"], 0.5),
    ]


def check_resnet() -> list[bool]:
    model = torchvision.models.resnet18().eval()
    model.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    x = make_photographs()
    shell('cat "$PS_TEST_DATA"/cifar10/*.xz.* | ps-shard import -q --split test -o cifar.shard')
    shell("ps-shard cat --take 640 cifar.shard -o train.shard")
    shell("ps-shard cat --skip 640 --take 300 cifar.shard -o valid.shard")
    wanted = model(x).detach()
    names = {name for name in model.state_dict() if not name.endswith("num_batches_tracked")}
    layers = {n for n, m in model.named_modules() if isinstance(m, nn.Conv2d | nn.Linear)}
    folded = {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
    verdicts = []
    for way in "TorchScript", "TorchScript, unfolded", "dynamo", "dynamo, unfolded, external":
        export(model, x[:2], way)
        verdicts.append(
            compare(f"ResNet-18 from JPEG files, {way}", wanted, f"--set {IMAGENET},centre=0.875")
        )
        strange = list_tensors() ^ (names if "unfolded" in way else folded)
        verdicts.append(judge(f"names that are not PyTorch's, {way}", len(strange), 0))
        if way.startswith("dynamo"):
            verdicts += check_fine_tuning(way)
    return verdicts


def write_samples(folder: Path) -> None:
    """A model, the same with its weights apart, PyTorch's logits, one that we cannot take, and a
    tiny one with the names of a ResNet's layers."""
    os.chdir(folder)
    stem, flat = unit(1, 2, 3, 2), nn.Flatten()
    tiny = shake(nn.Sequential(stem, nn.ReLU(), nn.MaxPool2d(2), flat, nn.Linear(18, 3)))
    x = (torch.arange(2 * 144) * 37 % 256).to(torch.uint8).reshape(2, 1, 12, 12)
    export(tiny, x / 255, "TorchScript, unfolded", "tiny.onnx")
    np.savez("tiny-images.npz", image=x.permute(0, 2, 3, 1))
    Path("tiny-logits.json").write_text(json.dumps(tiny(x / 255).flatten().tolist()) + "\n")
    Path("apart.weights").unlink(missing_ok=True)
    apart = {"save_as_external_data": True, "location": "apart.weights", "size_threshold": 64}
    onnx.save(onnx.load("tiny.onnx"), "apart.onnx", **apart)
    lacking = nn.Sequential(nn.Conv2d(2, 2, 2, groups=2, dilation=2), nn.ELU(), nn.Softplus())
    export(lacking, torch.rand(2, 2, 4, 4), "TorchScript", "lacking.onnx")
    layers: OrderedDict[str, nn.Module] = OrderedDict(conv1=nn.Conv2d(3, 4, 7, 2, 3))
    layers["bn1"] = nn.BatchNorm2d(4)
    for number in range(1, 5):
        layers[f"layer{number}"] = nn.Sequential(nn.ReLU(), nn.Conv2d(4, 4, 3, 2, 1))
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flat=flat, fc=nn.Linear(4, 10))
    named = shake(nn.Sequential(layers))
    export(named, torch.zeros(1, 3, 224, 224), "TorchScript, unfolded", "named.onnx")


def main() -> int:
    torch.manual_seed(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if sys.argv[1:2] == ["samples"]:
        write_samples(Path(sys.argv[2]))
        return 0
    checks = {
        "small": check_small,
        "ends": check_ends,
        "lacks": check_lacks,
        "resnet": check_resnet,
    }
    names = sys.argv[1:] or list(checks)
    return run_checks(lambda: [verdict for name in names for verdict in checks[name]()])


if __name__ == "__main__":
    sys.exit(main())
