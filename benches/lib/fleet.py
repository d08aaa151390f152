"""Acts on the second proxy, and times the end of a statement on the first.

fleet.py FIRST_DSN SECOND_PORT SECOND_HTTP_PORT OPERATOR_TOKEN
"""

import json
import random
import socket
import statistics
import struct
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from urllib.parse import urlsplit

from wire import Connection, message, simple

ROUNDS = 50
CANCEL_REQUEST = 80877102
dsn, port, http_port, token = sys.argv[1:]
first = urlsplit(dsn)


def operate(path: str) -> dict[str, str]:
    http = HTTPConnection("127.0.0.1", int(http_port))
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    http.request("POST", f"/operator/agents/{path}", "{}", headers)
    answer: dict[str, str] = json.load(http.getresponse())
    return answer


def revoke(_: Connection, user: str) -> None:
    operate(f"{user}/revoke")


def cancel(connection: Connection, _: str) -> None:
    with socket.create_connection(("127.0.0.1", int(port))) as astray:
        astray.sendall(message(b"", struct.pack("!i", CANCEL_REQUEST) + connection.key))


def milliseconds(act: Callable[[Connection, str], None], code: bytes) -> float:
    run = operate(f"{first.username}/mint")
    address = f"127.0.0.1:{first.port}{first.path}"
    connection = Connection(f"postgres://{run['user']}:{run['password']}@{address}")
    connection.socket.sendall(simple("select pg_sleep(10)"))
    # Out of step with the proxies' rounds.
    time.sleep(0.1 + random.random() / 5)
    began, answer = time.monotonic(), b""
    act(connection, run["user"])
    while code not in answer:
        chunk = connection.socket.recv(4096)
        if not chunk or b"SELECT 1" in chunk:
            raise SystemExit(f"the statement ended with: {answer + chunk!r}")
        answer += chunk
    return (time.monotonic() - began) * 1000


print("| From one proxy to another | Median, ms | Slowest, ms |\n|---|---|---|")
for name, act, code in [("A revocation", revoke, b"C28000"), ("A cancel", cancel, b"C57014")]:
    times = [milliseconds(act, code) for _ in range(ROUNDS)]
    print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |")
