"""A Postgres client that only moves bytes while it is timed.

pgbench cannot check answers, or bind large values.
"""

import base64
import hashlib
import hmac
import secrets
import socket
import struct
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

READY = b"Z\0\0\0\5"


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!i", len(body) + 4) + body


def messages(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at < len(data):
        end = at + 1 + int.from_bytes(data[at + 1 : at + 5], "big")
        yield data[at : at + 1], data[at + 5 : end]
        at = end


def simple(sql: str) -> bytes:
    return message(b"Q", sql.encode() + b"\0")


def extended(sql: str, params: list[str]) -> bytes:
    values = b"".join(struct.pack("!i", len(value)) + value for value in map(str.encode, params))
    bind = message(b"B", b"\0\0" + struct.pack("!HH", 0, len(params)) + values + b"\0\0")
    run = message(b"D", b"P\0") + message(b"E", bytes(5)) + message(b"S")
    return message(b"P", b"\0" + sql.encode() + b"\0\0\0") + bind + run


class Connection:
    def __init__(self, dsn: str) -> None:
        url = urlsplit(dsn)
        assert url.port is not None and url.password is not None
        self.socket = socket.create_connection((url.hostname, url.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        startup = f"\0\3\0\0user\0{url.username}\0database\0{url.path[1:]}\0\0"
        self.socket.sendall(message(b"", startup.encode()))
        self.prove(unquote(url.password).encode())
        while (reply := self.receive())[0] != b"Z":
            if reply[0] == b"K":
                self.key = reply[1]

    def receive(self) -> tuple[bytes, bytes]:
        kind, length = struct.unpack("!ci", self.input.read(5))
        body = self.input.read(length - 4)
        if kind == b"E":
            raise SystemExit(f"the login failed: {body!r}")
        return kind, body

    def prove(self, password: bytes) -> None:
        self.receive()
        first = b"n=,r=" + secrets.token_hex(12).encode()
        initial = b"SCRAM-SHA-256\0" + struct.pack("!i", len(first) + 3) + b"n,," + first
        self.socket.sendall(message(b"p", initial))
        challenge = self.receive()[1][4:]
        nonce, salt, rounds = (field[2:] for field in challenge.split(b","))
        salted = hashlib.pbkdf2_hmac("sha256", password, base64.b64decode(salt), int(rounds))
        key, last = hmac.digest(salted, b"Client Key", "sha256"), b"c=biws,r=" + nonce
        transcript = b",".join([first, challenge, last])
        mask = hmac.digest(hashlib.sha256(key).digest(), transcript, "sha256")
        proof = bytes(a ^ b for a, b in zip(key, mask))
        self.socket.sendall(message(b"p", last + b",p=" + base64.b64encode(proof)))

    def ask(self, request: bytes) -> bytearray:
        """No value in these benchmarks looks like ReadyForQuery, so finding it needs no parsing."""
        self.socket.sendall(request)
        answer = bytearray()
        while answer[-6:-1] != READY:
            chunk = self.socket.recv(65536)
            if not chunk:
                raise SystemExit(f"the connection closed after: {bytes(answer[-500:])!r}")
            answer += chunk
        return answer

    def close(self) -> None:
        self.socket.sendall(message(b"X"))
        self.input.close()
        self.socket.close()
