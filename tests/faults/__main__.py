import argparse
import contextlib
import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.faults.postgres import Postgres
from tests.faults.storm import Storm, plan

SHOWN = 5
DEFENCES = ["request-ids", "fencing", "removed-jobs", "slots", "read-only-copies"]

parser = argparse.ArgumentParser(prog="python -m tests.faults", description="Runs studies under faults.")
parser.add_argument("--faults", type=int, default=500)
parser.add_argument("--seed", type=int, default=1, help="fixes the faults and their order, but not their timing")
parser.add_argument("--without", choices=DEFENCES, default="", help="take a defence out")
options = parser.parse_args()
logging.getLogger("tunery").setLevel(logging.ERROR)  # The clients warn of what the test does on purpose.

folder, start = Path(tempfile.mkdtemp(prefix="tunery-faults-")), time.monotonic()
with contextlib.closing(Postgres()) as server:
    report = Storm(server, folder, options.seed, options.without).run(plan(options.faults, options.seed))
print(f"{report.faults.total()} faults in {time.monotonic() - start:.0f} s, with seed {options.seed}")
for name, count in [*report.faults.most_common(), *report.work.items()]:
    print(f"{count:7} {name}")
for promise, lines in report.breaches.items():
    print(f"BROKEN, {len(lines)} times: {promise}", *lines[:SHOWN], sep="\n    ")
if report.breaches:
    sys.exit(f"the ledgers and the managers' log are in {folder}")
shutil.rmtree(folder)
print("every promise held")
