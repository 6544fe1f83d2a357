"""The importers: beside polars, Vowpal Wabbit and pandas, and on long inputs.

The peers must be in this interpreter. A peer is timed from within, so the start of Python and the
loading of its package do not count; our tools are timed as whole commands. `import_memory` pipes
PS_STREAM_GB gigabytes, by default 10, and needs as much room in TMPDIR.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from click_logs import ROW_COUNT, click_logs
from compute import peak_mib
from harness import ROUNDS, alternate, compare, events, shell

MB = 10**6
POLARS_FORMS = ["scan_csv(path).sink_parquet", "read_csv(path).write_parquet"]
PARQUET_WRITERS = {
    "pyarrow": "import pyarrow.parquet as pq; pq.write_table(logs.to_arrow(), path)",
    "polars": "logs.write_parquet(path)",
    "duckdb": "duckdb.sql('SET enable_progress_bar = 0'); duckdb.sql('FROM logs').to_parquet(path)",
}
# With fewer bits the ids collide, and the loss is worse. The last form has only Adagrad's state.
VW_FORMS = ["-b 20", "-b 22", "-b 20 --adaptive -l 0.05", "-b 22 --adaptive -l 0.05"]
LINEAR_JOB = "--model linear --optimizer adagrad --lr 0.03 --schedule constant"
LINEAR_JOB += " --batch 1024 --epochs 1 --mode async"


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


def run_peer(package: str, code: str, path: str | Path, result: str = "0") -> tuple[float, float]:
    """The seconds that the code takes in a new interpreter, and then the value of `result`."""
    script = f"import sys, time, {package}; path = sys.argv[1]; start = time.perf_counter(); "
    script += f"{code}; print(time.perf_counter() - start, {result})"
    command = [sys.executable, "-W", "ignore", "-c", script, str(path)]
    seconds, value = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
    return float(seconds), float(value)


def pandas_seconds(path: str) -> float:
    return run_peer("pandas", "pandas.read_csv(path)", path)[0]


def shell_seconds(command: str) -> float:
    start = time.perf_counter()
    shell(command)
    return time.perf_counter() - start


def import_logs_seconds(path: str = "") -> float:
    Path("shard").unlink(missing_ok=True)
    path = path or f"{click_logs()}/clicks.csv"
    return shell_seconds(f'ps-shard import -q --label label "{path}" -o shard')


def polars_seconds(form: str) -> float:
    Path("parquet").unlink(missing_ok=True)
    return run_peer("polars", f"polars.{form}('parquet')", click_logs() / "clicks.csv")[0]


def import_clicks() -> None:
    """The click logs' CSV to a shard, which is synced, and to Parquet, which is not."""
    size = (click_logs() / "clicks.csv").stat().st_size / MB
    sides = alternate(import_logs_seconds, *(partial(polars_seconds, f) for f in POLARS_FORMS))
    ours, *peers = ([size / seconds for seconds in side] for side in sides)
    theirs, form = max(zip(peers, POLARS_FORMS, strict=True), key=lambda p: statistics.median(p[0]))
    compare("import_clicks", ours, theirs, f"MB/s of polars.{form}", 2)
    shard, parquet = (Path(name).stat().st_size / MB for name in ("shard", "parquet"))
    print(f"import_clicks: the shard has {shard:.1f} MB, and the Parquet file {parquet:.1f} MB")


def write_parquet(writer: str, path: str, copy_count: int = 1) -> None:
    """The click logs, so many times over, with the writer's defaults."""
    code = "import polars; texts = {f'C{i}': polars.String for i in range(1, 27)}; "
    code += f"logs = polars.read_csv('{click_logs()}/clicks.csv', schema_overrides=texts); "
    code += f"logs = polars.concat([logs] * {copy_count}); {PARQUET_WRITERS[writer]}"
    run_peer(writer, code, path)


def import_parquet() -> None:
    """The click logs as each library writes them, against their CSV. Both give a synced shard."""
    for writer in PARQUET_WRITERS:
        write_parquet(writer, f"{writer}.parquet")
    paths = [f"{writer}.parquet" for writer in PARQUET_WRITERS]
    sides = alternate(import_logs_seconds, *(partial(import_logs_seconds, p) for p in paths))
    csv, *others = ([ROW_COUNT / seconds for seconds in side] for side in sides)
    for writer, rates in zip(PARQUET_WRITERS, others, strict=True):
        compare(f"import_parquet, {writer}", rates, csv, "records/s from CSV", 1)


def import_peak_mib(path: str) -> float:
    peak = 0.0
    with subprocess.Popen(["ps-shard", "import", "-q", path, "-o", "shard"]) as process:
        while process.poll() is None:
            peak = max(peak, peak_mib(process.pid))
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def import_parquet_memory() -> None:
    for writer in PARQUET_WRITERS:
        peaks = []
        for copy_count in (1, 10):
            write_parquet(writer, "logs.parquet", copy_count)
            peaks.append(import_peak_mib("logs.parquet"))
        sizes = f"{peaks[0]:.0f} MiB, and {peaks[1]:.0f} MiB at ten times the rows"
        print(f"import_parquet_memory, {writer}: {sizes}", flush=True)


def train_linear() -> tuple[float, float]:
    """The seconds from the CSV to a saved model, and the progressive loss."""
    shutil.rmtree("run", ignore_errors=True)
    seconds = import_logs_seconds()
    seconds += shell_seconds(f"ps-run -q {LINEAR_JOB} --train shard --dir run")
    steps = events("step")
    if sum(step["records"] for step in steps) != ROW_COUNT:
        raise RuntimeError("the job's steps do not cover the logs once")
    return seconds, sum(step["loss"] * step["records"] for step in steps) / ROW_COUNT


def train_vw(form: str) -> tuple[float, float]:
    """Likewise from its own text, in which the counts are already in buckets."""
    options = f"--quiet --loss_function logistic {form} -f vw.model".split()
    code = f"vw = vowpalwabbit.Workspace(arg_list=['-d', path, *{options}]); "
    code += "loss = vw.get_sum_loss() / vw.get_weighted_examples(); vw.finish()"
    return run_peer("vowpalwabbit", code, click_logs() / "clicks.vw", "loss")


def text_to_linear() -> None:
    """One pass of logistic regression over the click logs, from text, on all cores."""
    trials = {form: train_vw(form) for form in VW_FORMS}
    for form, (seconds, loss) in trials.items():
        print(f"text_to_linear: Vowpal Wabbit {form}: {seconds:.2f} s, loss {loss:.4f}")
    form = min(trials, key=lambda form: trials[form])
    sides = alternate(train_linear, partial(train_vw, form))
    ours, theirs = ([ROW_COUNT / seconds for seconds, _ in side] for side in sides)
    compare("text_to_linear", ours, theirs, f"records/s of Vowpal Wabbit {form}", 1.5)
    our_loss, their_loss = (statistics.median(loss for _, loss in side) for side in sides)
    print(f"text_to_linear: the loss over the pass is {our_loss:.4f} against {their_loss:.4f}")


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
