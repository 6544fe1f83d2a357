"""Training on one GPU, beside PyTorch on the same one. tests/cuda/gpu.sh starts it.

Our side is a whole job with ps-run's default servers and threads: it reads and augments its
records, and its weights cross the encrypted wire at every step. PyTorch has neither input nor
network, and keeps DeepFM's table on the GPU. For ResNet-50, CIFAR's images are enlarged to 224x224.
NAMEs such as resnet56 or resnet50-bf16 pick runs; PS_BENCH_BATCH and PS_BENCH_STEPS replace their
sizes.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import alternate, compare, events, shell

SKIPPED = 77
IS_REHEARSAL = "stand-in" in os.environ["PS_GPU"]
SHARD = Path(os.environ["PS_GPU_DATA"], "train.shard")
IMAGE_JOB = f"--train {shlex.quote(str(SHARD))} --optimizer sgd --momentum 0.9 --lr 1e-3"
CLICK_JOB = "--train clicks.shard --optimizer adagrad --lr 0.02 --set hidden=400,layers=3"


@dataclass
class Contest:
    model: str
    options: str
    precisions: list[str]
    batch: int
    steps: int
    target: float | None


CONTESTS = [
    Contest("resnet56", IMAGE_JOB, ["auto", "bf16", "fp32"], 128, 200, 2),
    Contest("resnet50", f"{IMAGE_JOB} --set classes=1000", ["auto", "bf16", "fp32"], 128, 40, 1),
    Contest("deepfm", CLICK_JOB, ["auto"], 8192, 100, None),
]


class Peer:
    """gpu_peer.py, which stays alive because it takes many seconds to start and to tune."""

    def __init__(self) -> None:
        script = str(Path(__file__).with_name("gpu_peer.py"))
        # PyTorch must find the libraries that it came with, not those that were found for us.
        self.process = subprocess.Popen(
            [sys.executable, script, "cpu" if IS_REHEARSAL else "cuda"],
            env=os.environ | {"LD_LIBRARY_PATH": os.environ["PS_OWN_LIBRARY_PATH"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, request: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def rate(self, contest: Contest, precision: str, batch: int, steps: int) -> float:
        return float(self.ask(f"train {contest.model} {precision} {batch} {steps}"))


def ours(contest: Contest, precision: str, batch: int, steps: int) -> float:
    """Like the peer's, the rate leaves out the first steps, in which graphs are captured."""
    warm_up = min(10, steps)
    shell(
        f"rm -rf run; ps-run -q --dir run --device cuda:0 --model {contest.model} {contest.options}"
        f" --drop-remainder --batch {batch} --steps {warm_up + steps} --precision {precision}"
    )
    first, *_, last = (step for step in events("step") if step["version"] >= warm_up)
    return float(batch * (last["version"] - first["version"]) / (last["time"] - first["time"]))


def run(peer: Peer, contest: Contest, precision: str) -> bool:
    name = f"{contest.model}-{precision}"
    batch = int(os.environ.get("PS_BENCH_BATCH", contest.batch))
    steps = int(os.environ.get("PS_BENCH_STEPS", contest.steps))
    if contest.model == "deepfm":
        peer.ask(f"write clicks.csv {32 * batch}")
        shell("ps-shard import -q --label label clicks.csv -o clicks.shard")
    rates, theirs = alternate(
        *(partial(side, contest, precision, batch, steps) for side in (ours, peer.rate))
    )
    if IS_REHEARSAL:
        print(f"{name}: both sides ran; without a GPU their rates mean nothing")
        return True
    compare(name, rates, theirs, f"records/s in batches of {batch}", contest.target)
    ratio = statistics.median(a / b for a, b in zip(rates, theirs, strict=True))
    return contest.target is None or ratio >= contest.target


def main() -> int:
    has_bf16 = os.environ["PS_GPU"].endswith("with bf16")
    runs = {
        f"{c.model}-{p}": (c, p) for c in CONTESTS for p in c.precisions if has_bf16 or p == "auto"
    }
    wishes = tuple(sys.argv[1:]) or ("",)
    for wish in wishes:
        if not any(name.startswith(wish) for name in runs):
            sys.exit(f"there is no benchmark {wish}; there are {', '.join(runs)}")
    if not SHARD.exists():
        print("SKIP: PS_TEST_DATA is unset")
        return SKIPPED
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        peer = Peer()
        with peer.process:
            if not (release := peer.ask("describe")):
                print(f"SKIP: {sys.executable} has no PyTorch that sees the GPU; set PYTHON")
                return SKIPPED
            print(f"{release}\nEach figure is a median, with its range.", flush=True)
            for name, (contest, precision) in runs.items():
                if name.startswith(wishes) and not run(peer, contest, precision):
                    missed.append(name)
                sys.stdout.flush()
    if missed:
        print(f"below the target: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
