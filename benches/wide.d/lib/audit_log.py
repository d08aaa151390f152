"""audit_log.py FOLDER LINES AGENTS: makes the audit log in FOLDER that long.

The format is that of docs/audit.md. The proxy would take many minutes to write as much. Line N is
dated N hundredths of a second into 2026. The agents take turns to read by key, under 100 shapes;
one line in 100,000 is a refused write.
"""

import json
import sys
import time
from hashlib import sha256
from pathlib import Path
from typing import TypedDict

NEW_YEAR, A_SECOND, A_FILE, RARE = 1767225600, 100, 25_000, 100_000
LINE = (
    '{"time":"%%s.%06dZ","event":"statement","outcome":%s,"agent":"agent%%d","database":"bench",'
    '"door":"wire","sql":"%s","params":[],%s,"connection":7,"client":"127.0.0.1:50000",'
    '"server":"primary","v":1,"seq":%%d'
)
READ = "select name, balance as b%d from accounts where id = %%d"
READS = [
    (LINE % (n * 10_000, '"ok","rule":null', READ % n, '"rows":1,"bytes":31,"ms":0.125')).encode()
    for n in range(A_SECOND)
]
WRITE = "delete from accounts where id = %d"
WRITE_RESULT = '"rows":0,"bytes":0,"ms":0.04,"code":"25006"'
REFUSAL = (LINE % (0, '"refused","rule":"read_only"', WRITE, WRITE_RESULT)).encode()


class Head(TypedDict):
    seq: int
    hash: str


folder, wanted, agents = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
folder.mkdir(exist_ok=True)
checkpoint = folder / "checkpoint.json"
origin: Head = {"seq": 0, "hash": "0" * 64}
head: Head = json.loads(checkpoint.read_text())["head"] if checkpoint.exists() else origin
seq, link = head["seq"], head["hash"].encode()
while seq < wanted:
    parts: list[bytes] = []
    for second in range(seq // A_SECOND, (seq + A_FILE) // A_SECOND):
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(NEW_YEAR + second)).encode()
        for template in READS if seq % RARE else [REFUSAL, *READS[1:]]:
            seq += 1
            covered = template % (stamp, (seq - 1) % agents + 1, seq, seq)
            link = sha256(link + covered).hexdigest().encode()
            parts += covered, b',"hash":"', link, b'"}\n'
    (folder / f"audit.{seq:012}.jsonl").write_bytes(b"".join(parts))
(folder / "audit.jsonl").touch()
head = {"seq": seq, "hash": link.decode()}
checkpoint.write_text(json.dumps({"v": 1, "base": origin, "head": head}))
