import json
import math
import os
import signal
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import tunery
from tests import rig
from tunery.integrations.tensorboard import writer
from tunery_cli.main import tunery as commands

pytestmark = rig.on_sqlite


def scalars_in(folder):
    (file,) = folder.iterdir()
    events = LegacyEventFileLoader(str(file)).Load()
    return [(v.tag, e.step, v.simple_value) for e in events for v in e.summary.value if v.HasField("simple_value")]


def test_the_real_tensorboard_follows_a_study(manager, client, spawn, tmp_path):
    parameters = {
        "lr": {"type": "float", "min": 0.001, "max": 1, "scale": "log"},
        "kind": {"type": "categorical", "values": ["a", 2]},
        "depth": {"type": "discrete", "values": [1, 2], "when": {"kind": ["a"]}},
    }
    study = client.create_study(rig.spec(parameters=parameters))
    study.add_trial({"lr": 0.5, "kind": "a", "depth": 2}, 0.25, reports={1: 2, 2: 1})
    study.add_trial({"lr": 1, "kind": 2}, state="failed")
    command = [rig.TUNERY, "tensorboard", "s", "--port", 0, "--address", manager.address]
    process = spawn(*command, env=os.environ | {"TMPDIR": str(tmp_path)})
    url = next(line for line in process.stdout if "http://127.0.0.1:" in line).split()[-1]

    def get(path, **query):
        try:
            with build_opener(ProxyHandler({})).open(f"{url}data/plugin/{path}?{urlencode(query)}") as reply:
                return json.load(reply)
        except HTTPError:
            return {}

    def curve(number):
        return [point[1:] for point in get("scalars/scalars", run=f"trial-000{number}", tag="loss")]

    def sessions():
        states = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE"]
        groups = get("hparams/session_groups", request=json.dumps({"allowedStatuses": states, "sliceSize": 9}))
        return [
            (each["hparams"], [metric["value"] for metric in each["metricValues"]], each["sessions"][0]["status"])
            for each in groups.get("sessionGroups", [])
        ]

    rig.until(lambda: curve(1) == [[1, 2], [2, 1]] and len(sessions()) == 2)
    assert sessions() == [
        ({"lr": 0.5, "kind": "a", "depth": 2}, [0.25], "STATUS_SUCCESS"),
        ({"lr": 1, "kind": "2"}, [], "STATUS_FAILURE"),
    ]
    with pytest.raises(HTTPError, match="404") as refused:
        build_opener(ProxyHandler({})).open(urljoin(url, "/data/runs"))
    refused.value.close()
    infos = {each["name"]: each for each in get("hparams/experiment", request="{}")["hparamInfos"]}
    assert infos["lr"]["domainInterval"] == {"minValue": 0.001, "maxValue": 1}
    assert (infos["kind"]["domainDiscrete"], infos["depth"]["domainDiscrete"]) == (["a", "2"], [1, 2])

    trial = study.suggest()
    trial.report(4, step=7)
    rig.until(lambda: curve(3) == [[7, 4]] and sessions()[2][1:] == ([4], "STATUS_UNKNOWN"))
    trial.report(3, step=8)
    trial.complete(1.5)
    rig.until(lambda: curve(3) == [[7, 4], [8, 3]] and sessions()[2][1:] == ([1.5], "STATUS_SUCCESS"))

    process.send_signal(signal.SIGINT)
    assert process.wait(rig.PATIENCE) == 130
    assert "Traceback" not in process.stdout.read()
    assert not list(tmp_path.iterdir())


def test_each_point_is_written_once_and_read_about_once(client, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "LIVE_PAGE", 3)
    study = client.create_study(rig.spec())
    events, trial = writer.EventWriter(study._connection, "s", tmp_path), study.suggest()
    read, call = [], study._connection.call

    def counting(method, request, **options):
        reply = call(method, request, **options)
        read.extend(reply.points if method == "GetMetrics" else ())
        return reply

    monkeypatch.setattr(study._connection, "call", counting)
    for step in range(20):
        trial.report({"loss": step, "z": 1e300}, step=step)
        read.clear()
        events.append_changes()
        assert 2 <= len(read) <= 8
    trial.report(-1, step=19)
    trial.release()
    study.suggest().report(5, step=0.75)
    study.stop()
    events.append_changes()
    written = scalars_in(tmp_path / "trial-0001")
    assert [each[1:] for each in written if each[0] == "loss"] == [*enumerate(range(20)), (19, -1), (1, 5)]
    assert [value for tag, _, value in written if tag == "z"] == [math.inf] * 20
    assert "0.75 is rounded" in caplog.text

    study.to_tensorboard(tmp_path, step_scale=100)
    assert [step for tag, step, _ in scalars_in(tmp_path / "trial-0001") if tag == "loss"] == [*range(0, 2000, 100), 75]
    with pytest.raises(tunery.InvalidArgumentError, match="holds other files"):
        client.create_study(rig.spec(name="other")).to_tensorboard(tmp_path)


def test_what_cannot_work_is_refused(manager, client, tmp_path):
    def refusal(*arguments):
        result = CliRunner().invoke(commands, ["tensorboard", "s", "--address", str(manager.address), *arguments])
        assert isinstance(result.exception, SystemExit)
        return result.output

    study = client.create_study(rig.managed("echo loss=1"))
    assert "no trial of study `s` has run on the worker `local`" in refusal("--on", "local")
    study.wait()
    assert "only the Kubernetes kinds can" in refusal("--on", "local")
    assert "did you mean `local`" in refusal("--on", "locl")
    assert "--port does not go with --on" in refusal("--on", "local", "--port", "1")
    assert "--image needs --on" in refusal("--image", "x")
    assert "must be a positive number" in refusal("--logdir", str(tmp_path), "--step-scale", "nan")
    (tmp_path / "file").touch()
    assert "cannot write to" in refusal("--logdir", str(tmp_path / "file"))
