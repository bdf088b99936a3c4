"""The refusals of docs/reference/limits.md, from a real manager and a real command whose memory is capped."""

import gzip
import json
import re
import tarfile
from pathlib import Path

import grpc
import httpx
import psutil

import tunery
from tests import rig
from tests.rig import managed, spec
from tunery import loader, values
from tunery.v1.manager_pb2 import ListStudiesResponse, PreviewStudyResponse

CAP = 1 << 30
"""On what may be mapped for writing, which counts each thread's whole stack. The peak in use is held lower."""
PEAK = 300 << 20

FLOAT = {"type": "float", "min": 0, "max": 1}
BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
LOOP = "{% for a in range(9999) %}" * 3 + "{% endfor %}" * 3
WRITTEN_OUT = "with any aliases written out, is past the limit of 100,000 values"


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def listing(*listed):
    return {"x": {"type": "categorical", "values": listed}}


SPECS = {
    "1,048,576 bytes": spec(description="x" * (1 << 20)),
    "the limit is 1,000": spec(parameters={f"x{n}": FLOAT for n in range(1001)}),
    "the limit is 10,000": spec(parameters=listing(*range(10_001))),
    "100 rules": spec(require=["x > 0"] * 101),
    "cannot be worked out with x=0.0: it takes too much work": spec(require=["(x | string) * 10**9 > 'a'"]),
    "too much work together": spec(require=["+".join(["x"] * 100) + " >= 0"] * 20),
    "10000 repeats": spec(metrics={"patterns": ["(?P<loss>(a{9999}){9999})"]}),
    "run.command[1]: cannot be rendered: it takes too much work": managed(["echo", LOOP]),
    "run.template: cannot be rendered: it takes too much work": spec(run={"template": f"kind: Pod\na: {LOOP}"}),
    WRITTEN_OUT: spec(run={"template": f"kind: Pod\n{BOMB}"}),
}


def archive_bomb(kind):
    member = tarfile.TarInfo("zeros")
    member.type, member.size = kind, 2 << 30
    return gzip.compress(member.tobuf(tarfile.USTAR_FORMAT)) + gzip.compress(bytes(1 << 20)) * 2048


def test_a_manager_refuses_what_is_past_a_limit_in_little_memory(serve, home, tmp_path):
    (home / "config.yaml").write_text("manager: {max_log_size: 1MiB}\nworkers: {local: {poll_interval: 0.02}}")
    served = serve("--http", web := f"127.0.0.1:{rig.free_port()}", forked=False)
    psutil.Process(served.process.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
    token = (home / "token").read_text().strip()
    with (
        grpc.insecure_channel(served.address) as channel,
        httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False, verify=False, timeout=60) as http,
        tunery.connect(served.address) as client,
    ):
        raw = rig.Raw(channel, token)

        def refusal(method, body):
            response = http.post(f"http://{web}/v1/{method}", content=json.dumps(body) if type(body) is dict else body)
            assert response.status_code in (400, 413), response.text[:500]
            return response.json()["error"]["message"]

        for text, study in SPECS.items():
            assert text in refusal("CreateStudy", {"spec": study})
            with rig.refused("INVALID_ARGUMENT", text):
                raw.CreateStudy(spec=loader.load(study).spec)

        assert WRITTEN_OUT in refusal("CreateStudy", {"spec": BOMB})
        assert "1 MiB" in refusal("CreateStudy", {"spec": "#" * (2 << 20)})
        assert "100,000 values" in refusal("CreateStudy", {"spec": spec(parameters=listing(*[1] * 100_000))})
        assert "500,000 values" in refusal("ReportMetrics", b'{"reports": [' + b"{}," * 5_000_000 + b"{}]}")
        assert "16,777,216 bytes" in refusal("GetStudy", b" " * (17 << 20))
        with rig.refused("RESOURCE_EXHAUSTED", "16,777,216 bytes"):
            raw.GetStudy(study="x" * (17 << 20))
        assert "more than the limit of 100 MiB" in refusal("UploadDirectory", archive_bomb(tarfile.REGTYPE))
        assert "oversized headers" in refusal("UploadDirectory", archive_bomb(tarfile.XHDTYPE))

        too_deep = loader.load(spec()).spec
        too_deep.run.template.inline.list_value.values.append(values.encode(nested(30)))
        with rig.refused("INVALID_ARGUMENT", "run.template: a value may be nested 30 levels"):
            raw.CreateStudy(spec=too_deep)

        vast = {f"x{n}": {"type": "int", "min": 0, "max": 10**9} for n in range(100)}
        trial = client.create_study(spec(algorithm="grid", parameters=vast)).suggest(lease=None)
        for text, metrics in {
            "128 characters": [{"m" * 129: 1}],
            "500 different metrics": [{f"m{n}": 1 for n in range(501)}],
            "100,000 points": [dict.fromkeys("abcdefghij", 1)] * 10_001,
        }.items():
            with rig.refused("INVALID_ARGUMENT", text):
                raw.ReportMetrics(study="s", trial=trial.number, run=1, reports=[{"metrics": each} for each in metrics])

        long = values.encode([])
        long.list_value.MergeFromString(b"\n\0" * 2_000_000)
        with rig.refused("INVALID_ARGUMENT", "2 MiB"):
            raw.CreateTrial(study="s", parameters={"x": long})

        def configured(name, text):
            (tmp_path / name).write_text(text)
            run = {"config": name, "directory": str(tmp_path)}
            return managed(["sh", "-c", 'wc -c <"$TUNERY_CONFIG"; echo loss=1'], name=name, run=run)

        for text, study in {
            "60,000 bytes": configured("long.yaml", "#" * 60_001),
            "128,000 bytes": configured("wide.json", '{"a": [' + "1," * 25_000 + "1]}"),
            "nested too deeply": configured("deep.json", '{"a":' * 5000 + "1" + "}" * 5000),
        }.items():
            assert text in refusal("PreviewStudy", {"spec": study})

        # These are taken, and cost only their own trial.
        slow = {"patterns": [r"(a|aa)+(?P<loss>\d)"]}
        studies = [
            configured("bomb.yaml", BOMB),
            managed("yes 'a line of the log' | head -c 3000000; echo; echo loss=1", name="loud"),
            managed(f"echo {'a' * 100}b1", name="slow", metrics=slow),
        ]
        aliased, loud, stuck = (
            rig.until(lambda study=study: [each for each in study.list_trials() if each.state.ended])[0]
            for study in list(map(client.create_study, studies))
        )
        assert aliased.state == loud.state == "succeeded"
        assert int(aliased.logs().split()[0]) < 2 * len(BOMB)
        assert len(loud.logs()) < 1.1 * (1 << 20)
        assert stuck.state == "failed"
        assert "pattern" in stuck.message

    status = Path(f"/proc/{served.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10 < PEAK


def test_the_command_line_refuses_a_file_past_a_limit_in_little_memory(tmp_path):
    nni = "trialCommand: a\ntuner: {name: TPE}\nsearchSpaceFile: study.yaml"
    files = {
        "study.yaml": (BOMB, WRITTEN_OUT),
        "katib.yaml": (f"apiVersion: kubeflow.org/v1beta1\nkind: Experiment\n{BOMB}", WRITTEN_OUT),
        "nni.yaml": (nni, WRITTEN_OUT),
        "long.yaml": ("#" * (2 << 20), "limit of 1 MiB"),
        "deep.json": ("[" * 50 + "]" * 50, "limit of 40 levels"),
        "value.json": (json.dumps(spec(parameters=listing(nested(31)))), "30 levels"),
    }
    for name, (text, _) in files.items():
        (tmp_path / name).write_text(text)
    # One process, since starting it costs more than all of its refusals.
    script = f"""
import resource, sys
from click.testing import CliRunner
from tunery_cli.main import tunery
resource.setrlimit(resource.RLIMIT_DATA, ({PEAK}, {PEAK}))
for name in sys.argv[1:]:
    done = CliRunner().invoke(tunery, ["validate", name])
    print(done.exit_code, *done.output.split())
"""
    lines = rig.python(script, *files, cwd=tmp_path).stdout.splitlines()
    for line, (_, refusal) in zip(lines, files.values(), strict=True):
        assert line.startswith("2 ")
        assert refusal in line


def test_the_deepest_values_can_be_read_from_a_reply():
    deepest = nested(values.MAX_DEPTH)
    parameters = {"y": FLOAT | {"when": {"x": [deepest]}}}
    study = spec(parameters=parameters, run={"template": {"inline": deepest}})
    listed = ListStudiesResponse(studies=[{"spec": loader.load(study).spec}])
    assert ListStudiesResponse.FromString(listed.SerializeToString()) == listed

    shown = PreviewStudyResponse(requests=values.encode_map({"a": values.within_depth(nested(40))}))
    rest = values.decode(PreviewStudyResponse.FromString(shown.SerializeToString()).requests["a"])
    for _ in range(values.MAX_DEPTH):
        rest = rest["a"]
    assert json.loads(rest) == nested(40 - values.MAX_DEPTH)
