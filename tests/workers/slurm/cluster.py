"""A real Slurm with two nodes, by the script `testslurm`."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from tests import rig

QUICK = {"poll_interval": 0.1, "squeue_interval": 0.02, "grace": 3}


class Slurm:
    def __init__(self, conf):
        self.conf = conf

    def __call__(self, *command):
        """Runs one of Slurm's own commands, and returns its output."""
        env = {"PATH": os.defpath, "SLURM_CONF": self.conf}
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout.strip()

    def jobs(self, prefix, states="all"):
        """The numbers of those whose names start so."""
        lines = self("squeue", "--noheader", f"--states={states}", "--format=%i %j").splitlines()
        return [number for number, name in map(str.split, lines) if name.startswith(prefix)]

    def fill(self, *options):
        """Takes every core, with a job called `other`."""
        job = "--job-name=other", "--nodes=2", "--ntasks=8", "--time=30", "--output=/dev/null", "--wrap=sleep 900"
        self("sbatch", *job, *options)


@contextlib.contextmanager
def start_slurm(folder, min_job_age=300):
    if not (shutil.which("sbatch") and shutil.which("slurmctld")):
        rig.missing("no Slurm: install slurmctld, slurmd, slurm-client and munge")
    if os.getuid() != 0:
        rig.missing("the test Slurm needs root")
    script, env = Path(__file__).with_name("testslurm"), {**os.environ, "TESTSLURM_MIN_JOB_AGE": str(min_job_age)}
    try:
        said = subprocess.run([script, "up", folder], check=True, stdout=subprocess.PIPE, text=True, env=env).stdout
        yield Slurm(said.strip().partition("=")[2])
    finally:
        subprocess.run([script, "down", folder], check=True)


def through(sshd):
    """A worker's settings that submit through this sshd."""
    settings = sshd.settings()
    host = {name: value for name, value in settings["hosts"][0].items() if name != "slots"}
    return {**QUICK, "host": host, "known_hosts": settings["known_hosts"], "config": settings["config"]}


def intercept(folder, name, script):
    """Writes a script to go before one of Slurm's commands on the PATH. It finds the real one in $REAL."""
    (draft := folder / "draft").write_text(f"#!/bin/sh\nREAL={shutil.which(name, path=os.defpath)}\n{script}\n")
    draft.chmod(0o755)
    draft.rename(folder / name)
