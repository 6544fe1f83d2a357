"""ps-shard's filters, its split by time and its profile, beside DuckDB and polars on Parquet.

The click logs get a timestamp that rises through a week. The peers must be in this interpreter, and
are timed from within; our tools are timed as whole commands. The answers must agree.
"""

import json
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial

from click_logs import ROW_COUNT, click_logs
from harness import alternate, compare, shell

CONDITIONS = {
    "six_days": "ts < '2026-12-07'",
    "last_day": "ts >= '2026-12-07'",
    "scattered": "label = 1 and I1 > 3",
    "rare": "I2 > 1000 and C1 < '4'",
}


def measure(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of processor time."""

    def used() -> float:
        whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return sum(u.ru_utime + u.ru_stime for u in map(resource.getrusage, whose))

    start, start_used = time.perf_counter(), used()
    work()
    return time.perf_counter() - start, used() - start_used


def race(name: str, command: str, peers: dict[str, Callable[[], object]]) -> None:
    works: list[Callable[[], object]] = [partial(shell, command), *peers.values()]
    ours, *others = alternate(*(partial(measure, work) for work in works))
    for peer, theirs in zip(peers, others, strict=True):
        rates = ([ROW_COUNT / 1e6 / wall for wall, _ in side] for side in (ours, theirs))
        compare(f"{name}_{peer}", next(rates), next(rates), "million records/s", None)
        used = [statistics.median(cpu for _, cpu in side) for side in (ours, theirs)]
        print(f"{name}_{peer}: {used[0]:.2f} against {used[1]:.2f} s of processor time", flush=True)


def select_clicks() -> None:
    """Both sides read a compressed file and write one; only ours is synced."""
    import duckdb
    import polars

    database = duckdb.connect()

    def run(sql: str) -> list[tuple[object, ...]]:
        return list(database.execute(sql).fetchall())

    def copy(query: str, path: str) -> None:
        run(f"copy ({query}) to '{path}' (format parquet, compression zstd)")

    def filter_with_polars(condition: str) -> None:
        query = f"select * from self where {condition}"
        polars.scan_parquet("week.parquet").sql(query).sink_parquet("polars.parquet")

    step_us = 7 * 86400 * 10**6 // ROW_COUNT
    stamp = (
        f"timestamp '2026-12-01' + to_seconds((row_number() over () - 1) * {step_us} // 1000000)"
    )
    run(f"copy (select {stamp} ts, * from '{click_logs() / 'clicks.csv'}') to 'week.csv'")
    copy("from 'week.csv'", "week.parquet")
    shell("ps-shard import -q week.csv -o week.shard")

    for name, condition in CONDITIONS.items():
        query = f"from 'week.parquet' where {condition}"
        peers: dict[str, Callable[[], object]] = {
            "duckdb": partial(copy, query, "duckdb.parquet"),
            "polars": partial(filter_with_polars, condition),
        }
        race(f"where_{name}", f'ps-shard cat -q --where "{condition}" week.shard -o part', peers)
        kept = json.loads(shell("ps-shard info --json part"))["records"]
        if [(kept,)] != run("select count(*) from 'duckdb.parquet'"):
            raise ValueError(f"the records of {condition} differ")

    def split_with_duckdb() -> None:
        cut = run("select quantile_disc(ts, 0.9) from 'week.parquet'")[0][0]
        copy(f"from 'week.parquet' where ts >= '{cut}'", "late.parquet")
        copy(f"from 'week.parquet' where ts < '{cut}'", "early.parquet")

    split = "ps-shard split -q --time ts --fraction 0.1 week.shard -o late --rest early"
    race("split_by_time", split, {"duckdb": split_with_duckdb})

    summaries = "count(columns(*)), min(columns(*)), max(columns(*)), "
    summaries += "approx_count_distinct(columns(*)), approx_top_k(columns(*), 5)"
    summarise = partial(run, f"select {summaries} from 'week.parquet'")
    race("profile", "ps-shard info --profile week.shard", {"duckdb": summarise})
    for field in json.loads(shell("ps-shard info --profile --json week.shard"))["fields"]:
        counts = f"select count(*) n from 'week.parquet' where {field['name']} is not null"
        distinct, most = run(f"select count(*), max(n) from ({counts} group by {field['name']})")[0]
        error = abs(field["distinct"] / int(str(distinct)) - 1)
        commonest = field["commonest"][0]["count"]
        if (
            error > (0 if field["exact"] else 0.02)
            or int(str(most)) - commonest > field["count_error"]
        ):
            raise ValueError(f"the profile of {field['name']} differs")
