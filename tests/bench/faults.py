"""What faults, saves and large clusters cost."""

import itertools
import os
import signal
import statistics
from pathlib import Path

from harness import ROUNDS, Job, await_events, events, make_grey_shard, spread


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
    print(f"save: the step after the snapshot is {held} s longer; the target is under 0.3")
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
