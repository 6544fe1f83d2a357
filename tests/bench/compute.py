"""Training and evaluation, beside PyTorch."""

import itertools
import json
import random
import sys
import time
from pathlib import Path

from harness import (
    ROUNDS,
    Job,
    alternate,
    await_events,
    compare,
    make_grey_shard,
    rate_of,
    shell,
    spread,
)

RESNET = "--model resnet56 --train cifar --batch 64"
PAIR = f"{RESNET} --workers 2 --threads 1"


def import_cifar(split: str = "train") -> None:
    shell(f'cat "$PS_TEST_DATA"/cifar10/*.xz.* | ps-shard import -q --split {split} -o cifar')


def ours(options: str, environment: str = "") -> float:
    return rate_of(f"rm -rf run; {environment} ps-run -q --json {options} --dir run")


def peer(arguments: str, environment: str = "") -> float:
    script = '"$PS_TEST_DATA/../peers/torch_peer.py"'
    return rate_of(f'{environment} "{sys.executable}" {script} {arguments}')


def processor_has(flag: str) -> bool:
    return flag in Path("/proc/cpuinfo").read_text().split()


def train() -> None:
    """ResNet56, one server and two one-thread workers, against PyTorch DDP."""
    import_cifar()
    rates = alternate(lambda: ours(f"{PAIR} --steps 25"), lambda: peer("ddp"))
    compare("train", rates[0], rates[1], "records/s", 1.5)


def bf16() -> None:
    """The same in bf16."""
    if not processor_has("avx512_bf16"):
        print("bf16: skipped, as this processor lacks AVX-512 BF16")
        return
    import_cifar()
    job = f"{PAIR} --steps 25 --precision bf16"
    rates = alternate(lambda: ours(job), lambda: peer("ddp --bf16"))
    compare("bf16", rates[0], rates[1], "records/s", 1.5)


def avx2() -> None:
    """The same in fp32, with both sides held to AVX2."""
    import_cifar()
    held = "ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2"
    rates = alternate(
        lambda: ours(f"{PAIR} --steps 25", "PS_CPU_ISA=avx2"), lambda: peer("ddp", held)
    )
    compare("avx2", rates[0], rates[1], "records/s", 1)


def evaluation_rate() -> float:
    start = time.perf_counter()
    line = shell("ps-eval -q --json --threads 1 --eval-steps 16 --data cifar resnet")
    return float(json.loads(line)["records"] / (time.perf_counter() - start))


def infer() -> None:
    """The whole of a ps-eval of ResNet56 on one thread, its start included."""
    import_cifar("test")
    shell(f"ps-run -q {RESNET} --steps 2 --dir resnet")
    rates = alternate(evaluation_rate, lambda: peer("speed resnet56 --infer"))
    compare("infer", rates[0], rates[1], "records/s", 1.3)


def mnist() -> None:
    """mnist-cnn with one worker of one thread, against PyTorch on one thread without a network."""
    make_grey_shard(28)
    job = "--model mnist-cnn --train grey --threads 1 --steps 100"
    recipe = "--optimizer sgd --momentum 0.9 --lr 1e-3"
    rates = alternate(lambda: ours(f"{job} {recipe}"), lambda: peer("speed mnist-cnn"))
    compare("mnist", rates[0], rates[1], "records/s", 1.3)


def import_photographs() -> None:
    """JPEG files of ImageNet's usual size, 500x375 and 100 KB, each a mosaic of CIFAR's photos."""
    from PIL import Image

    import_cifar("test")
    rows = shell("ps-shard dump --take 400 cifar").splitlines()
    pixels = (bytes(v for line in json.loads(r)["image"] for p in line for v in p) for r in rows)
    photographs = [Image.frombytes("RGB", (32, 32), each) for each in pixels]
    generator = random.Random(1)
    for number in range(200):
        mosaic = Image.new("RGB", (500, 375))
        for corner in itertools.product(range(0, 500, 32), range(0, 375, 32)):
            mosaic.paste(generator.choice(photographs), corner)
        Path(f"images/{number % 10}").mkdir(parents=True, exist_ok=True)
        mosaic.save(f"images/{number % 10}/{number}.jpeg", quality=93)
    shell("ps-shard import -q images -o photographs")


def resnet50() -> None:
    """ResNet-50 at 224x224 in batches of 8, from JPEG files through a server and a worker of two
    threads, against PyTorch on two threads with neither input nor network."""
    import_photographs()
    job = "--model resnet50 --set classes=1000 --train photographs --batch 8 --threads 2 --steps 9"
    recipe = "--optimizer sgd --momentum 0.9 --lr 1e-3"
    script = Path(__file__).with_name("resnet_peer.py")
    rates = alternate(
        lambda: ours(f"{job} {recipe}"), lambda: rate_of(f'"{sys.executable}" "{script}" 2')
    )
    compare("resnet50", rates[0], rates[1], "records/s", 1)


def two_jobs() -> float:
    job = f"ps-run -q --json {RESNET} --threads 1 --steps 13"
    lines = shell(f"rm -rf a b; {job} --dir a & {job} --dir b; wait $!").splitlines()
    return float(sum(json.loads(line)["records_per_second"] for line in lines))


def scaling() -> None:
    """Two workers, and two threads, against twice the rate of one.

    Two jobs that have nothing to do with each other show what the machine itself allows.
    """
    import_cifar()
    workers, single, threads, jobs = alternate(
        lambda: ours(f"{PAIR} --steps 13"),
        lambda: 2 * ours(f"{RESNET} --threads 1 --steps 13"),
        lambda: ours(f"{RESNET} --threads 2 --steps 25"),
        two_jobs,
    )
    compare("two workers", workers, single, "records/s", 0.9)
    compare("two threads", threads, single, "records/s", 0.9)
    compare("two separate jobs", jobs, single, "records/s", None)


def peak_mib(pid: int) -> float:
    """0 once it has ended. A child's rusage would count our own memory from before its exec."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def start() -> None:
    """The time from starting ps-run to ResNet56's first step, and the most memory held by then."""
    import_cifar()
    for name, options in (
        ("two workers", PAIR),
        ("one worker, two threads", f"{RESNET} --threads 2"),
    ):
        seconds, steps, servers, workers = [], [], [], []
        for _ in range(ROUNDS):
            started = time.time()
            with Job(f"{options} --checkpoint-every 4") as job:
                times = [step["time"] for step in await_events("step", 8)]
                seconds.append(times[0] - started)
                steps.append(times[2] - times[1])
                servers.append(peak_mib(job.child("--train")))
                workers.append(peak_mib(job.child("ps-work")))
        print(f"start, {name}: the first step ends at {spread(seconds, 2)} s; the target is 0.5")
        print(f"start, {name}: a later step takes {spread(steps, 2)} s")
        print(f"start, {name}: the server holds {spread(servers, 1)} MiB; the target is 40")
        print(f"start, {name}: a worker holds {spread(workers, 1)} MiB; the target is 350")
