"""The soak's clients. Each activity yields after a turn, and raises at a wrong answer."""

import json
import os
import signal
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import doors
import wire

Answer = bytes | bytearray
Turns = Iterator[object]
Activity = Callable[[], Turns]

SECRET = os.environ["SOAK_SECRET"]
AGENT = urlsplit(os.environ["WIDE_AGENT"])
HTTP = urlsplit(os.environ["WIDE_URL"])
NAP = "select pg_sleep(10)"
# So many shapes of this size fill the gate's cache, and its list of what it has evicted.
SHAPES_TO_FILL, PADDING = 32_000, "x" * 2000
CANCEL_REQUEST = 80877102


def log_in(user: str, password: str = SECRET, database: str = "bench") -> wire.Connection:
    return wire.Connection(f"postgres://{user}:{password}@{AGENT.hostname}:{AGENT.port}/{database}")


def agent() -> wire.Connection:
    return wire.Connection(AGENT.geturl())


def expect(answer: Answer, *parts: str) -> Answer:
    """The answer must have one of these parts."""
    assert any(part.encode() in answer for part in parts), f"no {parts} in {answer[-500:]!r}"
    return answer


def ask(connection: wire.Connection, sql: str, *parts: str) -> Answer:
    return expect(connection.ask(wire.simple(sql)), *parts)


def lookups() -> Iterator[tuple[str, str]]:
    """A statement, and part of its answer."""
    for turn in count():
        key = turn % 10000 + 1
        yield f"select name from accounts where id = {key}", f"account {key}."


def call(door: doors.Json, tool: str, part: str, **arguments: object) -> Answer:
    return expect(door.call(tool, json.dumps(arguments))[1][1], part)


def request(method: str, path: str, body: str, headers: dict[str, str]) -> tuple[str, bytes]:
    """The cookie and the body of an answer that must not be an error."""
    with closing(HTTPConnection(HTTP.netloc)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        answer = response.read()
    assert response.status < 400, f"{path}: {response.status} {answer!r}"
    return response.getheader("Set-Cookie", "").partition(";")[0], answer


def operate(path: str, **arguments: str) -> Any:
    headers = {"Authorization": f"Bearer {SECRET}", "Content-Type": "application/json"}
    return json.loads(
        request("POST", f"/operator/agents/{path}", json.dumps(arguments), headers)[1]
    )


class Load:
    def __init__(self, pid: int) -> None:
        self.pid = pid

    def rates(self) -> dict[Activity, float]:
        """Turns a second."""
        return {
            self.simple_reads: 10,
            self.extended_reads: 5,
            self.prepared_reads: 5,
            self.new_shapes: 10,
            self.transactions: 1,
            self.streams: 0.5,
            self.refusals: 4,
            self.observed_reads: 3,
            self.logins: 2,
            self.failed_logins: 0.5,
            self.json_calls: 3,
            self.mcp_calls: 2,
            self.mcp_sessions: 0.5,
            self.timeouts: 0.5,
            self.cancels: 0.5,
            self.departures: 0.5,
            self.guarded_writes: 0.2,
            self.minted_credentials: 0.5,
            self.console_visits: 0.1,
            self.reloads: 0.1,
        }

    def simple_reads(self) -> Turns:
        connection = agent()
        for sql, part in lookups():
            yield ask(connection, sql, part)

    def extended_reads(self) -> Turns:
        connection = agent()
        for turn in count():
            yield expect(connection.ask(wire.extended("select $1 || '!'", [f"{turn}"])), f"{turn}!")

    def prepared_reads(self) -> Turns:
        """Each has a new name and text, and is closed a hundred turns later."""
        connection, message = agent(), wire.message
        for turn, (sql, part) in enumerate(lookups()):
            name, old = b"s%d\0" % turn, b"s%d\0" % (turn - 100)
            parse = message(b"P", name + sql.encode() + bytes(3))
            run = message(b"B", b"\0" + name + bytes(6)) + message(b"E", bytes(5))
            yield expect(
                connection.ask(parse + run + message(b"C", b"S" + old) + message(b"S")), part
            )

    def new_shapes(self) -> Turns:
        """Ten to a turn until the gate's cache is full."""
        connection = agent()
        for turn, (sql, part) in enumerate(lookups()):
            ask(connection, sql.replace("name", f"name as n{turn}{PADDING}"), part)
            if turn >= SHAPES_TO_FILL or turn % 10 == 0:
                yield None

    def transactions(self) -> Turns:
        connection = agent()
        for turn in count():
            ask(connection, "begin", "BEGIN")
            ask(connection, f"set application_name = 'turn {turn}'", "SET")
            ask(connection, f"savepoint s{turn}", "SAVEPOINT")
            ask(connection, f"declare c{turn} cursor for table accounts", "DECLARE")
            # A reload of its policy ends a cursor.
            ask(connection, f"fetch 20 from c{turn}", "FETCH 20", "C40001")
            yield ask(connection, "commit", "COMMIT", "ROLLBACK")

    def streams(self) -> Turns:
        connection = agent()
        while True:
            yield ask(connection, "select * from accounts limit 3000", "SELECT 3000")
            yield ask(connection, "select id from accounts", "C54000")

    def refusals(self) -> Turns:
        connection = agent()
        for turn in count():
            yield ask(connection, f"delete from accounts as a{turn}", "C25006")
            yield ask(connection, f"select pg_read_file('{turn}')", "C42501")
            yield ask(connection, f"selec {turn}", "C42601")
            yield ask(connection, f"select {turn} / 0", "C22012")
            yield ask(connection, f"select from missing{turn}", "C42P01")

    def observed_reads(self) -> Turns:
        connection = log_in("watched")
        for sql, part in lookups():
            yield ask(connection, sql, part)

    def logins(self) -> Turns:
        for sql, part in lookups():
            with closing(agent()) as connection:
                ask(connection, sql, part)
            yield None

    def failed_logins(self) -> Turns:
        for turn in count():
            try:
                log_in(f"stranger{turn}")
            except SystemExit as refusal:
                yield expect(str(refusal).encode(), "C28P01")
            else:
                raise AssertionError("a stranger logged in")

    def json_calls(self) -> Turns:
        for sql, part in lookups():
            with closing(doors.Json()) as door:
                yield call(door, "query", part, sql=sql)
                yield call(door, "read_rows", '"next"', **{"from": "accounts"}, page={"size": 20})
                yield call(door, "describe_tables", "balance", table="accounts")
                yield call(door, "query", "25006", sql="delete from accounts")

    def mcp_calls(self) -> Turns:
        door = doors.Mcp()
        for sql, part in lookups():
            yield call(door, "query", part, sql=sql)

    def mcp_sessions(self) -> Turns:
        client = {"name": "soak", "version": "1"}
        params = {"protocolVersion": doors.REVISION, "capabilities": {}, "clientInfo": client}
        hello = json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
        while True:
            with closing(doors.Listing()) as door:
                expect(door.exchange(door.post("mcp", hello.encode()))[1], "serverInfo")
                call(door, "", "read_rows")
            yield None

    def timeouts(self) -> Turns:
        connection = log_in("hasty")
        while True:
            # On a busy machine the time can run out before a backend is open.
            yield ask(connection, NAP, "C57014", "C53300")

    def cancels(self) -> Turns:
        connection = agent()
        cancel = wire.message(b"", struct.pack("!i", CANCEL_REQUEST) + connection.key)
        while True:
            connection.socket.sendall(wire.simple(NAP))
            time.sleep(0.3)
            with socket.create_connection(connection.socket.getpeername()) as other:
                other.sendall(cancel)
                other.recv(1)
            # On a busy machine the cancel can overtake its statement, which then runs to its end.
            answer = connection.ask(b"")
            if b"SELECT 1" not in answer:
                yield expect(answer, "C57014")

    def departures(self) -> Turns:
        """Clients that leave in the middle of a statement, at both doors."""
        while True:
            with closing(agent()) as connection, closing(doors.Json()) as door:
                connection.socket.sendall(wire.simple(NAP))
                door.socket.sendall(door.encode("query", json.dumps({"sql": NAP})))
                time.sleep(0.1)
            yield None

    def guarded_writes(self) -> Turns:
        connection = log_in("scribe")
        for turn in count():
            update = f"update accounts set balance = balance + 1 where id = {turn % 10000 + 1}"
            yield ask(
                connection, f"select * from pgleash.propose_and_commit('{update}')", "committed"
            )

    def minted_credentials(self) -> Turns:
        """Half are revoked, and the others expire."""
        for turn, (sql, part) in enumerate(lookups()):
            minted = operate("agent/mint", ttl="30s", label=f"run {turn}")
            with closing(log_in(minted["user"], minted["password"])) as connection:
                ask(connection, sql, part)
            with closing(doors.Json()) as door:
                door.token = minted["token"]
                call(door, "query", part, sql=sql)
            if turn % 2:
                operate(f"{minted['user']}/revoke")
            yield None

    def console_visits(self) -> Turns:
        form = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Origin": f"http://{HTTP.netloc}",
        }
        cookie, _ = request("POST", "/console/login", f"token={SECRET}", form)
        while True:
            expect(request("GET", "/console/agents", "", {"Cookie": cookie})[1], "scribe")
            request("GET", "/readyz", "", {})
            with closing(log_in("keeper", database="pgbouncer")) as connection:
                ask(connection, "show clients", "keeper")
            yield None

    def reloads(self) -> Turns:
        """Each changes a limit."""
        config, draft = Path("pgleash.toml"), Path("pgleash.toml.new")
        text = config.read_text()
        for turn in count():
            draft.write_text(text.replace("max_rows = 5000", f"max_rows = {5000 + turn % 1000}"))
            draft.replace(config)
            os.kill(self.pid, signal.SIGHUP)
            yield None
