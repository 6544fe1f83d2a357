#!/usr/bin/env python3
"""Each table model with default options, beside scikit-learn's logistic regression; and mmoe on
census-income. `make check-defaults` runs it, and prints the whole table.

Arguments choose among the tables, the models and `multi-task`; the default is all of each.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[1] / "bench"))
import tables  # noqa: E402
from click_logs import click_logs  # noqa: E402
from verdicts import run_checks, shell  # noqa: E402

TOLERANCE = 0.01
MODELS = ["linear", "mlp", "deepfm", "wide-deep", "dcn-v2", "dlrm", "mmoe"]
PUBLISHED_AUC = {"income": 0.9447, "single": 0.9932}  # PaddleRec's MMoE


def clicks() -> tables.Table:
    return tables.Table([tables.hold_out_last(tables.read_clicks(click_logs() / "clicks.csv"))])


TABLES: dict[str, Callable[[], tables.Table]] = {
    "adult": tables.adult,
    "census-income": tables.census_income,
    "criteo": tables.criteo,
    "clicks": clicks,
}


def evaluate(options: str) -> dict[str, Any]:
    return dict(json.loads(shell(f"rm -rf run; ps-run -q --json --dir run {options}"))["valid"])


def check_table(name: str, table: tables.Table, models: list[str]) -> list[bool]:
    data = [split.write_shards(f"{name}-{k}") for k, split in enumerate(table.splits)]
    auc, loss = numpy.mean([tables.logistic_regression(table, s) for s in table.splits], 0)
    print(f"     {name:14} {'scikit-learn':20} AUC {auc:.4f}  log loss {loss:.4f}", flush=True)
    verdicts = []
    for model in models:
        for epochs in (1, 3):
            runs = [evaluate(f"--model {model} --epochs {epochs} {shards}") for shards in data]
            our_auc, our_loss = numpy.mean([(run["auc"], run["log_loss"]) for run in runs], 0)
            verdicts.append(bool(our_auc >= auc - TOLERANCE and our_loss <= loss + TOLERANCE))
            print(
                f"{'ok  ' if verdicts[-1] else 'FAIL'} {name:14} {model:10} epochs {epochs} "
                f" AUC {our_auc:.4f}  log loss {our_loss:.4f}"
                f"  ({our_auc - auc:+.4f}, {our_loss - loss:+.4f})",
                flush=True,
            )
    return verdicts


def check_multi_task() -> list[bool]:
    """The labels are the income, and whether the person never married. Neither is an input."""
    census = tables.census_income().splits[0]
    parts = (
        part.assign(single=(part["c8"] == "Never married").astype(int))
        .drop(columns="c8")
        .rename(columns={"label": "income"})
        for part in (census.train, census.test)
    )
    shards = tables.Split(*parts).write_shards("tasks", "--label income --label single")
    verdicts = []
    for options in ("--job mmoe", "--model mmoe"):
        runs = [evaluate(f"{options} --seed {seed} {shards}") for seed in range(3)]
        for task, published in PUBLISHED_AUC.items():
            auc = numpy.mean([run[f"{task}.auc"] for run in runs])
            verdicts.append(bool(auc >= published))
            print(
                f"{'ok  ' if verdicts[-1] else 'FAIL'} {options}, {task}: mean AUC {auc:.4f} of"
                f" three seeds (published {published})",
                flush=True,
            )
    return verdicts


def check_all() -> list[bool]:
    parts, asked = [*TABLES, "multi-task"], sys.argv[1:]
    if unknown := set(asked) - {*parts, *MODELS}:
        sys.exit(f"{unknown.pop()} is none of {', '.join(parts + MODELS)}")
    models = [name for name in MODELS if name in asked] or MODELS
    verdicts = []
    for name in [name for name in parts if name in asked] or parts:
        is_table = name in TABLES
        verdicts += check_table(name, TABLES[name](), models) if is_table else check_multi_task()
    return verdicts


if __name__ == "__main__":
    sys.exit(run_checks(check_all))
