"""Writes the files of benches/lake, and times the same questions in pgleash and in DuckDB."""

import datetime
import http.client
import json
import pathlib
import random
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import duckdb
import pyarrow.dataset  # type: ignore[import-untyped]

ROUNDS = 5
DAYS = 100
USERS = 1_000_000
FIRST_DAY = datetime.date(2026, 1, 1)
EVENTS = """
select range as id, timestamp '2026-01-01' + to_microseconds(range * {step}) as seen,
    (hash(range) % {users})::bigint as user_id, 'c' || hash(range, 1) % 200 as country,
    ['view', 'click', 'cart', 'buy'][(hash(range, 2) % 4)::int + 1] as kind,
    (hash(range, 3) % 100000 / 100)::decimal(12, 2) as amount,
    (hash(range, 4) % 9)::int as quantity, '/item/' || hash(range, 5) % 5000000 as url,
    seen::date as day
from range({first}, {last})
"""
SHOWN = ["id", "user_id", "country", "amount", "url"]

# A request of read_rows, and its SQL. The order is written out as pgleash completes it.
Question = tuple[dict[str, Any], str]


def write(folder: str, count: str) -> None:
    """`daily` is DuckDB's, in Snappy, with a folder for each day. `flat` is pyarrow's, in zstd."""
    rows, engine = int(count), duckdb.connect()
    step = DAYS * 86_400_000_000 // rows
    for day in range(DAYS):
        first, last = rows * day // DAYS, rows * (day + 1) // DAYS
        events = EVENTS.format(step=step, users=USERS, first=first, last=last)
        path = pathlib.Path(folder, "daily", f"day={FIRST_DAY + datetime.timedelta(day)}")
        path.mkdir(parents=True)
        engine.execute(f"copy (select * exclude day from ({events})) to '{path}/0.parquet'")
    events = EVENTS.format(step=step, users=USERS, first=0, last=rows)
    zstd = pyarrow.dataset.ParquetFileFormat().make_write_options(compression="zstd")
    pyarrow.dataset.write_dataset(
        engine.sql(events).to_arrow_reader(),
        f"{folder}/flat",
        format="parquet",
        file_options=zstd,
        max_rows_per_file=10_000_000,
        min_rows_per_group=1_000_000,
        preserve_order=True,
    )


def page(conditions: list[tuple[str, str, object]], latest: bool = False) -> Question:
    symbols = {"eq": "=", "gte": ">=", "lt": "<"}
    where = " and ".join(f"{column} {symbols[op]} {value!r}" for column, op, value in conditions)
    order = [f"{it} desc" for it in ["seen", *SHOWN]] if latest else SHOWN
    request = {
        "columns": SHOWN,
        "where": [dict(zip(["column", "op", "value"], it, strict=True)) for it in conditions],
        "order_by": [{"column": "seen", "direction": "desc"}] if latest else [],
        "page": {"size": 100},
    }
    sql = f"select {', '.join(SHOWN)} from TABLE where {where} order by {', '.join(order)}"
    return request, f"{sql} limit 100"


def totals(groups: list[str], *aggregates: tuple[str, str], top: bool = False) -> Question:
    request = {
        "group_by": groups,
        "aggregates": [{"fn": function, "column": column} for function, column in aggregates],
        "order_by": [{"column": "_".join(aggregates[0]), "direction": "desc"}] if top else [],
    }
    calls = [f"{it}({of})".replace("count_distinct(", "count(distinct ") for it, of in aggregates]
    sql = f"select {', '.join(groups + calls)} from TABLE group by all"
    order = ", ".join(f"{it} desc" for it in calls[:1] + groups) if top else "all"
    return request, f"{sql} order by {order} limit 500"


def questions(rows: int) -> dict[str, Callable[[], Question]]:
    """Each round draws new constants."""

    def day() -> str:
        return str(FIRST_DAY + datetime.timedelta(random.randrange(DAYS)))

    def ids(first: int) -> Question:
        return page([("id", "gte", first), ("id", "lt", first + 50)])

    def country() -> tuple[str, str, str]:
        return ("country", "eq", f"c{random.randrange(200)}")

    def user() -> tuple[str, str, int]:
        return ("user_id", "eq", random.randrange(USERS))

    return {
        "Page: a range of ids": lambda: ids(random.randrange(rows)),
        "Page: one day and one country": lambda: page([("day", "eq", day()), country()]),
        "Page: one day and one user": lambda: page([("day", "eq", day()), user()]),
        "Page: a country's latest": lambda: page([country()], latest=True),
        "Page: one user, on any day": lambda: page([user()]),
        "Aggregate: no groups": lambda: totals([], ("sum", "amount"), ("max", "quantity")),
        "Aggregate: 200 groups": lambda: totals(["country"], ("sum", "amount"), ("count", "id")),
        "Aggregate: by day and kind": lambda: totals(["day", "kind"], ("avg", "quantity")),
        "Aggregate: distinct users": lambda: totals([], ("count_distinct", "user_id")),
        "Aggregate: top users": lambda: totals(["user_id"], ("sum", "amount"), top=True),
    }


def spelled(rows: list[Any]) -> list[list[str]]:
    def cell(value: object) -> str:
        try:
            return f"{float(str(value)):.12e}"
        except ValueError:
            return str(value)

    return [[cell(value) for value in row] for row in rows]


def compare(folder: str, port: str, token: str) -> None:
    """Both must give the same rows. The first round warms both, and is left out."""
    random.seed(1)
    engine = duckdb.connect()
    engine.execute("set enable_progress_bar = false")

    def call(request: dict[str, Any]) -> list[Any]:
        proxy = http.client.HTTPConnection("127.0.0.1", int(port))
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        proxy.request("POST", "/db/lake/tools/read_rows", json.dumps(request).encode(), headers)
        answer = json.load(proxy.getresponse())
        assert "rows" in answer, answer
        return list(answer["rows"])

    print("| Table | Question | pgleash, ms | DuckDB, ms | Times as fast (range) |")
    print("|---|---|---|---|---|")
    for table in ["daily", "flat"]:
        rows = call({"from": table, "aggregates": [{"fn": "count"}]})[0][0]
        for title, ask in questions(rows).items():
            times = []
            for _ in range(ROUNDS + 1):
                request, sql = ask()
                sql = sql.replace("TABLE", f"read_parquet('{folder}/{table}/**/*.parquet')")
                start = time.perf_counter()
                ours = call({"from": table, **request})
                middle = time.perf_counter()
                theirs = engine.execute(sql).fetchall()
                times.append((middle - start, time.perf_counter() - middle))
                assert spelled(ours) == spelled(theirs), sql
            own, other = (statistics.median(it) * 1000 for it in zip(*times[1:], strict=True))
            ratios = [theirs / ours for ours, theirs in times[1:]]
            ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"| {table} | {title} | {own:.1f} | {other:.1f} | {ratio} |", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
