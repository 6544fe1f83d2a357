"""What the benchmarks share. Each runs in an empty folder, with the build's tools on its path."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Event = dict[str, Any]
Result = TypeVar("Result")
ROUNDS = int(os.environ.get("PS_BENCH_ROUNDS", "5"))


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


def await_epoch(job: Job) -> None:
    path = Path("run/events.jsonl")
    while not path.exists() or b'"epoch",' not in path.read_bytes():
        if job.process.poll() is not None:
            raise ChildProcessError("ps-run ended")
        time.sleep(0.05)


def make_grey_shard(side: int) -> None:
    shell(f"ps-shard import -q <(make-data images 4096 {side}) <(make-data labels 4096) -o grey")


def alternate(*sides: Callable[[], Result]) -> list[list[Result]]:
    """Each side's results, from rounds in which the sides take turns."""
    rounds = [[side() for side in sides] for _ in range(ROUNDS)]
    return [list(results) for results in zip(*rounds, strict=True)]


def results() -> dict[str, Any]:
    """The last figures of each benchmark in this build."""
    path = Path(os.environ["PS_BUILD"], "bench.json")
    return dict(json.loads(path.read_text())) if path.exists() else {}


def record(name: str, figures: object) -> None:
    Path(os.environ["PS_BUILD"], "bench.json").write_text(json.dumps(results() | {name: figures}))


def compare(
    name: str, ours: list[float], theirs: list[float], unit: str, target: float | None
) -> None:
    """Prints two rates, and their ratio within each round."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    print(f"{name}: {spread(ours, 1)} against {spread(theirs, 1)} {unit}")
    print(f"{name}: ratio {spread(ratios, 2)}" + (f"; the target is {target}" if target else ""))
    record(name, {"ratios": ratios, "target": target})
