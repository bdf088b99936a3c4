"""Opens one large study in tunery's dashboard and in optuna-dashboard, in turns, and then a very long curve."""

import argparse
import math
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import grpc
import optuna
import psutil
import sqlalchemy as sa
from playwright.sync_api import Browser, Page, Response, sync_playwright

import tunery
from tunery.v1 import manager_pb2, resources_pb2
from tunery.v1.manager_pb2_grpc import ManagerServiceStub

BIN = Path(sys.executable).parent
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    # Neither page may wait for, or reach, anything but its own server.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NAMES = [f"x{index}" for index in range(5)]
STUDY = {
    "objective": {"metric": "loss", "goal": "minimize"},
    "parameters": {name: {"type": "float", "min": -5, "max": 5} for name in NAMES},
    "algorithm": "random",
}
WINDOW = 30
"""Seconds over which bytes are counted. optuna-dashboard asks for news every 10."""
PATIENCE = 600

SHOWS = """([selector, last]) => {
    const plot = document.querySelector(selector);
    return Boolean(plot?.querySelector(".point") && plot.data.some(trace => trace.x?.includes(last)));
}"""
PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


@dataclass
class Side:
    url: str
    history: str
    """Selects its plot of each trial's value."""
    first_number: int
    add: Callable[[dict[str, float], float], object]
    token: str = ""


def result(draw: random.Random) -> tuple[dict[str, float], float]:
    point = {name: draw.uniform(-5, 5) for name in NAMES}
    return point, sum(value**2 for value in point.values())


@contextmanager
def serving(command: str, *arguments: str) -> Iterator[int]:
    """`{port}` in an argument is a free port, on which the command is to listen."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    whole = [str(BIN / command), *(argument.replace("{port}", str(port)) for argument in arguments)]
    with subprocess.Popen(whole, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None, f"{command} did not start"
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def until(page: Page, script: str, argument: object = None) -> None:
    """Playwright's own wait needs `eval`, which tunery's page forbids."""
    deadline = time.monotonic() + PATIENCE
    while not page.evaluate(script, argument):
        assert time.monotonic() < deadline, f"{page.url} never showed it"
        page.wait_for_timeout(50)
    page.evaluate(PAINTED)


@contextmanager
def fresh_page(browser: Browser, url: str, token: str) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        if token:
            context.request.post(url.partition("#")[0] + "session", data={"token": token})
        yield context.new_page()


def settle() -> None:
    """Until both servers have finished what the last visit began, such as estimating importance."""
    while any(child.cpu_percent(0.5) > 10 for child in psutil.Process().children()):
        pass


def seconds_to_open(page: Page, side: Side, trials: int) -> float:
    start = time.perf_counter()
    page.goto(side.url, wait_until="commit")
    until(page, SHOWS, [side.history, trials - 1 + side.first_number])
    return time.perf_counter() - start


def traffic(browser: Browser, side: Side, trials: int, added: tuple[dict[str, float], float]) -> dict[str, float]:
    """Bytes are those of all replies' bodies, uncompressed."""
    sizes: list[int] = []
    with fresh_page(browser, side.url, side.token) as page:
        session = page.context.new_cdp_session(page)
        session.on("Network.dataReceived", lambda event: sizes.append(event["dataLength"]))
        session.send("Network.enable")
        seconds_to_open(page, side, trials)
        settle()
        page.wait_for_timeout(WINDOW * 1000)
        sizes.clear()
        page.wait_for_timeout(WINDOW * 1000)
        quiet, start = sum(sizes), time.perf_counter()
        sizes.clear()
        side.add(*added)
        until(page, SHOWS, [side.history, trials + side.first_number])
        return {
            "seconds until a new trial shows": time.perf_counter() - start,
            "bytes received meanwhile": sum(sizes),
            f"bytes in {WINDOW} s with no change": quiet,
        }


def large_study(browser: Browser, client: tunery.Client, token: str, folder: str, trials: int, rounds: int) -> None:
    draw, study = random.Random(0), client.create_study({"name": "large", **STUDY})
    storage = optuna.storages.RDBStorage(f"sqlite:///{folder}/optuna.db")
    # Only to fill it sooner.
    sa.event.listen(storage.engine, "checkout", lambda connection, *_: connection.execute("PRAGMA synchronous=OFF"))
    peer = optuna.create_study(storage=storage)
    space = dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(-5, 5))

    def add_to_peer(point: dict[str, float], loss: float) -> None:
        peer.add_trial(optuna.trial.create_trial(params=point, distributions=space, value=loss))

    for point, loss in (result(draw) for _ in range(trials)):
        study.add_trial(point, loss)
        add_to_peer(point, loss)

    with serving("optuna-dashboard", f"sqlite:///{folder}/optuna.db", "--port={port}", "--quiet") as port:
        ours = Side(client.dashboard_url("large"), "[aria-label='Best so far'] .figure-box", 1, study.add_trial, token)
        theirs = Side(f"http://127.0.0.1:{port}/dashboard/studies/1", "#plot-history", 0, add_to_peer)

        def opening(side: Side) -> float:
            settle()
            with fresh_page(browser, side.url, side.token) as page:
                return seconds_to_open(page, side, trials)

        first, *later = [(opening(ours), opening(theirs)) for _ in range(1 + rounds)]
        print(f"{trials:,} trials: tunery, optuna-dashboard {version('optuna-dashboard')}, ratio")
        for name, (mine, other) in (
            ("first visit", first),
            ("later visits", map(statistics.median, zip(*later, strict=True))),
        ):
            print(f"  {name}: {mine:.2f} s, {other:.2f} s, {mine / other:.2f}", flush=True)
        added = result(draw)
        mine_live, other_live = (traffic(browser, side, trials, added) for side in (ours, theirs))
        for name, mine in mine_live.items():
            other = other_live[name]
            print(f"  {name}: {mine:,.1f}, {other:,.1f}, {mine / other if other else math.inf:.2f}", flush=True)


def brings_curve(response: Response) -> bool:
    """The page first asks for two points, to see whether there is a curve."""
    return response.url.endswith("/GetCurves") and (response.request.post_data_json or {})["max_points"] > 2


def long_curve(browser: Browser, client: tunery.Client, token: str, points: int) -> None:
    trial, draw = client.create_study({"name": "long", **STUDY}).suggest(lease=None), random.Random(0)
    assert trial
    with grpc.insecure_channel(client.address) as channel:
        for first in range(0, points, 5000):
            steps = range(first, min(first + 5000, points))
            reports = [
                resources_pb2.Report(step=step, metrics={"loss": math.exp(-3 * step / points) + draw.random() / 10})
                for step in steps
            ]
            request = manager_pb2.ReportMetricsRequest(study="long", trial=1, reports=reports)
            ManagerServiceStub(channel).ReportMetrics(request, metadata=[("authorization", f"Bearer {token}")])

    url = f"{client.dashboard_url('long')}/trials/1"
    with fresh_page(browser, url, token) as page:
        start = time.perf_counter()
        with page.expect_response(brings_curve, timeout=PATIENCE * 1000) as reply:
            page.goto(url, wait_until="commit")
        until(page, "() => Boolean(document.querySelector('.js-line'))")
        shown = time.perf_counter() - start
        (curve,) = reply.value.json()["curves"]
    start = time.perf_counter()
    assert len(trial.metric_log("loss")) == curve["total"] == points
    whole = time.perf_counter() - start
    print(
        f"a curve of {points:,} points: its page shows {len(curve['steps']):,} after {shown:.2f} s; "
        f"reading them all takes {whole:.2f} s: {shown / whole:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="0 skips the large study")
    parser.add_argument("--points", type=int, default=1_000_000, help="0 skips the long curve")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    os.environ.pop("TUNERY_ADDRESS", None)
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        os.environ["TUNERY_HOME"] = home
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        with tunery.connect() as client:
            token = Path(home, "token").read_text().strip()
            if args.trials:
                large_study(browser, client, token, home, args.trials, args.rounds)
            if args.points:
                long_curve(browser, client, token, args.points)


if __name__ == "__main__":
    main()
