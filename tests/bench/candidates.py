"""How ps-eval's time falls with its workers."""

import json
import time
from pathlib import Path

from harness import alternate, shell, spread


def candidates() -> None:
    """Five candidates of two models, on one worker and on two, of one thread each."""
    shell("make-data cifar10 2500 | ps-shard import -q --format cifar10 - -o cifar")
    models = ["resnet56", "resnet20", "resnet56", "resnet20", "resnet20"]
    for seed, model in enumerate(models):
        shell(f"ps-run -q --model {model} --train cifar --steps 1 --seed {seed} --dir run-{seed}")
    waits = []

    def seconds(workers: int) -> float:
        start = time.monotonic()
        options = f"--workers {workers} --threads 1 --profile --best accuracy"
        shell(f"ps-eval -q --json {options} --data cifar run-* >results-{workers} 2>profiles")
        taken = time.monotonic() - start
        for line in Path("profiles").read_text().splitlines() if workers > 1 else []:
            waits.append(100 * json.loads(line)["phases"]["waiting"] / taken)
        return taken

    one, two = alternate(lambda: seconds(1), lambda: seconds(2))
    shell("cmp results-1 results-2")
    ratios = [b / a for a, b in zip(one, two, strict=True)]
    print(f"candidates: {spread(one, 2)} s on one worker, and {spread(two, 2)} s on two")
    print(f"candidates: ratio {spread(ratios, 2)}; the target is at most 0.6")
    print(f"candidates: between its tasks, a worker idles {spread(waits, 2)}% of the time")
