"""same_summary.py KEYWAY_TRACE: fails unless a trace of format 1 reads as it did when released.

The example of commit dced04a wrote format1.json.gz, and its keyway-trace wrote format1.csv.
"""

import csv
import math
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
options = ["--format=csv", "--group-by=overload,shapes,graph"]
command = [sys.argv[1], "summary", HERE / "format1.json.gz", *options]
output = subprocess.run(command, capture_output=True, text=True, check=True)
assert not output.stderr, output.stderr
released = list(csv.reader((HERE / "format1.csv").read_text().splitlines()))
today = list(csv.reader(output.stdout.splitlines()))

# New columns may follow the released ones, which must keep their places.
for old_row, new_row in zip(released, today, strict=True):
    for column, old, new in zip(released[0], old_row, new_row[: len(old_row)], strict=True):
        assert old == new or math.isclose(float(old), float(new)), (old_row[0], column, old, new)
print(f"released: all {len(released) - 1} rows of a format 1 trace are the same")
