"""same_summary.py KEYWAY_TRACE: fails unless each stored trace reads as it did when released.

tinynet wrote each trace, and the same commit's keyway-trace wrote the CSV beside it. The JSON trace
is from commit dced04a, and the .pftrace files are from fc86087.
"""

import csv
import math
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
OPTIONS = ["--format=csv", "--group-by=overload,shapes,graph"]

for name in ["format1.json.gz", "format1_export.pftrace", "format1_stream.pftrace"]:
    command = [sys.argv[1], "summary", HERE / name, *OPTIONS]
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not output.stderr, output.stderr
    released = list(csv.reader((HERE / f"{name.split('.')[0]}.csv").read_text().splitlines()))
    today = list(csv.reader(output.stdout.splitlines()))

    # New columns may follow the released ones, which must keep their places.
    for old_row, new_row in zip(released, today, strict=True):
        for column, old, new in zip(released[0], old_row, new_row[: len(old_row)], strict=True):
            assert old == new or math.isclose(float(old), float(new)), (name, old_row[0], column)
    print(f"released: all {len(released) - 1} rows of {name} are the same")
