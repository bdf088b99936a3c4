"""A served manager in a folder of its own, and its share of the machine."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import tunery


@dataclass
class Served:
    home: Path
    client: tunery.Client
    process: psutil.Process

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def share_of_a_core(self, seconds: float) -> float:
        self.process.cpu_percent()
        time.sleep(seconds)
        return self.process.cpu_percent() / 100


@contextmanager
def served(**local: Any) -> Iterator[Served]:
    """`local` has the local worker's settings. Its studies are stopped at the end."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.yaml").write_text(json.dumps({"workers": {"local": {"kind": "local", **local}}}))
        command = [sys.executable, "-m", "tunery_cli", "serve", "--listen", "127.0.0.1:0", "--log-level", "warning"]
        with subprocess.Popen(command, env=os.environ | {"TUNERY_HOME": home}, stdout=subprocess.PIPE, text=True) as it:
            try:
                address = it.stdout.readline().split()[-1]
                with tunery.connect(address, token=Path(home, "token").read_text().strip()) as client:
                    try:
                        yield Served(Path(home), client, psutil.Process(it.pid))
                    finally:
                        busy = [study for study in client.list_studies() if study.last_status.needs_driver]
                        for study in sorted(busy, key=lambda study: study.last_status.jobs):
                            study.stop()
                        for study in busy:
                            study.wait()
            finally:
                it.terminate()


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_and_worst(values: list[float]) -> tuple[float, float]:
    """The worst is the 95th percentile."""
    return statistics.median(values), statistics.quantiles(values, n=20)[-1]
