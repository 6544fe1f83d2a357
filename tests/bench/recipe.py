"""A whole training run under faults, and its curve."""

import os
import shutil
import signal
import time
from pathlib import Path

from figure import save
from harness import Event, Job, await_events, events, shell

CLUSTER = "--servers 2 --workers 2 --threads 1 --checkpoint-every 391"

# Who gets SIGKILL, what its command line holds, and after which share of the steps.
KILLS = (
    ("a worker", "ps-work", 0.3),
    ("server 1", "ps-serve.*--connect", 0.55),
    ("server 0", "--train", 0.8),
)


def await_version(job: Job, version: float) -> None:
    while job.process.poll() is None and await_events("step", 1)[-1]["version"] < version:
        time.sleep(10)


def draw_curve(kills: dict[str, Event]) -> None:
    """Writes recipe.svg in the build folder."""
    from matplotlib import pyplot

    epochs = events("epoch")
    versions_per_epoch = epochs[0]["version"]
    figure, axes = pyplot.subplots(figsize=(8, 3.4), layout="constrained")
    for points, label in ((epochs, "augmented training images"), (events("score"), "test images")):
        accuracies = {p["version"] / versions_per_epoch: 100 * p["accuracy"] for p in points}
        label += f": {accuracies[max(accuracies)]:.2f}%"
        axes.plot(list(accuracies), list(accuracies.values()), marker=".", label=label)
    for who, step in kills.items():
        epoch = step["version"] / versions_per_epoch
        axes.axvline(epoch, color="#999999", linestyle=":")
        axes.annotate(f"{who} killed", (epoch, 95), xytext=(4, 0), textcoords="offset points")
    axes.set(title="ResNet56 on CIFAR-10", xlabel="Epoch", ylabel="Accuracy, %", ylim=(40, 100))
    axes.legend(loc="lower right")
    save(figure, "recipe.svg")


def recipe() -> None:
    """resnet56-quick to its end, while a worker and each server is killed once.

    PS_BENCH_EPOCHS and PS_BENCH_SEED replace the recipe's. The events stay in the build folder.
    """
    for split in ("train", "test"):
        shell(f'cat "$PS_TEST_DATA"/cifar10/*.xz.* | ps-shard import -q --split {split} -o {split}')
    options = f"--job resnet56-quick {CLUSTER} --train train --valid test"
    for option in ("epochs", "seed"):
        if value := os.environ.get(f"PS_BENCH_{option.upper()}"):
            options += f" --{option} {value}"
    kills, started = {}, time.monotonic()
    with Job(options) as job:
        total = await_events("start", 1)[0]["versions"]
        for who, pattern, share in KILLS:
            await_version(job, share * total)
            kills[who] = events("step")[-1]
            os.kill(job.child(pattern), signal.SIGKILL)
        status = job.process.wait()
    minutes = (time.monotonic() - started) / 60
    shutil.copy("run/events.jsonl", Path(os.environ["PS_BUILD"], "recipe.jsonl"))
    if status:
        raise RuntimeError(f"ps-run ended with {status}; its events are in recipe.jsonl")
    evaluation, last = events("score")[-1], events("epoch")[-1]
    print(
        f"recipe: {evaluation['accuracy']:.2%} of {evaluation['records']} test images after "
        f"{last['epoch']} epochs; the target is 91%"
    )
    print(f"recipe: {minutes:.1f} minutes, with {len(events('step')) - total} steps done again")
    draw_curve(kills)
