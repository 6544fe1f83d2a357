#!/usr/bin/env python3
"""The benchmarks of `make bench`; BENCH='NAME...' picks some. Run them on a quiet machine.

Those against PyTorch need PS_TEST_DATA, with the folder peers/ beside it, and an interpreter
that has torch. All but `recipe`, which is a whole training run, take minutes.

  PS_BENCH_ROUNDS    how often the sides take turns (default: 5)
  PS_BENCH_CLICKS    a folder of click logs from peers/click_peer.py (default: made in the build)
  PS_BENCH_FULL      if set, `clicks` trains its deep model on all of the logs, not a quarter
  PS_BENCH_BASELINE  the bin folder of an installed build, for `click_shapes` and `click_inference`
"""

import io
import os
import sys
import tempfile
from collections.abc import Callable

import candidates
import checkpoints
import clicks
import compute
import faults
import figure
import imports
import inference
import network
import ranking_metrics
import recipe
import selections
import sparse

WITH_DATA = [
    compute.train,
    compute.bf16,
    compute.avx2,
    compute.infer,
    compute.mnist,
    compute.resnet50,
    compute.scaling,
    compute.start,
    network.model,
    network.feed,
    clicks.clicks,
    clicks.click_shapes,
    inference.click_inference,
    imports.import_clicks,
    imports.text_to_linear,
    selections.select_clicks,
    recipe.recipe,
]
OTHERS = [
    network.wire,
    sparse.keys,
    candidates.candidates,
    ranking_metrics.ranking_metrics,
    checkpoints.large_checkpoint,
    checkpoints.large_table,
    checkpoints.small_tables,
    faults.kill,
    faults.save,
    faults.coordinator,
    imports.import_parquet,
    imports.import_parquet_memory,
    imports.import_speed,
    imports.import_growth,
    imports.import_memory,
    figure.plot,
]


def main() -> None:
    benchmarks: dict[str, Callable[[], None]] = {b.__name__: b for b in WITH_DATA + OTHERS}
    build = os.environ["PS_BUILD"]
    os.environ["PATH"] = f"{build}/bin:{build}/tests/cli:{build}/tests/bench:{os.environ['PATH']}"
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"there is no benchmark {unknown.pop()}; there are {', '.join(benchmarks)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    print("Each figure is a median, with its range.")
    for name in sys.argv[1:] or benchmarks:
        if benchmarks[name] in WITH_DATA and not os.environ.get("PS_TEST_DATA"):
            print(f"{name}: skipped, as PS_TEST_DATA is unset")
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            benchmarks[name]()


if __name__ == "__main__":
    main()
