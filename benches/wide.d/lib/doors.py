"""The ways in. Each can `encode` a request, `exchange` it, and `decode` the answer to (whether it failed, its bytes).

Only `exchange` is timed. proxy.sh puts the addresses in the environment.
"""

import json
import socket
import subprocess
from os import environ
from pathlib import Path
from urllib.parse import urlsplit

import wire

TOKEN_FILE = "pgleash.secrets/agent.token"
REVISION = "2025-11-25"
STANDALONE = ["--config", "pgleash.toml", "--agent", "agent"]


class Wire:
    """Each line of the request is a statement, with a round trip of its own."""

    def __init__(self, dsn, params):
        self.connection, self.params = wire.Connection(dsn), params

    def encode(self, _tool, text):
        lines = text.splitlines()
        return [wire.simple(sql) if self.params is None else wire.extended(sql, self.params) for sql in lines]

    def exchange(self, request):
        return [self.connection.ask(statement) for statement in request]

    def decode(self, answers):
        data = b"".join(answers)
        errors = [body for kind, body in wire.messages(data) if kind == b"E"]
        return bool(errors), errors[0] if errors else data

    def close(self):
        self.connection.close()


class Login(Wire):
    """A new connection for each request."""

    def __init__(self, dsn):
        self.dsn, self.params = dsn, None

    def exchange(self, request):
        self.connection = wire.Connection(self.dsn)
        answers = super().exchange(request)
        self.connection.close()
        return answers

    def close(self):
        pass


def tool_call(tool, arguments):
    params = f'{{"name":"{tool}","arguments":{arguments}}}'
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'.encode()


def tool_result(answer):
    result = json.loads(answer).get("result")
    if result is None:
        return True, answer
    return result.get("isError", False), result["content"][0]["text"].encode()


class Json:
    def __init__(self):
        self.url, self.token = urlsplit(environ["WIDE_URL"]), Path(TOKEN_FILE).read_text().strip()
        self.socket = socket.create_connection((self.url.hostname, self.url.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def post(self, path, body):
        return (
            f"POST {self.url.path}/{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            f"Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {REVISION}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body

    def encode(self, tool, arguments):
        return self.post(f"tools/{tool}", arguments.encode())

    def exchange(self, request):
        self.socket.sendall(request)
        status = self.input.readline().split()[1]
        headers = dict(line.lower().split(b":", 1) for line in iter(self.input.readline, b"\r\n"))
        return status != b"200", self.input.read(int(headers[b"content-length"]))

    def decode(self, answer):
        return answer

    def close(self):
        self.input.close()
        self.socket.close()


class Mcp(Json):
    def encode(self, tool, arguments):
        return self.post("mcp", tool_call(tool, arguments))

    def decode(self, answer):
        return answer if answer[0] else tool_result(answer[1])


class Listing(Json):
    """MCP's tools/list, whatever the request."""

    def encode(self, _tool, _arguments):
        return self.post("mcp", b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}')


class Stdio:
    """`pgleash mcp`, running alone."""

    def __init__(self):
        command = [environ["WIDE_PGLEASH"], "mcp", *STANDALONE]
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        params = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "wide", "version": "1"}}
        self.exchange(json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}).encode() + b"\n")
        self.server.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def encode(self, tool, arguments):
        return tool_call(tool, arguments.replace("\n", " ")) + b"\n"

    def exchange(self, request):
        self.server.stdin.write(request)
        self.server.stdin.flush()
        return self.server.stdout.readline()

    def decode(self, answer):
        return tool_result(answer)

    def close(self):
        self.server.communicate()


class Cli:
    """A run of `pgleash call` for each request."""

    def __init__(self, options):
        self.options = options

    def encode(self, tool, arguments):
        return [environ["WIDE_PGLEASH"], "call", tool, "-", *self.options], arguments.encode()

    def exchange(self, request):
        return subprocess.run(request[0], input=request[1], stdout=subprocess.PIPE, check=False)

    def decode(self, run):
        return run.returncode != 0, run.stdout

    def close(self):
        pass


def open_door(name, params):
    return {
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
    }[name]()
