#!/usr/bin/env python3
"""The benchmarks of `make bench`; BENCH='NAME...' picks some. Run them on a quiet machine.

`train` needs PS_TEST_DATA, with peers/torch_peer.py beside it, and an interpreter that has torch.
"""

import itertools
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Event = dict[str, Any]
ROUNDS = 5


def shell(command: str) -> str:
    done = subprocess.run(["bash", "-c", command], check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout


def rate_of(command: str) -> float:
    return float(json.loads(shell(command).splitlines()[-1])["records_per_second"])


def spread(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def events(kind: str) -> list[Event]:
    path = Path("run/events.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def await_events(kind: str, count: int) -> list[Event]:
    deadline = time.monotonic() + 600
    while len(found := events(kind)) < count:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the job gave no {count} {kind} events")
        time.sleep(0.2)
    return found


class Job:
    """A ps-run in the background, in the folder `run`."""

    def __init__(self, options: str) -> None:
        shutil.rmtree("run", ignore_errors=True)
        command = ["ps-run", "-q", "--dir", "run", *options.split()]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def child(self, pattern: str) -> int:
        return int(shell(f"pgrep -P {self.process.pid} -f -- '{pattern}'").split()[0])


def make_grey_shard(side: int) -> None:
    shell(f"ps-shard import -q <(make-data images 4096 {side}) <(make-data labels 4096) -o grey")


def train() -> None:
    """ResNet56, one server and two one-thread workers, against PyTorch DDP."""
    if not os.environ.get("PS_TEST_DATA"):
        print("train: skipped, as PS_TEST_DATA is unset")
        return
    shell('cat "$PS_TEST_DATA"/cifar10/*.xz.* | ps-shard import -q --split train -o cifar')
    job = "--workers 2 --threads 1 --batch 64 --model resnet56 --train cifar --steps 25"
    ours, peers = [], []
    for _ in range(ROUNDS):
        ours.append(rate_of(f"rm -rf run; ps-run -q --json {job} --dir run"))
        peers.append(rate_of(f'"{sys.executable}" "$PS_TEST_DATA/../peers/torch_peer.py" ddp'))
    ratios = [a / b for a, b in zip(ours, peers, strict=True)]
    print(f"train: pskit {spread(ours, 1)}, PyTorch DDP {spread(peers, 1)} records/s")
    print(f"train: ratio {spread(ratios, 2)}; the target is 1 or more")


def kill() -> None:
    """The longest gap between steps around a worker's SIGKILL."""
    make_grey_shard(28)
    gaps = []
    with Job("--workers 2 --model mnist-cnn --train grey --epochs 999") as job:
        for _ in range(ROUNDS):
            before = len(await_events("step", len(events("step")) + 10))
            os.kill(job.child("ps-work"), signal.SIGKILL)
            steps = await_events("step", before + 10)[before - 1 :]
            gaps.append(max(b["time"] - a["time"] for a, b in itertools.pairwise(steps)))
    print(f"kill: the longest gap between steps is {spread(gaps, 2)} s; the target is under 1")


def save() -> None:
    """What saving a model of 1 GiB adds to the steps that go on meanwhile."""
    make_grey_shard(12)
    model = "--model mlp --set width=16384 --optimizer sgd --batch 8 --threads 1"
    with Job(f"{model} --train grey --epochs 9 --checkpoint-every 16 --keep 1"):
        saves = await_events("checkpoint", 3)
        steps = await_events("step", len(events("step")) + 2)
    spans = {b["version"]: (a["time"], b["time"]) for a, b in itertools.pairwise(steps[1:])}
    during = [
        [v for v, (start, _) in spans.items() if v > saved["version"] and start < saved["time"]]
        for saved in saves
    ]
    seconds = {version: end - start for version, (start, end) in spans.items()}
    quiet = [s for version, s in seconds.items() if not any(version in d for d in during)]
    added = [[seconds[v] - statistics.median(quiet) for v in versions] for versions in during]
    taken = [saved["time"] - spans[saved["version"]][1] for saved in saves]
    print(f"save: a step takes {spread(quiet, 2)} s, and a save {spread(taken, 1)} s beside them")
    held = spread([a[0] for a in added], 2)
    print(f"save: the step after the cut is {held} s longer; the target is under 0.3")
    print(
        f"save: all steps during a save are {spread([sum(a) for a in added], 2)} s longer together"
    )


def coordinator_microseconds(workers: int, servers: int) -> float:
    cluster = f"--workers {workers} --servers {servers} --grads-to-wait 128"
    with Job(f"{cluster} --model linear --train grey --batch 1 --epochs 99999") as job:
        await_events("join", workers + servers)
        first = job.child("--train")
        samples = []
        for count in (20, 150):
            version = await_events("step", len(events("step")) + count)[-1]["version"]
            schedule = Path(f"/proc/{first}/task/{first}/schedstat").read_text()
            samples.append((version, int(schedule.split()[0])))
    return float((samples[1][1] - samples[0][1]) / 1e3 / (samples[1][0] - samples[0][0]) / 128)


def coordinator() -> None:
    """The processor time of the coordinator's thread for each task, on clusters of three sizes."""
    make_grey_shard(12)
    sizes = [(4, 1), (32, 4), (128, 8)]
    rounds = [[coordinator_microseconds(*size) for size in sizes] for _ in range(3)]
    for (workers, servers), costs in zip(sizes, zip(*rounds, strict=True), strict=True):
        cost = spread(list(costs), 1)
        print(f"coordinator: {cost} µs a task with {workers} workers, {servers} servers")


def main() -> None:
    benchmarks: dict[str, Callable[[], None]] = {
        b.__name__: b for b in (train, kill, save, coordinator)
    }
    build = os.environ["PS_BUILD"]
    os.environ["PATH"] = f"{build}/bin:{build}/tests/cli:{os.environ['PATH']}"
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"there is no benchmark {unknown.pop()}; there are {', '.join(benchmarks)}")
    print("Each figure is a median, with its range.")
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            benchmarks[name]()
            sys.stdout.flush()


if __name__ == "__main__":
    main()
