import shlex
import subprocess
import sys

import pytest

from tunery_server.execution.jobs import provenance


@pytest.mark.parametrize(
    ("command", "interpreter"),
    [
        ("python3.11 -u train.py", "python3.11"),
        (".venv/bin/python -m train", ".venv/bin/python"),
        ("uv run train.py", "uv run python"),
        ("conda run -n ml python train.py", "conda run -n ml python"),
        ("mpirun -n 4 python train.py", "python"),
        ("torchrun train.py", "#! torchrun"),
        ("docker run image python train.py", "#! docker"),
        ("sh -c 'mkdir out && python train.py'", "python"),
        ("sh -c 'source env/bin/activate && python train.py'", ""),
        ("sh -c 'echo loss=1'", ""),
        ("bash train.sh", ""),
    ],
)
def test_the_interpreter_is_found_without_running_anything_else(command, interpreter):
    assert " ".join(provenance.interpreter_of(shlex.split(command))) == interpreter


def test_a_scripts_first_line_names_its_interpreter_and_the_script_is_not_run(tmp_path):
    (script := tmp_path / "train").write_text(f"#!{sys.executable}\nraise SystemExit('it ran')")
    script.chmod(0o755)
    (tmp_path / "stat.py").write_text("raise SystemExit('a file of the project was imported')")
    probe = provenance.probe("job", provenance.interpreter_of([str(script)]))
    done = subprocess.run([*probe, "echo", "next"], cwd=tmp_path, capture_output=True, text=True)
    _, python, last = done.stdout.splitlines()
    found = provenance.read_environment(python.partition("] ")[2])
    assert (found.packages["pytest"], last, done.stderr) == (pytest.__version__, "next", "")


def test_a_missing_interpreter_is_left_for_the_program_to_report():
    done = subprocess.run([*provenance.probe("job", ["pyhton"]), "echo", "next"], capture_output=True, text=True)
    assert (done.stdout.splitlines()[1:], done.stderr) == (["next"], "")
