"""Embedding tables of many keys."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from compute import peak_mib
from harness import ROUNDS, Job, await_epoch, events, shell, spread

WIDTH = 16
KEY_SIZE = 8 + 2 * 4 * WIDTH  # a key, its row, and Adagrad's state
BATCH = 500


def make_ids(name: str, record_count: int, kind_count: int) -> None:
    shell(
        f"make-data ids {record_count} {kind_count} | ps-shard import -q --label label - -o {name}"
    )


@dataclass
class Growth:
    """What it took two servers to make a table."""

    sizes: list[float]  # the most bytes that each has held
    stall_ms: float
    key_ns: float
    server_key_ns: float  # processor time


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def grow(key_count: int) -> Growth:
    """The first epoch makes a row for every key that it sees."""
    options = f"--model sum.model --train {key_count} --batch {BATCH} --servers 2 --threads 1"
    with Job(f"{options} --optimizer adagrad --epochs 1000") as job:
        await_epoch(job)
        servers = [job.child("ps-serve.*--train"), job.child("ps-serve.*--connect")]
        sizes = [2**20 * peak_mib(pid) for pid in servers]
        seconds = sum(processor_seconds(pid) for pid in servers)
    times = [event["time"] for event in events("step")[: key_count // (10 * BATCH)]]
    stall = max(b - a for a, b in itertools.pairwise(times))
    scale = 1e9 / key_count
    return Growth(sizes, 1e3 * stall, scale * (times[-1] - times[0]), scale * seconds)


def keys() -> None:
    """20 million keys on two servers, against 2 million."""
    few, many = 2_000_000, 20_000_000
    for count in (few, many):
        make_ids(str(count), count // 10, 0)
    Path("sum.model").write_text(
        f'output y = categories(fields("*")) | embed({WIDTH}) | sum(0) | dense(1)\n'
        "loss binary_cross_entropy(y, label())\n"
    )
    rounds = [(grow(few), grow(many)) for _ in range(ROUNDS)]
    figures = {
        "memory over keys, rows and optimizer state (1.3 or less)": [
            sum(b.sizes) / (many * KEY_SIZE) for _, b in rounds
        ],
        "the larger server's memory over the other's (1.02 or less)": [
            max(b.sizes) / min(b.sizes) for _, b in rounds
        ],
        "the longest step in ms (100 or less)": [b.stall_ms for _, b in rounds],
        "ns for a key": [b.key_ns for _, b in rounds],
        "that over the time with 2 million (2 or less)": [b.key_ns / a.key_ns for a, b in rounds],
        "the servers' processor time for a key, in ns": [b.server_key_ns for _, b in rounds],
        "that over theirs with 2 million": [b.server_key_ns / a.server_key_ns for a, b in rounds],
    }
    for name, values in figures.items():
        print(f"keys: {name}: {spread(values, 3)}")
