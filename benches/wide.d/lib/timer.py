"""Sends the request on standard input through each door in turn, and prints the median in ms.

The request is SQL, or a tool's arguments. Each time, `@N` in it becomes a number that was never
sent before, and `@I` counts from 1.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from contextlib import closing
from typing import TextIO

from doors import Door, Wire, open_door

# Calls go on for this long, and until there are enough for a median, unless those few take long.
SECONDS, FEWEST, PATIENCE = 0.1, 5, 0.4
# A first call that takes longer is the only one.
SLOW = 1


class Options:
    doors: str
    expected: str
    tool: str | None
    params: TextIO | None
    refused: bool


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("doors", help="names from doors.py, with commas between")
parser.add_argument("expected", help="text that each answer must contain")
parser.add_argument("--tool", help="the tool whose arguments the request is")
parser.add_argument(
    "--params", type=argparse.FileType(), help="a file with the SQL's parameters, one a line"
)
parser.add_argument(
    "--refused", action="store_true", help="each answer must be an error; otherwise none may be"
)
options = parser.parse_args(namespace=Options())
request = sys.stdin.read().strip()
params = options.params.read().splitlines() if options.params else None
counter = itertools.count(1)


def time_call(name: str, door: Door) -> float:
    text = request.replace("@N", str(time.monotonic_ns())).replace("@I", str(next(counter)))
    if not options.tool and not isinstance(door, Wire):
        text = json.dumps({"sql": text, "params": params or []})
    elapsed, (failed, answer) = door.call(options.tool or "query", text)
    if failed != options.refused or options.expected.encode() not in answer:
        sys.exit(f"{name}: expected {options.expected[:100]}, but got {answer[:600]!r}")
    return elapsed


def median_seconds(name: str) -> float:
    with closing(open_door(name, params)) as door:
        # The first call may have to wait for a backend, or for a server that runs alone to start.
        first = time_call(name, door)
        if first > SLOW and name != "stdio":
            return first
        times: list[float] = []
        began = time.monotonic()
        while time.monotonic() - began < (SECONDS if len(times) >= FEWEST else PATIENCE):
            times.append(time_call(name, door))
        return statistics.median(times)


for door_name in options.doors.split(","):
    print(door_name, f"{median_seconds(door_name) * 1000:.3f}")
