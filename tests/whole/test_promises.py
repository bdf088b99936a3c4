"""Real processes, killed and raced."""

import json
import sys

import psutil
import pytest

import tunery
from tests.rig import TUNERY, cli, cli_json, managed, on_sqlite, spec, starts, until, write_study


@pytest.mark.parametrize("victims", ["the command", "its manager too"])
def test_kill_9_in_mid_study_loses_nothing_and_starts_nothing_twice(spawn, tmp_path, victims):
    script = f'echo $TUNERY_TRIAL >> "{tmp_path}/starts"; echo step=1 loss=2; sleep 0.3; echo step=2 loss=1'
    file = write_study(tmp_path, managed(script, 20, {"parallel": 3}))
    for started in 2, 7, 12:
        running = spawn(TUNERY, "run", file)
        until(lambda started=started: len(starts(tmp_path)) >= started)
        managers = psutil.Process(running.pid).children() if victims == "its manager too" else []
        for process in running, *managers:
            process.kill()
        running.communicate()
    cli("run", file)
    assert [(t["number"], t["state"], t["run"]) for t in cli_json("trials", "s")] == [
        (number, "succeeded", 1) for number in range(1, 21)
    ]
    assert starts(tmp_path) == list(range(1, 21))
    with tunery.connect() as client:
        assert {trial.logs() for trial in client.get_study("s").list_trials()} == {"step=1 loss=2\nstep=2 loss=1\n"}


CLIENT = """
import json, sys, tunery
with tunery.connect(*sys.argv[2:]) as client:
    print(flush=True)
    input()
    study = client.create_study(json.loads(sys.argv[1]))
    while trial := study.suggest():
        trial.report({"loss": 1}, step=1)
        trial.complete({"loss": trial["x"]})
        print(trial.number)
"""


def race(spawn, study, addresses):
    command = [sys.executable, "-c", CLIENT, json.dumps(study)]
    processes = [spawn(*command, *address, stdin=-1, forked=True) for address in addresses]
    for process in processes:
        assert process.stdout.readline() == "\n"
    for process in processes:
        print(file=process.stdin, flush=True)
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    return sorted(int(number) for output in outputs for number in output.split())


# The next test has `random` on SQLite.
@pytest.mark.parametrize(
    ("database", "algorithm"),
    [("sqlite", "tpe"), ("postgresql", "random"), ("postgresql", "tpe")],
    indirect=["database"],
)
def test_eight_clients_get_each_number_once(serve, database, spawn, connect, algorithm):
    managers = [serve("--db", database) for _ in range(2)]
    study = spec(algorithm=algorithm, budget={"max_trials": 80})
    assert race(spawn, study, [[manager.address] for manager in managers] * 4) == list(range(1, 81))
    trials = connect(managers[0]).get_study("s").list_trials("succeeded")
    assert len({trial["x"] for trial in trials}) == len(trials) == 80


def test_eight_embedded_managers_share_a_new_sqlite_file(spawn):
    assert race(spawn, spec(budget={"max_trials": 80}), [[]] * 8) == list(range(1, 81))


NASTY = "a b; $(touch x) \"q\" 'r' `touch x` * \\"
SHOW = "import json, sys; print(json.dumps(sys.argv[1:])); print('loss=1')"


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "show.py", "{{ c }}"],
        ["sh", "-c", f'"{sys.executable}" show.py {{{{ c }}}}'],
        *(f'"{sys.executable}" show.py {quote}{{{{ c }}}}{quote}' for quote in ("", '"', "'")),
    ],
)
@on_sqlite
def test_a_category_reaches_the_program_as_one_argument(client, tmp_path, command):
    (tmp_path / "show.py").write_text(SHOW)
    file = write_study(tmp_path, managed(command, parameters={"c": {"type": "categorical", "values": [NASTY]}}))
    log = client.create_study(file).wait().get_trial(1).logs()
    assert json.loads(log.splitlines()[0]) == [NASTY]
    assert not (tmp_path / "x").exists()
