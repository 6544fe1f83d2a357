"""DeepFM on click logs, beside PyTorch and beside another build of pskit.

Every job is a ps-run with its default threads and workers. Neither side's rate includes its start.
"""

import csv
import itertools
import os
import random
import statistics
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from click_logs import ROW_COUNT, Run, click_logs, fastest_peer, first_rows, run_peer
from compute import peak_mib, processor_has
from harness import Job, alternate, await_epoch, compare, events, rate_of, shell, spread

MODES = ("async", "sync")
DEEP_ROW_COUNT = ROW_COUNT if os.environ.get("PS_BENCH_FULL") else ROW_COUNT // 4
SHAPE_ROW_COUNT = 200_000
WIDE_ROW_COUNT = 40_000  # of the shapes with several times the ids in a record
LIST_OPTIONS = "--type 'L1=text[],L2=text[]' --item-separator '|'"


@dataclass(frozen=True)
class Shape:
    """A job. The defaults are the peer's."""

    data: str = "clicks"
    batch: int = 1024
    settings: str = ""
    optimizer: str = "--optimizer adagrad --lr 0.02"
    precision: str = "fp32"

    def options(self, mode: str) -> str:
        settings = ",".join(filter(None, ["numeric=I[0-9]*", self.settings]))
        return (
            f"--model deepfm --set {settings} --batch {self.batch} {self.optimizer} "
            f"--schedule constant --precision {self.precision} --mode {mode}"
        )


@dataclass(frozen=True)
class Build:
    """A build of pskit. Each imports for itself, as a shard's format is part of its speed."""

    name: str
    prefix: str = ""  # of its tools

    def import_csv(self, path: Path, data: str, options: str = "") -> None:
        shard = f"{self.name}-{data}"
        shell(f'{self.prefix}ps-shard import -q --label label {options} "{path}" -o {shard}')

    def run(self, shape: Shape, mode: str) -> Run:
        options = f"{shape.options(mode)} --train {self.name}-{shape.data} --epochs 1"
        rate = rate_of(f"rm -rf run; {self.prefix}ps-run -q --json {options} --dir run")
        steps = events("step")
        if max(step["records"] for step in steps) != shape.batch:
            raise RuntimeError(f"an update must have {shape.batch} records, as the peer's has")
        return Run(rate, [step["loss"] for step in steps if step["records"] == shape.batch])


OURS = Build("ours")


def compare_losses(name: str, ours: list[Run], theirs: list[Run]) -> None:
    """Progressive validation: in one pass, each batch is evaluated before it is trained on.

    One batch's loss is too noisy to compare. The whole pass has the same records on both sides.
    pskit shuffles them, so the last quarter has others, and differs by about 0.001 by chance.
    """
    for part, share in (("the pass", 1), ("its last quarter", 4)):
        a, b = (
            spread([statistics.mean(r.losses[-(len(r.losses) // share) :]) for r in runs], 4)
            for runs in (ours, theirs)
        )
        print(f"{name}: mean loss over {part}: {a} against {b}")


def race(name: str, shape: Shape, logs: Path, peer_options: str, targets: tuple[int, int]) -> None:
    peer = partial(run_peer, logs, fastest_peer(name, peer_options))
    theirs, *sides = alternate(peer, *(partial(OURS.run, shape, mode) for mode in MODES))
    for mode, ours, target in zip(MODES, sides, targets, strict=True):
        rates = [run.rate for run in ours], [run.rate for run in theirs]
        compare(f"{name}, {mode}", *rates, "records/s", target)
        compare_losses(f"{name}, {mode}", ours, theirs)


def print_memory(mode: str) -> None:
    with Job(f"{Shape().options(mode)} --train {OURS.name}-clicks --epochs 1000") as job:
        await_epoch(job)
        worker, server = (peak_mib(job.child(tool)) for tool in ("ps-work", "ps-serve"))
    print(f"clicks, {mode}: a worker holds at most {worker:.0f} MiB; the target is under 300")
    print(f"clicks, {mode}: the server holds at most {server:.0f} MiB")


def clicks() -> None:
    """One pass with Adagrad, 1,024 records an update, against the peer's fastest form.

    The deep model takes a quarter of the million rows, unless PS_BENCH_FULL is set.
    """
    OURS.import_csv(click_logs() / "clicks.csv", "clicks")
    race("clicks, 64", Shape(), click_logs(), "", (3, 2))
    for mode in MODES:
        print_memory(mode)

    logs = first_rows(DEEP_ROW_COUNT)
    OURS.import_csv(logs / "clicks.csv", "deep")
    print(f"clicks, 3 x 400: on {DEEP_ROW_COUNT} rows")
    for precision, flag in (("fp32", ""), ("bf16", "--bf16")):
        name = f"clicks, 3 x 400, {precision}"
        if precision == "bf16" and not processor_has("avx512_bf16"):
            print(f"{name}: skipped, as the processor has no AVX512-BF16")
            continue
        shape = Shape("deep", settings="hidden=400,layers=3", precision=precision)
        race(name, shape, logs, f"--hidden 400 --layers 3 {flag}", (2, 2))


SHAPES = {
    "width 8": Shape(settings="width=8"),
    "width 64": Shape(settings="width=64"),
    "batch 128": Shape(batch=128),
    "batch 8192": Shape(batch=8192),
    "200 fields": Shape("fields"),
    "lists of 50": Shape("lists"),
    "Adam": Shape(optimizer="--optimizer adam --lr 0.003"),
    "FTRL": Shape(optimizer="--optimizer adagrad --lr 0.02 --table optimizer=ftrl"),
}


def write_wide_logs(source: Path) -> None:
    """Extends rows with other rows' ids: to 200 fields, and by two lists of 50 ids."""
    with source.open() as file:
        header, *rows = csv.reader(file)
    first_id = header.index("C1")
    more_names = [f"D{k}" for k in range(201 - len(header))]
    listed = [[row[header.index(name)] for row in rows] for name in ("C3", "C10")]
    draw = random.Random(0)
    with open("fields.csv", "w") as fields, open("lists.csv", "w") as lists:
        print(*header, *more_names, sep=",", file=fields)
        print(*header, "L1", "L2", sep=",", file=lists)
        for row in rows[:WIDE_ROW_COUNT]:
            others = (draw.choice(rows)[first_id:] for _ in itertools.count())
            more = itertools.islice(itertools.chain.from_iterable(others), len(more_names))
            print(",".join([*row, *more]), file=fields)
            print(",".join(row + ["|".join(draw.choices(ids, k=50)) for ids in listed]), file=lists)


def compare_shape(name: str, shape: Shape, builds: list[Build], logs: Path) -> None:
    sides = {(b.name, mode): partial(b.run, shape, mode) for mode in MODES for b in builds}
    if shape == Shape(batch=shape.batch):  # the peer has no option for the other shapes
        sides["peer", ""] = partial(run_peer, logs, fastest_peer(name, f"--batch {shape.batch}"))
    results = zip(sides, alternate(*sides.values()), strict=True)
    rates = {side: [run.rate for run in runs] for side, runs in results}
    for mode in MODES:
        ours = rates[OURS.name, mode]
        rivals = [side for side in (("baseline", mode), ("peer", "")) if side in rates]
        for rival in rivals:
            compare(f"{name}, {mode}, over the {rival[0]}", ours, rates[rival], "records/s", None)
        if not rivals:
            print(f"{name}, {mode}: {spread(ours, 1)} records/s")


def click_shapes() -> None:
    """Other shapes, beside the peer and the build whose bin folder PS_BENCH_BASELINE names."""
    builds = [OURS]
    if folder := os.environ.get("PS_BENCH_BASELINE"):
        builds.append(Build("baseline", f'"{folder}"/'))
    logs = first_rows(SHAPE_ROW_COUNT)
    write_wide_logs(logs / "clicks.csv")
    for build in builds:
        build.import_csv(logs / "clicks.csv", "clicks")
        build.import_csv(Path("fields.csv"), "fields")
        build.import_csv(Path("lists.csv"), "lists", LIST_OPTIONS)
    for name, shape in SHAPES.items():
        compare_shape(f"click_shapes, {name}", shape, builds, logs)
