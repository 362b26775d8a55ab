"""Notes how the job was started, and logs steps of one speed."""

import json
import os
import sys

if os.environ.get("RANK", "0") == "0":
    with open(os.environ["SPY_NOTES"], "a") as notes:
        print(json.dumps({"trial": os.environ.get("PARTUNE_TRIAL"), "argv": sys.argv,
                          "variables": dict(os.environ)}), file=notes)
    for step in range(1, 40):
        print(f"step {step} | {os.environ['METRIC']}: 100.0")
