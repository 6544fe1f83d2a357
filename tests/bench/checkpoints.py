"""The memory that ps-ckpt needs for a checkpoint of over 4 GiB. TMPDIR must have room for it."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import shell

MODEL = """output y = input(shape=[40000]) | wide: dense(36000) | head: dense(2)
loss cross_entropy(y, label())
"""
LIMIT_MIB = 256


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
