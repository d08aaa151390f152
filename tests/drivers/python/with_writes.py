"""Guarded writes by psycopg and asyncpg; see ../../writes/doors.rs."""

import asyncio
import datetime
import decimal
import ipaddress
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


async def check_types():
    """A value is stored as Postgres itself reads it from the driver."""
    connection = await asyncpg.connect(DSN)
    for kind, value in [
        ("bytea", b"\\x41\0"),
        ("time", datetime.time(1, 2, 3, 450)),
        ("interval", datetime.timedelta(days=-3, hours=5, microseconds=7)),
        ("interval[]", [datetime.timedelta(days=400)]),
        ("inet", ipaddress.ip_address("::1")),
        ("cidr", ipaddress.ip_network("10.0.0.0/8")),
        ("mood", "cross"),
        ("positive", 7),
    ]:
        sql = f"update tickets set note = $1::{kind}::text where id = 3"
        call = f"select changes from pgleash.propose_and_commit($1, $2::{kind})"
        kept = json.loads(await connection.fetchval(call, sql, value))[0]["after"]["note"]
        assert kept == await connection.fetchval(f"select $1::{kind}::text", value), kept
    await connection.close()


async def main():
    connection = await asyncpg.connect(DSN)
    call = "select pgleash.propose_and_commit($1, $2, $3::numeric, $4::timestamptz, $5::int)"
    answer = json.loads(await connection.fetchval(call, UPDATE, *VALUES, 2))
    print(answer["state"], answer["changes"][0]["after"]["cost"])
    print([act["row_count"] for act in await connection.fetch("select * from pgleash.acts()")])
    await connection.close()
    await check_types()


asyncio.run(main())
