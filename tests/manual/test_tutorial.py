"""Follows the tutorial as its reader would: saves its files, makes its edits, and runs its commands.

Only the installation is left out, which `tests/whole/test_examples.py` covers.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.manual.pages import blocks
from tests.rig import ROOT, cli, cli_json
from tests.workers.slurm.cluster import QUICK, start_slurm
from tunery_server.config import parse_config

INSTALLATION, *STEPS = blocks("tutorial.md")
CLUSTER = next(index for index, block in enumerate(STEPS) if "kind: slurm" in block.text)
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?")


class Reader:
    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.outputs = []
        """Each command, with what it printed."""

    def follow(self, block):
        if block.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
                self.outputs.append((command, output := self._run(command)))
                print(f"$ {command}\n{output}")
                # Once a search has begun, the numbers may differ with the machine's arithmetic.
                assert is_shown(shown, output, exactly=not self.printed("tunery run")), f"$ {command}\n{shown}"
        elif saved := re.search(r"[Ss]ave this as `(.+?)`", block.introduction):
            Path(os.path.expanduser(saved[1])).write_text(block.text)
        elif edited := re.search(r"[Ii]n `(.+?)`, (?:add|change)", block.introduction):
            (file := Path(edited[1])).write_text(with_lines(file.read_text(), block.text))
        else:
            pytest.fail(f"what is the reader to do with this?\n{block}")

    def printed(self, start):
        return [output for command, output in self.outputs if command.startswith(start)]

    def _run(self, command):
        match [os.path.expanduser(word) for word in shlex.split(command, comments=True)]:
            case ["cd", folder]:
                self._monkeypatch.chdir(folder)
            case ["export", setting]:
                name, _, value = setting.partition("=")
                self._monkeypatch.setenv(name, os.path.expanduser(value))
            case ["tunery", *arguments, ">", file]:
                Path(file).write_text(cli(*arguments).stdout)
            case ["tunery", *arguments]:
                done = cli(*arguments)
                return done.stdout + done.stderr
            case _:
                return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout
        return ""


def is_shown(shown, output, *, exactly):
    """`...` stands for any text, and line breaks do not count."""
    shown, output = (" ".join(text.split()) for text in (shown, output.replace(os.environ["HOME"], "/home/you")))
    if not exactly:
        shown, output = (NUMBER.sub("0", text) for text in (shown, output))
    return re.fullmatch(".*".join(re.escape(part.strip()) for part in shown.split("...")), output)


def with_lines(text, lines):
    """Each takes the place of the line with its key, or else goes at the end."""
    for line in lines.splitlines():
        same_key = re.compile(f"^{re.escape(line.partition(':')[0])}:.*", re.MULTILINE)
        text = same_key.sub(line, text) if same_key.search(text) else f"{text}{line}\n"
    return text


@pytest.mark.timeout(600)
def test_the_tutorial_leads_from_a_script_to_a_confirmed_winner_and_a_cluster(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert "pip install" in INSTALLATION.text
    reader = Reader(monkeypatch)
    for block in STEPS[:CLUSTER]:
        reader.follow(block)
    assert "tunery" not in Path("train.py").read_text().lower()

    (widened,) = [block.text.splitlines()[0] for block in STEPS if block.text.startswith("  lr:")]
    assert widened in reader.printed("tunery summary")[0]
    assert ["too narrow" in output for output in reader.printed("tunery run")] == [True, False]
    trials, (winner,) = cli_json("trials", "tutorial"), cli_json("best", "tutorial")
    estimate = winner["estimate"]["val_loss"]
    assert winner["parameters"]["lr"] > max(trial["parameters"]["lr"] for trial in trials[:20])
    assert max(trial["estimate"]["val_loss"]["count"] for trial in trials if trial["repeat_of"]) >= 6
    assert 0 < estimate["error"] < estimate["mean"] < 0.06 < 0.4 < trials[0]["metrics"]["val_loss"]

    # The model that was fetched is the winner's, and not the one that the run by hand left in the folder.
    options = [f"--{name}={value}" for name, value in {**winner["parameters"], "seed": winner["seed"]}.items()]
    subprocess.run([sys.executable, Path("train.py").resolve(), *options], cwd=tmp_path, check=True)
    assert (tmp_path / "tutorial-winner/model.json").read_text() == (tmp_path / "model.json").read_text()
    assert "<html" in (tmp_path / "tutorial-summary.html").read_text()

    # Under `tmp_path`, the paths of its sockets would be too long.
    with start_slurm(tmp_path_factory.mktemp("slurm")) as slurm:
        monkeypatch.setenv("SLURM_CONF", slurm.conf)
        config = YAML(typ="safe").load(STEPS[CLUSTER].text)
        config["workers"]["hpc"] |= QUICK
        reader.follow(STEPS[CLUSTER]._replace(text=json.dumps(config)))
        for block in STEPS[CLUSTER + 1 :]:
            reader.follow(block)
        assert len(slurm.jobs("wider", "completed")) == len(cli_json("trials", "wider"))


def test_each_other_line_for_the_cluster_is_a_valid_worker():
    lines = re.findall(r"`(hpc: .*?)`", (ROOT / "docs/tutorial.md").read_text())
    workers = [parse_config({"workers": YAML(typ="safe").load(line.lower())}).workers["hpc"] for line in lines]
    assert {worker.kind for worker in workers if not worker.problem} == {"local", "slurm", "ssh", "kubernetes"}


def test_output_that_differs_from_the_page_is_noticed(monkeypatch):
    monkeypatch.setenv("HOME", "/users/me")
    output = "first\nloss=0.25 in\n/users/me/out\n"
    assert is_shown("...\nloss=0.3 in /home/you/...\n", output, exactly=False)
    assert not is_shown("...\nloss=0.3 in /home/you/...\n", output, exactly=True)
    assert not is_shown("...\naccuracy=0.25 ...\n", output, exactly=False)
    assert not is_shown("loss=0.25 ...\n", output, exactly=False)
