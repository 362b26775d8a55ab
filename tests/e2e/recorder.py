"""Stands in for any framework's script: it records what it was given and prints a metric.

The first worker of each node appends to record.jsonl its arguments, its environment and the text of
every JSON or YAML file that they lead to. METRIC in the environment is the label to print.
"""

import json
import os
import re
import sys
from pathlib import Path


def read_files(text, found):
    for name in re.findall(r'[^"=\n]+\.(?:json|ya?ml)\b', text):
        if Path(name).is_file() and Path(name).name not in found:
            found[Path(name).name] = Path(name).read_bytes().decode(errors="replace")
            read_files(found[Path(name).name], found)
    return found


if os.environ["LOCAL_RANK"] == "0":
    files = read_files("\n".join([*sys.argv[1:], os.environ.get("ALSO_READ", "")]), {})
    with open("record.jsonl", "a") as record:
        print(json.dumps({"argv": sys.argv[1:], "env": dict(os.environ), "files": files}),
              file=record)
    for step in range(1, 9):
        print(f"step {step} | {os.environ.get('METRIC', 'ips')}: 100.0")
