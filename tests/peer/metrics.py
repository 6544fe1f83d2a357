#!/usr/bin/env python3
"""Compares each metric of ps-eval with scikit-learn's on the same scores.

The models pass their input through, so the scores are made here: from a small pool, for many ties.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp, softmax
from sklearn import metrics

Array = NDArray[Any]
Scores = dict[str, Any]
TOLERANCE = 1e-9
COUNT = 3000
AVERAGES = ("macro", "weighted", "micro")
SHARES = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
AVERAGED = ", ".join(f'{n}_{a} = {n}(average="{a}")' for n in SHARES for a in AVERAGES)
RANDOM = np.random.default_rng(7)


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def draw_scores(width: int) -> Array:
    pool = RANDOM.normal(0, 2, (150, width)).astype(np.float32)
    if width > 1:
        pool[:40, 1] = pool[:40, 0]
    pool[:3] = 0
    return pool[RANDOM.integers(0, len(pool), COUNT)].astype(np.float64)


def draw_classes(probabilities: Array) -> Array:
    return (probabilities.cumsum(1)[:, :-1] < RANDOM.random((COUNT, 1))).sum(1)


def make_shard(name: str, scores: Array, labels: Array, *options: str) -> None:
    rows = zip(scores.tolist(), labels.tolist(), strict=True)
    Path("rows.jsonl").write_text("".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in rows))
    run("ps-shard", "import", "-q", *options, "rows.jsonl", "-o", name)


def make_run(name: str, loss: str, lines: str, factor: int = 1) -> None:
    text = f'output out = (input("x") * {factor}) | bias\nloss {loss}(out, label())\n{lines}\n'
    Path("m.model").write_text(text)
    job = ["--model", "./m.model", "--train", "all", "--lr", "0", "--steps", "1"]
    run("ps-run", "-q", *job, "--dir", name)


def evaluate(shard: str, *arguments: str) -> Scores:
    spread = ["--workers", "3", "--eval-batch", "37"]
    lines = run("ps-eval", "-q", "--json", *spread, "--data", shard, *arguments)
    return dict(json.loads(lines.splitlines()[-1]))


def compare(case: str, ours: Scores, theirs: Scores, tolerance: float = TOLERANCE) -> None:
    largest = 0.0
    for name, value in theirs.items():
        is_undefined = bool(np.isnan(value).any())
        if is_undefined != (ours[name] is None):
            sys.exit(f"{case}: {name} is {ours[name]}, and scikit-learn has {value}")
        difference = 0.0 if is_undefined else float(np.abs(np.array(ours[name]) - value).max())
        if not difference <= tolerance:
            sys.exit(f"{case}: {name} is {ours[name]}, and scikit-learn has {value}")
        largest = max(largest, difference)
    undefined = [name for name in theirs if ours[name] is None]
    note = f"; undefined in both: {', '.join(undefined)}" if undefined else ""
    print(f"{case}: {len(theirs)} metrics differ by up to {largest:.1e}{note}")


def shares_of(labels: Array, predicted: Array, usual: str) -> Scores:
    wanted = {n: f(labels, predicted, average=usual, zero_division=0) for n, f in SHARES.items()}
    for name, share in SHARES.items():
        for average in AVERAGES:
            wanted[f"{name}_{average}"] = share(labels, predicted, average=average, zero_division=0)
    return wanted | {"accuracy": metrics.accuracy_score(labels, predicted)}


def check_shards(
    case: str, scores: Array, labels: Array, expect: Callable[[Array, Array], Scores]
) -> None:
    """On all records, on a shard of one class, on that and another, and on two records."""
    is_first = labels.reshape(COUNT, -1)[:, 0] == labels.flat[0]
    pair = np.array([0, np.argmin(is_first)])
    for name, chosen in (("one", is_first), ("rest", ~is_first), ("two", pair)):
        make_shard(name, scores[chosen], labels[chosen], "--like", "all")
    whole = evaluate("all", case)
    compare(case, whole, expect(scores, labels))
    compare(f"{case}, one class", evaluate("one", case), expect(scores[is_first], labels[is_first]))
    compare(f"{case}, 2 records", evaluate("two", case), expect(scores[pair], labels[pair]))
    if evaluate("one", "--data", "rest", case) != whole:
        sys.exit(f"{case}: the order of the records changes a score")


def check_two_classes(case: str, width: int, loss: str) -> None:
    def logits_of(scores: Array) -> Array:
        return scores[:, 0] if width == 1 else scores[:, 1] - scores[:, 0]

    def expect(scores: Array, labels: Array) -> Scores:
        p = expit(logits_of(scores))
        return shares_of(labels, p > 0.5, "binary") | {
            "auc": metrics.roc_auc_score(labels, p),
            "log_loss": metrics.log_loss(labels, p, labels=[0, 1]),
            "confusion": metrics.confusion_matrix(labels, p > 0.5, labels=[0, 1]),
            "keen": metrics.f1_score(labels, p > 0.2, zero_division=0),
            "first": metrics.precision_score(labels, p > 0.5, pos_label=0, zero_division=0),
            "brier": metrics.brier_score_loss(labels, p, pos_label=1),
        }

    scores = draw_scores(width)
    labels = (RANDOM.random(COUNT) < expit(logits_of(scores))).astype(int)
    make_shard("all", scores, labels, "--label", "y")
    own = "keen = f1(threshold=0.2), first = precision(class=0)"
    brier = f"brier = mean(pow(probability({width - 1}) - label, 2))"
    make_run(case, loss, f"metric confusion, {AVERAGED}, {own}, {brier}")
    check_shards(case, scores, labels, expect)


def expect_of_classes(p: Array, labels: Array) -> Scores:
    classes = list(range(p.shape[1]))
    areas = [metrics.roc_auc_score(labels == c, p[:, c]) for c in classes]
    has_all = len(set(labels)) == len(classes)
    return shares_of(labels, p.argmax(1), "macro") | {
        "auc": metrics.roc_auc_score(labels, p, multi_class="ovr") if has_all else np.nan,
        "auc_3": areas[3],
        "log_loss": metrics.log_loss(labels, p, labels=classes),
        "confusion": metrics.confusion_matrix(labels, p.argmax(1), labels=classes),
        "top_2": metrics.top_k_accuracy_score(labels, p, k=2, labels=classes),
        "top_5": metrics.top_k_accuracy_score(labels, p, k=5, labels=classes),
    }


def check_many_classes() -> None:
    scores = draw_scores(7)
    labels = draw_classes(softmax(scores, 1))
    make_shard("all", scores, labels, "--label", "y")
    own = 'auc_3 = auc(class=3), auc_weighted = auc(average="weighted")'
    lines = f"metric confusion, auc, top_k(2), {own}, {AVERAGED}"
    make_run("classes", "cross_entropy", lines)
    check_shards("classes", scores, labels, lambda s, y: expect_of_classes(softmax(s, 1), y))
    area = metrics.roc_auc_score(labels, softmax(scores, 1), multi_class="ovr", average="weighted")
    compare("classes, weighted", evaluate("all", "classes"), {"auc_weighted": area})

    # An ensemble's outputs are rounded to floats.
    make_run("sharp", "cross_entropy", lines, 2)
    mean = (softmax(scores, 1) + softmax(2 * scores, 1)) / 2
    ours = evaluate("all", "--ensemble", "classes", "sharp")
    compare("ensemble", ours, expect_of_classes(mean, labels), 1e-6)


def check_several_labels() -> None:
    def expect(scores: Array, labels: Array) -> Scores:
        areas = [metrics.roc_auc_score(labels[:, k], scores[:, k]) for k in range(4)]
        return shares_of(labels, scores > 0, "macro") | {
            "auc": np.mean(areas),
            "log_loss": metrics.log_loss(labels.ravel(), expit(scores).ravel(), labels=[0, 1]),
        }

    scores = draw_scores(4)
    labels = (RANDOM.random(scores.shape) < expit(scores)).astype(float)
    make_shard("all", scores, labels, "--target", "y")
    make_run("multi-label", "binary_cross_entropy", f"metric auc, {AVERAGED}")
    check_shards("multi-label", scores, labels, expect)


def check_estimates() -> None:
    scores = draw_scores(1)
    targets = (scores + RANDOM.normal(3, 1, scores.shape)).astype(np.float32).astype(np.float64)
    make_shard("all", scores, targets, "--target", "y")
    spread = "(mean(label * label) - pow(mean(label), 2))"
    r2 = f"r2 = 1 - mean(pow(output - label, 2)) / {spread}"
    make_run("estimate", "squared_error", f"metric {r2}, mape = mean(abs(prediction / label - 1))")
    wanted = {
        "mae": metrics.mean_absolute_error(targets, scores),
        "rmse": metrics.root_mean_squared_error(targets, scores),
        "r2": metrics.r2_score(targets, scores),
        "mape": metrics.mean_absolute_percentage_error(targets, scores),
    }
    compare("estimate", evaluate("all", "estimate"), wanted)


def ranking_metrics(labels: Array, logits: Array, users: Array) -> Scores:
    p, rate = expit(logits), labels.mean()
    has_both = 0 < rate < 1
    groups = [users == user for user in set(users) - {""}]
    groups = [g for g in groups if 0 < labels[g].mean() < 1]
    areas = [metrics.roc_auc_score(labels[g], logits[g]) for g in groups]
    loss = metrics.log_loss(labels, p, labels=[0, 1])
    constant = metrics.log_loss(labels, np.full(len(labels), rate), labels=[0, 1])
    return {
        "records": len(labels),
        "log_loss": loss,
        "auc": metrics.roc_auc_score(labels, logits) if has_both else np.nan,
        "gauc": np.average(areas, weights=[g.sum() for g in groups]) if groups else np.nan,
        "pr_auc": metrics.average_precision_score(labels, logits) if rate > 0 else np.nan,
        "normalized_entropy": loss / constant if has_both else np.nan,
        "calibration": p.mean() / rate if rate > 0 else np.nan,
    }


def make_log(scores: Array, labels: Array, users: Array, devices: Array) -> None:
    """The users and devices are fields that no model reads."""
    columns = (scores.tolist(), labels.tolist(), users.tolist(), devices.tolist())
    rows = [
        json.dumps({"x": x, "y": y, "user": user or None, "device": device or None}) + "\n"
        for x, y, user, device in zip(*columns, strict=True)
    ]
    Path("rows.jsonl").write_text("".join(rows))
    run("ps-shard", "import", "-q", "--label", "y", "rows.jsonl", "-o", "all")


def check_ranking(case: str, width: int, loss: str, first_user: int) -> None:
    """Of the last class. Users from 2^60 on are i64 beyond a double, and from 2^63 on texts."""
    scores = draw_scores(width)
    logits = scores[:, -1] - (logsumexp(scores[:, :-1], 1) if width > 1 else 0)
    is_last = RANDOM.random(COUNT) < expit(logits - 1)
    labels = np.where(is_last, max(width - 1, 1), RANDOM.integers(0, max(width - 1, 1), COUNT))
    numbers = RANDOM.zipf(1.2, COUNT) % 500
    users = np.array([str(first_user + int(n)) if n % 50 else "" for n in numbers])
    devices = RANDOM.choice(np.array(["phone", "tablet", "tv", ""], dtype="U9"), COUNT)
    devices[np.flatnonzero(is_last)[:5]] = "positives"
    devices[np.flatnonzero(~is_last)[:5]] = "negatives"
    make_log(scores, labels, users, devices)
    make_run(case, loss, "")
    of = f"class={max(width - 1, 1)}"
    asked = f'gauc(group="user", {of}), pr_auc({of}), normalized_entropy({of}), calibration({of})'
    options = ["--metric", f"{asked}, auc({of})", "--slice", "device", case]
    ours = evaluate("all", *options)
    for spread in ([], ["--workers", "1"]):
        if json.loads(run("ps-eval", "-q", "--json", *spread, "--data", "all", *options)) != ours:
            sys.exit(f"{case}: the number of workers changes a score")
    if set(ours["slices"]["device"]) != set(devices):
        sys.exit(f"{case}: the slices are {list(ours['slices']['device'])}")
    for name, found in {"all": ours, **ours["slices"]["device"]}.items():
        chosen = np.full(COUNT, True) if name == "all" else devices == name
        wanted = ranking_metrics(is_last[chosen].astype(int), logits[chosen], users[chosen])
        if width > 2:
            del wanted["log_loss"]  # which is that of all classes
        compare(f"{case}, {name or 'missing'}", found, wanted)


def main() -> None:
    os.environ["PATH"] = f"{os.environ['PS_BUILD']}/bin:{os.environ['PATH']}"
    warnings.filterwarnings("ignore", module="sklearn")  # of the undefined cases
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check_two_classes("sigmoid", 1, "binary_cross_entropy")
        check_two_classes("softmax", 2, "cross_entropy")
        check_many_classes()
        check_several_labels()
        check_estimates()
        check_ranking("ranking-sigmoid", 1, "binary_cross_entropy", 2**60)
        check_ranking("ranking-softmax", 2, "cross_entropy", 2**63)
        check_ranking("ranking-classes", 4, "cross_entropy", 0)


if __name__ == "__main__":
    main()
