"""Guarded writes by psycopg and asyncpg; see ../../writes/doors.rs."""

import asyncio
import datetime
import decimal
import json
import sys

import asyncpg
import psycopg

DSN = sys.argv[1]
UPDATE = "update tickets set note = $1, cost = $2, due = $3 where id = $4"
VALUES = ("it's", decimal.Decimal("1.25"), datetime.datetime(2030, 1, 2, tzinfo=datetime.UTC))

with psycopg.connect(DSN, autocommit=True) as connection:
    call = "select id from pgleash.propose(%s, %s, %s, %s, %s)"
    (proposal,) = connection.execute(call, (UPDATE, *VALUES, 1)).fetchone()
    for verb in ("dry_run", "commit"):
        call = f"select state, row_count, truncated, changes from pgleash.{verb}(%s)"
        *summary, changes = connection.execute(call, (proposal,), binary=True).fetchone()
        print(summary, changes[0]["after"]["due"])


async def main():
    connection = await asyncpg.connect(DSN)
    call = "select pgleash.propose_and_commit($1, $2, $3::numeric, $4::timestamptz, $5::int)"
    answer = json.loads(await connection.fetchval(call, UPDATE, *VALUES, 2))
    print(answer["state"], answer["changes"][0]["after"]["cost"])
    print([act["row_count"] for act in await connection.fetch("select * from pgleash.acts()")])
    await connection.close()


asyncio.run(main())
