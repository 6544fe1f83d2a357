#!/usr/bin/env python3
"""Two PyTorch workers against two servers, beside one PyTorch process on the same batches."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

RECORDS, BATCH, STEPS, RATE, MOMENTUM = 640, 16, 20, 0.1, 0.9
TOLERANCE = 1e-5


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ids = nn.Embedding(300, 4, padding_idx=0, sparse=True)
        self.bag = nn.EmbeddingBag(50, 3, mode="mean", sparse=True)
        self.image = nn.Sequential(nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Tanh())
        self.head = nn.Linear(3 * 4 + 3 + 4 * 16, 5)

    def forward(self, ids: Tensor, bags: Tensor, images: Tensor) -> Tensor:
        twice = self.ids(ids) + self.ids(ids).tanh()
        parts = [twice.flatten(1), self.bag(bags), self.image(images).flatten(1)]
        return self.head(torch.cat(parts, 1))


def make() -> tuple[Model, list[Tensor], Tensor]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    inputs = [torch.randint(300, (RECORDS, 3)), torch.randint(50, (RECORDS, 4))]
    return Model(), [*inputs, torch.randn(RECORDS, 1, 6, 6)], torch.randint(5, (RECORDS,))


def work(name: str, address: str) -> None:
    sys.path.insert(0, f"{os.environ['PS_SOURCE']}/share/examples")
    import pskit

    model, inputs, labels = make()
    worker = pskit.Worker(model, address, wait="120s")
    for lease in worker:
        with open(f"{name}.jsonl", "a") as log:
            print(json.dumps([lease.training, lease.version, lease.records.tolist()]), file=log)
        while name == "doomed" and lease.version >= 8:
            Path("ready").touch()
            time.sleep(1)
        logits = model(*(x[lease.records] for x in inputs))
        right = (logits.argmax(1) == labels[lease.records]).sum()
        worker.report(functional.cross_entropy(logits, labels[lease.records]), right)
    assert worker.has_final_weights
    torch.save(model.state_dict(), f"{name}.pt")


def await_file(name: str, processes: list[subprocess.Popen[bytes]]) -> None:
    while not Path(name).exists():
        assert all(process.poll() is None for process in processes)
        time.sleep(0.05)


def run_job(names: list[str]) -> dict[str, object]:
    subprocess.run(["ps-ctl", "keygen", "-o", "key"], check=True)
    os.environ["PS_KEY_FILE"] = str(Path("key").resolve())
    job = f"--records {RECORDS} --valid-records {RECORDS} --batch {BATCH} --workers 2 --servers 2"
    job += f" --lr {RATE} --momentum {MOMENTUM} --table lr={RATE} --dir run --address-file address"
    serve = ["ps-serve", "-q", "--json", "--listen", "127.0.0.1:0"]
    processes = [subprocess.Popen([*serve, *job.split()], stdout=subprocess.PIPE)]
    try:
        await_file("address", processes)
        address = Path("address").read_text().strip()
        processes += [subprocess.Popen([sys.executable, __file__, n, address]) for n in names]
        # With the second server missing, no step is made before both workers have joined.
        while not Path("run/events.jsonl").exists() or (
            Path("run/events.jsonl").read_text().count('"who": "worker') < 2
        ):
            assert all(process.poll() is None for process in processes)
            time.sleep(0.05)
        processes.append(subprocess.Popen([*serve, "--connect", address]))
        if "doomed" in names:
            await_file("ready", processes[1:2])
            processes[1].kill()
        summary = json.loads(processes[0].communicate()[0])
        statuses = [process.wait() for process in processes]
        assert statuses == [0, -9 if "doomed" in names else 0, 0, 0], statuses
        return dict(summary)
    finally:
        for process in processes:
            process.kill()


def train_alone(steps: dict[int, set[tuple[int, ...]]]) -> Model:
    model, inputs, labels = make()
    tables = [model.ids.weight, model.bag.weight]
    dense = [*model.image.parameters(), *model.head.parameters()]
    groups = [{"params": tables}, {"params": dense, "momentum": MOMENTUM}]
    optimizer = torch.optim.SGD(groups, lr=RATE)
    statistics = [model.image[1].running_mean, model.image[1].running_var]
    for version in range(STEPS):
        optimizer.zero_grad()
        before, after = torch.stack(statistics), []
        for batch in map(list, sorted(steps[version])):
            for statistic, value in zip(statistics, before, strict=True):
                statistic.data.copy_(value)
            (
                functional.cross_entropy(model(*(x[batch] for x in inputs)), labels[batch]) / 2
            ).backward()
            after.append(torch.stack(statistics))
        for statistic, value in zip(statistics, sum(after) / 2, strict=True):
            statistic.data.copy_(value)
        optimizer.step()
    return model


def check(names: list[str]) -> str:
    summary = run_job(names)
    steps: dict[int, set[tuple[int, ...]]] = {version: set() for version in range(STEPS)}
    for name in names:
        lines = Path(f"{name}.jsonl").read_text().splitlines()
        for training, version, records in map(json.loads, lines):
            if training:
                steps[version].add(tuple(records))
    assert sorted(r for step in steps.values() for batch in step for r in batch) == [
        *range(RECORDS)
    ]
    model, (first, inputs, labels) = train_alone(steps).eval(), make()
    found = torch.load(f"{names[1]}.pt")
    wanted = {n: t for n, t in model.state_dict().items() if t.is_floating_point()}
    gap = max(float((found[name] - tensor).abs().max()) for name, tensor in wanted.items())
    moved = min(float((first.state_dict()[n] - t).abs().max()) for n, t in wanted.items())
    loss = float(functional.cross_entropy(model(*inputs), labels).detach())
    print(f"{names}: weights differ by {gap:.1e} at most; each has moved by {moved:.1e}")
    assert summary["version"] == STEPS and gap < TOLERANCE < moved / 100
    assert abs(summary["valid"]["loss"] - loss) < TOLERANCE
    return subprocess.check_output(["ps-ckpt", "hash", "run"], text=True)


def main() -> None:
    build = os.environ["PS_BUILD"]
    os.environ["PATH"] = f"{build}/bin:{os.environ['PATH']}"
    os.environ["PSKIT_LIBRARY"] = f"{build}/lib/.libs/libps.so"
    hashes = set()
    for names in (["first", "second"], ["doomed", "survivor"]):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            hashes.add(check(names))
    assert len(hashes) == 1, "the kill has changed the bits"


if __name__ == "__main__":
    work(*sys.argv[1:]) if len(sys.argv) > 1 else main()
