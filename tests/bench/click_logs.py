"""Criteo-shaped click logs, and the PyTorch peer that trains on them."""

import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import shell

ROW_COUNT = 1_000_000
PEER = '"$PS_TEST_DATA/../peers/click_peer.py"'
PEER_FORMS = ["", "--compile", "--fbgemm", "--fbgemm --compile"]
TRIAL_ROW_COUNT = 100_000


@dataclass
class Run:
    """One pass over the logs."""

    rate: float  # records a second
    losses: list[float]  # of each batch, before its update


def click_logs() -> Path:
    """The folder with a million rows as clicks.csv, clicks.vw and clicks.npz.

    PS_BENCH_CLICKS may name one. Otherwise it is made once, in the build folder.
    """
    if named := os.environ.get("PS_BENCH_CLICKS"):
        if not Path(named).is_absolute() or not Path(named, "clicks.csv").exists():
            sys.exit(f"PS_BENCH_CLICKS must be the absolute path of click logs, and is {named}")
        return Path(named)
    folder = Path(os.environ["PS_BUILD"], "click-logs")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as unfinished:
            shell(f'"{sys.executable}" {PEER} make "{unfinished}/logs" --rows {ROW_COUNT}')
            shutil.move(f"{unfinished}/logs", folder)
    return folder


def first_rows(row_count: int) -> Path:
    """A folder with the logs' first rows, as clicks.csv and clicks.npz."""
    import numpy

    if row_count == ROW_COUNT:
        return click_logs()
    folder = Path(f"first-{row_count}")
    if not folder.exists():
        folder.mkdir()
        shell(f'head -n {1 + row_count} "{click_logs()}/clicks.csv" >{folder}/clicks.csv')
        arrays = numpy.load(click_logs() / "clicks.npz")
        numpy.savez(folder / "clicks.npz", **{name: arrays[name][:row_count] for name in arrays})
    return folder


def run_peer(logs: Path, options: str) -> Run:
    recorder = Path(__file__).with_name("record_losses.py")
    lines = shell(f'"{sys.executable}" "{recorder}" {PEER} train "{logs}" {options}').splitlines()
    return Run(json.loads(lines[-2])["records_per_second"], json.loads(lines[-1]))


def fastest_peer(name: str, options: str) -> str:
    """Tries each form of the peer on a part of the logs, and adds the fastest to the options."""
    logs = first_rows(TRIAL_ROW_COUNT)
    rates = {form: run_peer(logs, f"{options} {form}").rate for form in PEER_FORMS}
    tried = ", ".join(f"{form or 'eager'} {rate:.0f}" for form, rate in rates.items())
    print(f"{name}: the peer's forms, in records/s: {tried}")
    return f"{options} {max(rates, key=lambda form: rates[form])}"
