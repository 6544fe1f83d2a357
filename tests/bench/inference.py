"""Evaluation and prediction of click models, by ps-eval and through the C API."""

import os
import time
from collections.abc import Callable
from functools import partial

from click_logs import ROW_COUNT, click_logs
from clicks import OURS, Build
from harness import alternate, compare, shell, spread

MODELS = {"deepfm": "--set 'numeric=I[0-9]*'", "linear": ""}
TRAINING = "--batch 1024 --optimizer adagrad --lr 0.02 --epochs 1"


def eval_rate(build: Build, model: str, options: str) -> float:
    """Of the whole command, which loads the checkpoint too."""
    start = time.monotonic()
    inputs = f"--data {build.name}-clicks {build.name}-{model}"
    shell(f"{build.prefix}ps-eval -q {options} {inputs} >out 2>&1")
    return ROW_COUNT / (time.monotonic() - start)


def predictor_rate(build: Build, model: str, batch: int) -> float:
    preload = f"LD_PRELOAD={build.prefix}../lib/pskit/libps.so.0" if build.prefix else ""
    microseconds = shell(f"{preload} predict {build.name}-{model} {build.name}-clicks {batch} 1")
    return batch * 1e6 / float(microseconds)


def report(name: str, builds: list[Build], measure: Callable[[Build], float]) -> None:
    ours, *others = alternate(*(partial(measure, build) for build in builds))
    if others:
        compare(f"{name}, over the baseline", ours, others[0], "records/s", None)
    else:
        print(f"{name}: {spread(ours, 0)} records/s")


def click_inference() -> None:
    """Beside the installed build whose bin folder PS_BENCH_BASELINE names, if any."""
    builds = [OURS]
    if folder := os.environ.get("PS_BENCH_BASELINE"):
        builds.append(Build("baseline", f'"{folder}"/'))
    for build in builds:
        build.import_csv(click_logs() / "clicks.csv", "clicks")
    for model, settings in MODELS.items():
        for build in builds:
            shell(
                f"{build.prefix}ps-run -q --model {model} {settings} {TRAINING} "
                f"--train {build.name}-clicks --dir {build.name}-{model} >/dev/null"
            )
        name = f"click_inference, {model}"
        for what, options in (("evaluation", ""), ("predictions", "--predict")):
            report(f"{name}, {what}", builds, partial(eval_rate, model=model, options=options))
        for batch in (1, 1024):
            measure = partial(predictor_rate, model=model, batch=batch)
            report(f"{name}, one thread of the C API, batches of {batch}", builds, measure)
