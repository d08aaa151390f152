"""Paces the soak's load, samples the proxy and judges the samples: soak.py PID MINUTES."""

import os
import socket
import statistics
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from soak_load import Activity, Load

# How much the last third of the samples after the warm-up may exceed the first.
SPARE_MEMORY = 0.03
SPARE_DESCRIPTORS = 4
SAMPLES = 360


class Sample(NamedTuple):
    # In MB. The rest of resident memory is the binary, which the kernel pages in and out.
    heap: float
    resident: float
    descriptors: int
    threads: int


def sample(pid: int) -> Sample:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    heap, resident = (int(status[key].split()[0]) * 1024 / 1e6 for key in ("RssAnon", "VmRSS"))
    return Sample(heap, resident, len(os.listdir(f"/proc/{pid}/fd")), int(status["Threads"]))


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def repeat(activity: Activity, rate: float, done: Counter[str], failed: threading.Event) -> None:
    """Makes up at most a second of lost time, so that a stall is not followed by a flood."""
    due = time.monotonic()
    try:
        for _ in activity():
            done[activity.__name__] += 1
            due = max(due + 1 / rate, time.monotonic() - 1)
            time.sleep(max(0, due - time.monotonic()))
    except SystemExit:
        # A thread reports any other exception itself.
        traceback.print_exc()
    finally:
        failed.set()


def judge(samples: list[Sample]) -> list[str]:
    third = len(samples) // 3
    thirds = [samples[:third], samples[third:-third], samples[-third:]]
    medians = [Sample(*map(statistics.median_low, zip(*part))) for part in thirds]
    print("\n| After the warm-up, median | First third | Second | Last | Highest |")
    print("|---|---|---|---|---|")
    labels = ["Anonymous memory, MB", "Resident memory, MB", "Descriptors", "Threads"]
    for label, *figures in zip(labels, *medians, map(max, zip(*samples))):
        print(f"| {label} |", *(f"{round(figure, 1)} |" for figure in figures))
    first, _, last = medians
    grown = {
        "memory": last.heap > first.heap * (1 + SPARE_MEMORY),
        "descriptors": last.descriptors > first.descriptors + SPARE_DESCRIPTORS,
    }
    return [name for name, has_grown in grown.items() if has_grown]


def main(pid: int, seconds: int) -> None:
    socket.setdefaulttimeout(60)
    warm_up = seconds / 3
    done, failed, began = Counter[str](), threading.Event(), time.monotonic()
    for activity, rate in Load(pid).rates().items():
        threading.Thread(target=repeat, args=(activity, rate, done, failed), daemon=True).start()
    samples = []
    while (elapsed := time.monotonic() - began) < seconds:
        if failed.wait(seconds / SAMPLES):
            raise SystemExit("a request did not get the answer that it should")
        now = sample(pid)
        print(f"{elapsed:.0f} s: {now.heap:.1f} MB, {now.descriptors} descriptors", file=sys.stderr)
        if elapsed >= warm_up:
            samples.append(now)

    print(f"The proxy used {processor_seconds(pid) / seconds:.0%} of a core for these turns:")
    print(", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in done.most_common()))
    if grown := judge(samples):
        raise SystemExit(f"not flat: {' and '.join(grown)}")


if __name__ == "__main__":
    main(int(sys.argv[1]), 60 * int(sys.argv[2]))
