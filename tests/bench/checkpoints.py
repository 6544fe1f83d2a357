"""Checkpoints: the time to save and restore tables, and the memory that ps-ckpt needs.

TMPDIR must have room for 9 GiB.
"""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import ROUNDS, compare, events, shell, spread
from sparse import WIDTH, make_ids

MODEL = """output y = input(shape=[40000]) | wide: dense(36000) | head: dense(2)
loss cross_entropy(y, label())
"""
LIMIT_MIB = 256
KEY_COUNT = int(os.environ.get("PS_BENCH_KEYS", "20000000"))
BATCH = 1000  # records, of ten new keys each
TABLE_COUNT = 256


def peak_mib(process: "subprocess.Popen[bytes]") -> float:
    """It includes what this interpreter held when it forked."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise RuntimeError(f"{process.args!r} failed")
    return usage.ru_maxrss / 1024


def make_large() -> None:
    """All but one bias gets random first values, which zstd can hardly compress."""
    header = json.dumps({"head.bias": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}})
    Path("bias").write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(8))
    Path("wide.model").write_text(MODEL)
    shell("ps-ckpt import --model ./wide.model --partial bias >large.ckpt")


def pass_large() -> None:
    size_gib = Path("large.ckpt").stat().st_size / 2**30
    start = time.monotonic()
    with subprocess.Popen(["ps-ckpt", "cat", "large.ckpt"], stdout=subprocess.PIPE) as cat:
        verify = subprocess.Popen(["ps-ckpt", "verify", "-"], stdin=cat.stdout)
        peaks = [peak_mib(verify), peak_mib(cat)]
    print(
        f"large_checkpoint: {size_gib:.2f} GiB in {time.monotonic() - start:.0f} s; verify takes "
        f"{peaks[0]:.0f} MiB and cat {peaks[1]:.0f} MiB; the target is under {LIMIT_MIB} in all"
    )
    if size_gib <= 4 or sum(peaks) >= LIMIT_MIB:
        raise RuntimeError("the checkpoint is too small, or the memory too large")


def large_checkpoint() -> None:
    make_large()
    pass_large()


def resume_for_a_step() -> tuple[float, float]:
    """The seconds from ps-run's launch to a restored job, and from its step to its checkpoint."""
    version = events("checkpoint")[-1]["version"]
    launch = time.time()
    shell(f"ps-run -q --dir run --pause-at {version + 1} >/dev/null")
    running, step, saved = (events(kind)[-1]["time"] for kind in ("running", "step", "checkpoint"))
    return running - launch, saved - step


def train_an_epoch(model: str, record_count: int) -> None:
    make_ids("ids", record_count, 0)
    batch = min(record_count, BATCH)
    Path("tables.model").write_text(model + "loss binary_cross_entropy(y, label())\n")
    shell(
        f"ps-run -q --dir run --model ./tables.model --train ids --batch {batch} --keep 1 "
        f"--optimizer adagrad --epochs 1000 --pause-at {record_count // batch} >/dev/null"
    )


def large_table() -> None:
    """A durable save and a verified restore, beside zstd -1 from the page cache to nowhere."""
    model = f'output y = categories(fields("*")) | embed({WIDTH}) | sum(0) | dense(1)\n'
    train_an_epoch(model, KEY_COUNT // 10)
    shell("cat run/ckpt-*/{manifest,part-*,rows-*} | zstd -dc >raw")
    size_mb = Path("raw").stat().st_size / 1e6
    restores, saves, zstds = [], [], []
    for _ in range(ROUNDS):
        restore_s, save_s = resume_for_a_step()
        restores.append(size_mb / restore_s)
        saves.append(size_mb / save_s)
        shell("cat raw >/dev/null")
        start = time.monotonic()
        shell("zstd -1 -c raw >/dev/null")
        zstds.append(size_mb / (time.monotonic() - start))
    print(f"large_table: {KEY_COUNT} keys, {size_mb:.0f} MB before compression")
    compare("large_table, save", saves, zstds, "MB/s", 0.5)
    compare("large_table, restore", restores, zstds, "MB/s", 0.5)


def small_tables() -> None:
    """Each table has 1,000 keys."""
    terms = [f'(categories(fields("*")) | t{i}: embed(4) | sum(0))' for i in range(TABLE_COUNT)]
    lines = [f"x = {terms[0]}", *(f"x = x + {term}" for term in terms[1:])]
    train_an_epoch("\n".join(lines) + "\noutput y = x | dense(1)\n", 100)
    restores, saves = zip(*(resume_for_a_step() for _ in range(ROUNDS)), strict=True)
    print(
        f"small_tables: {TABLE_COUNT} tables save in {spread(list(saves), 3)} s; the target is "
        f"under 0.5. They restore in {spread(list(restores), 3)} s"
    )
