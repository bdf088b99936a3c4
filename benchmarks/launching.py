"""What it costs to launch a trial, and to start the command line, each beside the least that it could."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import tunery
from benchmarks.service.contenders import STUDY

NO_OP = ["sh", "-c", "echo loss=1"]
TUNERY = str(Path(sys.executable).with_name("tunery"))


@contextmanager
def fresh_home() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["TUNERY_HOME"] = home
        yield home


def seconds_each(action: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        action()
    return (time.perf_counter() - start) / count


def run_study(run: dict[str, object], trials: int) -> tuple[float, int]:
    """One trial at a time, from creating the study until its last job is gone.

    Returns the seconds for each, and the bytes that code and outputs then take in the manager's home.
    """
    with fresh_home() as home, tunery.connect() as client:
        spec = {"name": "managed", **STUDY, "budget": {"max_trials": trials}, "run": run}
        seconds = seconds_each(lambda: client.create_study(spec).wait(), 1)
        assert client.get_study("managed").status().counts["succeeded"] == trials
        return seconds / trials, size_of(Path(home, "outputs")) + size_of(Path(home, "directories"))


def size_of(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def make_project(folder: Path) -> None:
    """500 source files of 8 kB, a file of 20 GB, and 100,000 data files. The large one is sparse."""
    for number in range(500):
        (package := folder / "src" / f"package_{number // 20}").mkdir(parents=True, exist_ok=True)
        (package / f"module_{number}.py").write_text(f"value = {number}\n".ljust(8000, "#"))
    with open(folder / "corpus.bin", "wb") as file:
        file.truncate(20 * 10**9)
    for number in range(100_000):
        if number % 1000 == 0:
            (label := folder / "images" / str(number // 1000)).mkdir(parents=True)
        (label / f"{number}.png").touch()
    (folder / "train.py").write_text('open("corpus.bin"), open("images/7/7000.png"), print("loss=1")')


def compare_folders(rounds: int, trials: int) -> None:
    """A working folder beside none. The second program reads the data, which is then checked for changes."""
    with tempfile.TemporaryDirectory() as scratch:
        make_project(project := Path(scratch, "project"))
        for name, command in ("a no-op", NO_OP), ("Python that opens the data", [sys.executable, "train.py"]):
            run = {"command": command, "directory": str(project)}
            ours, theirs = in_turns(
                rounds,
                lambda run=run: run_study(run, trials)[0],
                lambda run=run: run_study(run | {"in_place": True}, trials)[0],
            )
            print(
                f"{name} in a large project: {ours * 1000:.0f} ms in its own folder, {theirs * 1000:.0f} ms in place: "
                f"{(ours - theirs) * 1000:.0f} ms more"
            )
        kept, code = run_study({"command": NO_OP, "directory": str(project)}, 1000)[1], size_of(project / "src")
        print(f"1,000 trials leave {kept / 1e6:.2f} MB, and the code has {code / 1e6:.2f} MB: {kept / code:.2f} times")


def process(command: list[str], count: int) -> float:
    return seconds_each(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), count)


def in_turns(rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[float, float]:
    times = [(ours(), theirs()) for _ in range(rounds)]
    return statistics.median(pair[0] for pair in times), statistics.median(pair[1] for pair in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=60)
    args = parser.parse_args()
    os.environ.pop("TUNERY_ADDRESS", None)

    with tempfile.TemporaryDirectory() as empty:
        run = {"command": NO_OP, "directory": empty}
        ours, theirs = in_turns(
            args.rounds, lambda: run_study(run, args.trials)[0], lambda: process(NO_OP, args.trials)
        )
    print(
        f"a managed no-op trial: {ours * 1000:.0f} ms, its process alone {theirs * 1000:.1f} ms: "
        f"{(ours - theirs) * 1000:.0f} ms more"
    )
    compare_folders(args.rounds, args.trials)
    import_grpc = [sys.executable, "-c", "import grpc"]
    ours, theirs = in_turns(args.rounds, lambda: process([TUNERY, "--help"], 5), lambda: process(import_grpc, 5))
    print(
        f"tunery --help: {ours * 1000:.0f} ms, importing grpc {theirs * 1000:.0f} ms: {ours / theirs:.1f} times as long"
    )


if __name__ == "__main__":
    main()
