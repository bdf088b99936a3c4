import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import resources

import pytest

from tests.installs import lend_dependencies
from tests.rig import ROOT, missing, on_sqlite, python
from tunery import loader
from tunery.studyfile.yaml import Document

EXAMPLES = ROOT / "examples"


def example(name, **options):
    return python(f"import runpy; runpy.run_path({str(EXAMPLES / name)!r})", **options).stdout


def best(output):
    return float(re.search(r"best: trial \d+, \w+=([^\s,]+)", output)[1])


def test_the_client_loop():
    assert best(example("client_loop.py", forked=True)) < 0.1


def test_run_trial():
    output = example("run_trial.py", forked=True)
    assert len(re.findall(r"trial \d succeeded: \[(?:[\d.]+, ){4}[\d.]+\]", output)) == 4
    assert best(output) > 0.8


@on_sqlite
def test_a_hydra_application_is_stopped_early_and_its_best_checkpoint_is_fetched(client, tmp_path):
    folder = shutil.copytree(EXAMPLES / "hydra", tmp_path / "hydra")
    study = Document.read(folder / "study.yaml").data
    points = [("plain", 0.5, 3), ("heavy", 1, 3), ("plain", 1, 3), ("plain", 0.001, 60)]
    study["parameters"]["epochs"] = {"type": "discrete", "values": [3, 60]}
    study["initial"] = [dict(zip(("optimizer", "optimizer.lr", "epochs"), each, strict=True)) for each in points]
    study["budget"] = {"max_trials": 4}
    study["run"] |= {"directory": str(folder), "command": [sys.executable, *study["run"]["command"][1:]]}
    (study := client.create_study(study)).wait()
    assert [trial.state for trial in study.list_trials()] == ["succeeded"] * 3 + ["stopped"]

    (winner := study.best_trial()).fetch(tmp_path / "best")
    slope = json.loads((tmp_path / "best/model.json").read_text())["slope"]
    assert winner.number == 3
    assert sum(((slope - 3) * x / 10) ** 2 for x in range(10)) / 10 == pytest.approx(winner.metrics["loss"])


@on_sqlite
def test_the_studies_with_a_config_file_or_a_collector_are_sound(raw):
    files = [EXAMPLES / "config/study.yaml", *EXAMPLES.glob("collectors/*.yaml")]
    previews = [raw.PreviewStudy(spec=loader.load(file).spec) for file in files]
    assert [(list(each.requests), list(each.warnings)) for each in previews] == [(["local"], [])] * 4


def test_stubs_generated_from_the_proto_are_enough(serve, home, tmp_path):
    includes = [f"-I{ROOT / 'proto'}", f"-I{resources.files('grpc_tools') / '_proto'}"]
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", *includes, *outputs, *ROOT.glob("proto/**/*.proto")], check=True
    )
    (tmp_path / "tunery/__init__.py").touch()  # It hides the real package from a script in this folder.
    env = os.environ | {"TUNERY_ADDRESS": serve().address, "TUNERY_TOKEN": (home / "token").read_text().strip()}
    assert best(example("stubs_only.py", cwd=tmp_path, env=env)) < 4


def test_the_readmes_python_loop_runs(tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "'x'" in python(script, cwd=tmp_path).stdout


@pytest.mark.timeout(600)
def test_digits_from_a_wheel_and_from_a_git_url_outside_the_checkout(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, **{"cwd": tmp_path, **options})
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if not shutil.which("git"):
        missing("no git on PATH")
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*venv*", "node_modules"))
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "all", cwd=source)
    run(sys.executable, "-m", "build", "--outdir", "dist", source)
    shipped = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    assert {"tunery/study.schema.json", "tunery_workers/shell/host.sh"} <= set(shipped)
    shutil.copytree(source / "examples/digits", tmp_path / "digits")
    assert "tunery" not in run("grep", "import", "digits/train.py")
    study = tmp_path / "digits/study.yaml"
    # tests/cluster runs it far enough to tune.
    text = re.sub(r"max_trials: \d+", "max_trials: 1", study.read_text())
    study.write_text(text.replace("train.py,", "train.py, --epochs=1,"))
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = [sys.executable, "-m", "pip", "--python", "venv"]
    lend_dependencies(tmp_path / "venv", "examples")
    env = os.environ | {"PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{os.environ['PATH']}"}

    run(*pip, "install", "--no-compile", f"{next(tmp_path.glob('dist/*.whl'))}[examples]")
    assert "trials: 1 succeeded" in run("venv/bin/tunery", "run", "digits/study.yaml", env=env)

    run(*pip, "uninstall", "-y", "tunery")
    run(*pip, "install", "--no-compile", f"git+{source.as_uri()}")
    assert "trials: 1 succeeded" in run("venv/bin/tunery", "run", study, "--name", "from-git", env=env)
