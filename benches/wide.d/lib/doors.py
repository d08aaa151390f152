"""The ways in. Each can `encode` a request, `exchange` it, and `decode` the answer.

Only `exchange` is timed. proxy.sh puts the addresses in the environment.
"""

import json
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from os import environ
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit

import wire

TOKEN_FILE = "pgleash.secrets/agent.token"
REVISION = "2025-11-25"
STANDALONE = ["--config", "pgleash.toml", "--agent", "agent"]

Request = TypeVar("Request")
Answer = TypeVar("Answer")
# Whether the call failed, and the bytes of its answer.
Outcome = tuple[bool, bytes]
# A command line and its standard input.
Invocation = tuple[list[str], bytes]


class Steps(ABC, Generic[Request, Answer]):
    @abstractmethod
    def encode(self, tool: str, text: str, /) -> Request: ...

    @abstractmethod
    def exchange(self, request: Request, /) -> Answer: ...

    @abstractmethod
    def decode(self, answer: Answer, /) -> Outcome: ...

    def call(self, tool: str, text: str) -> tuple[float, Outcome]:
        """The seconds that the exchange took, and its outcome."""
        request = self.encode(tool, text)
        began = time.perf_counter()
        answer = self.exchange(request)
        elapsed = time.perf_counter() - began
        return elapsed, self.decode(answer)


class Wire(Steps[list[bytes], list[bytearray]]):
    """Each line of the request is a statement, with a round trip of its own."""

    def __init__(self, dsn: str, params: list[str] | None) -> None:
        self.connection, self.params = wire.Connection(dsn), params

    def encode(self, _tool: str, text: str) -> list[bytes]:
        lines = text.splitlines()
        if self.params is None:
            return [wire.simple(sql) for sql in lines]
        return [wire.extended(sql, self.params) for sql in lines]

    def exchange(self, request: list[bytes]) -> list[bytearray]:
        return [self.connection.ask(statement) for statement in request]

    def decode(self, answers: list[bytearray]) -> Outcome:
        data = b"".join(answers)
        errors = [body for kind, body in wire.messages(data) if kind == b"E"]
        return bool(errors), errors[0] if errors else data

    def close(self) -> None:
        self.connection.close()


class Login(Wire):
    """A new connection for each request."""

    def __init__(self, dsn: str) -> None:
        self.dsn, self.params = dsn, None

    def exchange(self, request: list[bytes]) -> list[bytearray]:
        self.connection = wire.Connection(self.dsn)
        answers = super().exchange(request)
        self.connection.close()
        return answers

    def close(self) -> None:
        pass


def tool_call(tool: str, arguments: str) -> bytes:
    params = f'{{"name":"{tool}","arguments":{arguments}}}'
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'.encode()


def tool_result(answer: bytes) -> Outcome:
    result = json.loads(answer).get("result")
    if result is None:
        return True, answer
    return result.get("isError", False), result["content"][0]["text"].encode()


class Json(Steps[bytes, Outcome]):
    def __init__(self) -> None:
        self.url, self.token = urlsplit(environ["WIDE_URL"]), Path(TOKEN_FILE).read_text().strip()
        assert self.url.port is not None
        self.socket = socket.create_connection((self.url.hostname, self.url.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def post(self, path: str, body: bytes) -> bytes:
        return (
            f"POST {self.url.path}/{path} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.token}\r\n"
            f"Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {REVISION}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body

    def encode(self, tool: str, arguments: str) -> bytes:
        return self.post(f"tools/{tool}", arguments.encode())

    def exchange(self, request: bytes) -> Outcome:
        self.socket.sendall(request)
        status = self.input.readline().split()[1]
        headers = dict(line.lower().split(b":", 1) for line in iter(self.input.readline, b"\r\n"))
        return status != b"200", self.input.read(int(headers[b"content-length"]))

    def decode(self, answer: Outcome) -> Outcome:
        return answer

    def close(self) -> None:
        self.input.close()
        self.socket.close()


class Mcp(Json):
    def encode(self, tool: str, arguments: str) -> bytes:
        return self.post("mcp", tool_call(tool, arguments))

    def decode(self, answer: Outcome) -> Outcome:
        return answer if answer[0] else tool_result(answer[1])


class Listing(Json):
    """MCP's tools/list, whatever the request."""

    def encode(self, _tool: str, _arguments: str) -> bytes:
        return self.post("mcp", b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}')


class Stdio(Steps[bytes, bytes]):
    """`pgleash mcp`, running alone."""

    def __init__(self) -> None:
        command = [environ["WIDE_PGLEASH"], "mcp", *STANDALONE]
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.server.stdin is not None and self.server.stdout is not None
        self.output, self.input = self.server.stdin, self.server.stdout
        client = {"name": "wide", "version": "1"}
        params = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": client}
        initialize = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
        self.exchange(json.dumps(initialize).encode() + b"\n")
        self.output.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def encode(self, tool: str, arguments: str) -> bytes:
        return tool_call(tool, arguments.replace("\n", " ")) + b"\n"

    def exchange(self, request: bytes) -> bytes:
        self.output.write(request)
        self.output.flush()
        return self.input.readline()

    def decode(self, answer: bytes) -> Outcome:
        return tool_result(answer)

    def close(self) -> None:
        self.server.communicate()


class Cli(Steps[Invocation, subprocess.CompletedProcess[bytes]]):
    """A run of `pgleash call` for each request."""

    def __init__(self, options: list[str]) -> None:
        self.options = options

    def encode(self, tool: str, arguments: str) -> Invocation:
        return [environ["WIDE_PGLEASH"], "call", tool, "-", *self.options], arguments.encode()

    def exchange(self, request: Invocation) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(request[0], input=request[1], stdout=subprocess.PIPE, check=False)

    def decode(self, run: subprocess.CompletedProcess[bytes]) -> Outcome:
        return run.returncode != 0, run.stdout

    def close(self) -> None:
        pass


Door = Wire | Json | Stdio | Cli


def open_door(name: str, params: list[str] | None) -> Door:
    openers: dict[str, Callable[[], Door]] = {
        "direct": lambda: Wire(environ["WIDE_DIRECT"], params),
        "simple": lambda: Wire(environ["WIDE_AGENT"], None),
        "extended": lambda: Wire(environ["WIDE_AGENT"], params or []),
        "login": lambda: Login(environ["WIDE_AGENT"]),
        "mcp": Mcp,
        "mcp-list": Listing,
        "json": Json,
        "stdio": Stdio,
        "cli": lambda: Cli(["--url", environ["WIDE_URL"] + "/mcp", "--token-file", TOKEN_FILE]),
        "cli-alone": lambda: Cli(STANDALONE),
    }
    return openers[name]()
