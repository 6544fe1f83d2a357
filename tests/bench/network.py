"""The wire beside plain TCP, and a model of large clusters that is built on its cost."""

import itertools
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compute import RESNET, import_cifar
from harness import alternate, compare, events, record, shell, spread

LINK_BYTES_PER_SECOND = 10e9 / 8
LINK_ROUND_TRIP_SECONDS = 100e-6
RESNET_FLOATS = 857_082


@contextmanager
def server(floats: int, seal: str) -> Iterator[str]:
    """An async job with SGD on that many weights, and no worker. Gives its address."""
    shell(
        "rm -rf run address key; ps-ctl keygen -o key;"
        "ps-shard import -q <(make-data images 4 1) <(make-data labels 4) -o dots"
    )
    layers = f"input() | dense({floats}, bias=false)"
    Path("flat.model").write_text(f"output y = {layers}\nloss cross_entropy(y, label())\n")
    job = "--model flat.model --train dots --mode async --epochs 1000000 --lease 60s --dir run"
    recipe = "--optimizer sgd --lr 1e-3 --schedule constant"
    options = f"-q --listen 127.0.0.1:0 --address-file address --seal {seal} {job} {recipe}"
    os.environ["PS_KEY_FILE"] = str(Path("key").resolve())
    process = subprocess.Popen(["ps-serve", *options.split()], stderr=subprocess.DEVNULL)
    try:
        while not Path("address").exists():
            if process.poll() is not None:
                raise ChildProcessError("ps-serve ended")
            time.sleep(0.02)
        yield Path("address").read_text().strip()
    finally:
        process.kill()
        process.wait()
        del os.environ["PS_KEY_FILE"]


def job_seconds(floats: int, seal: str) -> float:
    with server(floats, seal) as address:
        return float(shell(f"wire job {floats} {address} {seal}"))


def echo_seconds(floats: int, kind: str = "echo") -> float:
    return float(shell(f"wire {kind} {floats}"))


def feed() -> None:
    """ResNet-50 on a stand-in GPU that takes no time, so that the rate is the host's limit."""
    libraries = Path(os.environ["PS_BUILD"], "tests/cuda/libraries")
    if not libraries.exists():
        print("feed: skipped, as the stand-in has not been built; `make check` builds it")
        return
    import_cifar()
    stand_in = (
        f'LD_LIBRARY_PATH="{libraries}" PS_STANDIN_WORK=none PS_STANDIN_SCHEDULE=eager'
        " PS_STANDIN_MEMORY_MIB=32768"
    )
    job = "--model resnet50 --set classes=1000 --train cifar --batch 128 --steps 60"

    def rate() -> float:
        shell(f"rm -rf run; {stand_in} ps-run -q --device cuda {job} --dir run")
        first, *_, last = (step for step in events("step") if step["version"] >= 10)
        return float(128 * (last["version"] - first["version"]) / (last["time"] - first["time"]))

    print(f"feed: {spread(alternate(rate)[0], 0)} records/s; the target is 2000")


def wire() -> None:
    """A push and a pull with the update between them, against a plain TCP echo.

    pskit turns pacing off on loopback. The plain echo has the system's congestion control, which
    may pace, so an echo with pskit's socket options is timed too.
    """
    cipher = shell("wire cipher").strip()
    floats, megabytes = 1 << 20, 8 * 2**20 / 1e6
    encrypted, echo, authenticated, tuned_echo = alternate(
        lambda: megabytes / job_seconds(floats, "encrypt"),
        lambda: megabytes / echo_seconds(floats),
        lambda: megabytes / job_seconds(floats, "auth"),
        lambda: megabytes / echo_seconds(floats, "tuned-echo"),
    )
    compare(f"wire, {cipher}", encrypted, echo, "MB/s", 0.8)
    compare(f"wire, {cipher}, auth", authenticated, echo, "MB/s", None)
    compare(f"wire, {cipher}, over a tuned echo", encrypted, tuned_echo, "MB/s", None)
    ours, plain = alternate(
        lambda: 1e6 * job_seconds(16, "encrypt"), lambda: 1e6 * echo_seconds(16)
    )
    ratios = [a / b for a, b in zip(ours, plain, strict=True)]
    print(f"wire, 16 floats: {spread(ours, 1)} against {spread(plain, 1)} µs a round trip")
    print(f"wire, 16 floats: ratio {spread(ratios, 2)}; the target is 1.5 or less")


def slowest_of(count: int, samples: list[float]) -> float:
    """The expected maximum of that many draws from the samples."""
    shares = [(k / len(samples)) ** count for k in range(len(samples) + 1)]
    chances = [b - a for a, b in itertools.pairwise(shares)]
    return sum(chance * value for chance, value in zip(chances, sorted(samples), strict=True))


def model() -> None:
    """Sync ResNet56 on clusters that were never run, from the costs of one worker and one server.

    A step waits for its slowest worker. Each server takes every worker's share of a push and a
    pull in turn, at the pace of one thread or of its link, and none of that overlaps computing.
    """
    import_cifar()
    shell(f"ps-run -q {RESNET} --threads 1 --steps 61 --dir run")
    steps = [b["time"] - a["time"] for a, b in itertools.pairwise(events("step"))]
    trip = statistics.median(job_seconds(RESNET_FLOATS, "encrypt") for _ in range(3))
    task = statistics.median(job_seconds(16, "encrypt") for _ in range(3))
    exchange = max(trip, 8 * RESNET_FLOATS / LINK_BYTES_PER_SECOND)
    print(f"model: a step takes {spread(steps, 3)} s, a worker's exchange {1e3 * trip:.1f} ms,")
    print(f"model: and a small message {1e6 * task:.0f} µs. The rest is computed, not measured.")
    workers = [2**k for k in range(10)]
    curves = {}
    for servers in (1, 4, 16):
        seconds = [
            slowest_of(count, steps)
            + (count / servers - 1 / servers) * exchange
            + count * task
            + 3 * LINK_ROUND_TRIP_SECONDS
            for count in workers
        ]
        curves[servers] = [statistics.mean(steps) / step for step in seconds]
        shares = ", ".join(f"{n}: {e:.0%}" for n, e in zip(workers, curves[servers], strict=True))
        print(f"model: efficiency with {servers} servers, by workers: {shares}")
    record("model", {"workers": workers, "efficiencies": curves})
