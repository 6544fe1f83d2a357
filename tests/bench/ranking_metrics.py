"""The memory and time of GAUC, slices and the export of embeddings, for a million users."""

import json
import os
import subprocess
from pathlib import Path

from harness import record, shell

RECORD_COUNT, USER_COUNT = 5_000_000, 1_000_000
MEMORY_MAX_MIB = 1024
LOG = f"""awk 'BEGIN {{ srand(1); print "user,item,device,click"
    for (i = 0; i < {RECORD_COUNT}; i++) {{ item = int(rand() * 1000)
        printf "u%d,%d,d%d,%d\\n", i * 7919 % {USER_COUNT}, item, rand() * 5, rand() * 3000 < item
    }} }}'"""
GAUC = "--metric 'gauc(group=\"user\")'"
ALL = f"{GAUC} --metric 'pr_auc, normalized_entropy, calibration'"


def measure(name: str, command: str) -> float:
    """Returns the peak resident memory of the command's largest process, in MiB."""
    with subprocess.Popen(["bash", "-c", f"{command} >out"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise ChildProcessError(command)
    seconds, mib = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"ranking_metrics, {name}: {seconds:.2f} s of processor time, {mib:.0f} MiB")
    record(f"ranking_metrics, {name}", {"processor_seconds": seconds, "peak_mib": mib})
    return mib


def ranking_metrics() -> None:
    """Fails if GAUC takes 1 GiB, or depends on the number of workers."""
    shell(f"{LOG} | ps-shard import -q --label click -o log.shard")
    shell("ps-run -q --model deepfm --batch 4096 --train log.shard --dir run >/dev/null")
    evaluate = "ps-eval -q --json --data log.shard run"
    measure("the default metrics", evaluate)
    values = set()
    for name, options in (("gauc", GAUC), ("gauc on 3 workers", f"{GAUC} --workers 3")):
        if measure(name, f"{evaluate} {options}") >= MEMORY_MAX_MIB:
            raise MemoryError(f"{name} takes over {MEMORY_MAX_MIB} MiB")
        values.add(json.loads(Path("out").read_text())["gauc"])
    if len(values) != 1 or None in values:
        raise ArithmeticError(f"gauc is {values}")
    measure("all four, by 5 devices", f"{evaluate} {ALL} --slice device")
    measure("all four, by 1,000 items", f"{evaluate} {ALL} --slice item")
    export = "ps-ckpt embeddings -q --field user --data log.shard --format parquet run"
    measure("the users' embeddings as Parquet", export)
