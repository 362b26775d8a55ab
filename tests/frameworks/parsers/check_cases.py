"""Runs the job's parse.py on each of cases.json, and notes what it refuses or reads otherwise."""

import json
import os
import sys
import traceback
from pathlib import Path

from parse import parse


def fault_in(case):
    os.environ.update(case["variables"], WORLD_SIZE="8", RANK="0")
    sys.argv = case["argv"]
    sys.path[:0] = case["variables"]["PYTHONPATH"].split(":")
    try:
        settings = parse()
    except (Exception, SystemExit):
        return traceback.format_exc()[-600:]
    wrong = {name: value for name, value in settings.items()
             if case["config"].get(name) not in (None, value)}
    return wrong and f"it reads {wrong}"


def main():
    for case in json.loads(Path("cases.json").read_text()):
        if os.fork() == 0:
            if fault := fault_in(case):
                with open(os.environ["SPY_NOTES"], "a") as notes:
                    what = case["trial"] or f"the winner {case['config']}"
                    print(json.dumps(f"{what}: {fault}"), file=notes)
            os._exit(0)
        assert os.wait()[1] == 0


main()
