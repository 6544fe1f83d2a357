"""The importers, beside pandas and on long inputs.

`import_speed` needs pandas in this interpreter. `import_memory` pipes PS_STREAM_GB gigabytes, by
default 10, and needs as much room in TMPDIR.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from compute import peak_mib
from harness import ROUNDS

MB = 10**6


def click_rows(generator: random.Random) -> str:
    """Like Criteo's: a label, 13 counts and 26 hashed categories, some of them missing."""
    cells = [str(generator.randrange(2))]
    cells += [str(int(generator.paretovariate(0.5)) % 10**6) for _ in range(13)]
    for column in range(26):
        cells.append(f"{(int(generator.paretovariate(0.3)) + column) * 2654435761 % 2**32:08x}")
    return ",".join("" if i and generator.random() < 0.1 else cell for i, cell in enumerate(cells))


def real_rows(generator: random.Random) -> str:
    return ",".join([str(generator.randrange(2))] + [repr(generator.gauss()) for _ in range(39)])


def make_rows(row: Callable[[random.Random], str]) -> tuple[bytes, bytes]:
    """A header, and some megabytes of rows: far more than a compressor's window."""
    generator = random.Random(1)
    header = ",".join(["label"] + [f"c{i}" for i in range(39)])
    return f"{header}\n".encode(), "".join(f"{row(generator)}\n" for _ in range(10000)).encode()


def write_table(path: str, row: Callable[[random.Random], str], size: int) -> int:
    header, rows = make_rows(row)
    return Path(path).write_bytes(header + rows * max(size // len(rows), 1))


def import_seconds(path: str) -> float:
    start = time.perf_counter()
    subprocess.run(["ps-shard", "import", "-q", path], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def pandas_seconds(path: str) -> float:
    code = "t = time.perf_counter(); pandas.read_csv(sys.argv[1]); print(time.perf_counter() - t)"
    command = [sys.executable, "-W", "ignore", "-c", f"import pandas, sys, time; {code}", path]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def import_speed() -> None:
    for name, row in (("clicks", click_rows), ("reals", real_rows)):
        size = write_table("table.csv", row, 100 * MB)
        rounds = [(import_seconds("table.csv"), pandas_seconds("table.csv")) for _ in range(ROUNDS)]
        ours, theirs = (size / MB / statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"import, {name}: {ours:.0f} MB/s; pandas reads it at {theirs:.0f} MB/s", flush=True)


def import_growth() -> None:
    size = write_table("small.csv", click_rows, 40 * MB)
    header, rows = Path("small.csv").read_bytes().split(b"\n", 1)
    Path("large.csv").write_bytes(header + b"\n" + rows * 10)
    ratios = [import_seconds("large.csv") / import_seconds("small.csv") for _ in range(ROUNDS)]
    ratio = statistics.median(ratios)
    print(f"import: ten times {size // MB} MB takes {ratio:.1f} times as long", flush=True)


def import_memory() -> None:
    header, rows = make_rows(click_rows)
    count = int(float(os.environ.get("PS_STREAM_GB", "10")) * 1000 * MB) // len(rows) + 1
    start = time.perf_counter()
    command = ["ps-shard", "import", "-q", "-"]
    peak = 0.0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        for block in [header] + [rows] * count:
            process.stdin.write(block)
        process.stdin.close()
        while process.stdout.read(1 << 20):
            peak = max(peak, peak_mib(process.pid))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - start
    size = count * len(rows) / MB / 1000
    print(f"import: {size:.1f} GB from a pipe in {peak:.0f} MiB and {seconds:.0f} s", flush=True)
