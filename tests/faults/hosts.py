"""The three hosts that run trials: the managers' own, one behind a real sshd, and one with an agent."""

import contextlib
import os
import subprocess

import psutil

from tests import disks
from tests.faults.managers import TOKEN
from tests.faults.users import SLOTS
from tests.rig import TUNERY
from tests.workers.ssh.sshd import Sshd

WORKERS = ("local", "ssh", "agents")


class Hosts:
    """Each keeps its jobs and its outputs on a small disk of its own. They are named by their workers."""

    def __init__(self, folder, parts):
        self._folder, self._agent = folder, None
        self.homes = {"local": folder / "home", "ssh": folder / "sshd/home", "agents": folder / "agent"}
        self.disks = {name: parts.enter_context(disks.mounted(home, "128m")) for name, home in self.homes.items()}
        self._sshd = parts.enter_context(Sshd(folder / "sshd"))
        parts.callback(self._kill_agent)
        ssh = self._sshd.settings(hosts=[self._sshd.host(slots=SLOTS)], poll_interval=0.3, grace=1)
        self.workers = {
            "local": {"slots": SLOTS, "grace": 1},
            "ssh": {"kind": "ssh", **ssh},
            "agents": {"kind": "agent", "poll_interval": 0.3},
        }

    def start_agent(self, addresses):
        self._kill_agent()
        command = [TUNERY, "agent", "--address", ",".join(addresses), "--slots", str(SLOTS)]
        variables = os.environ | {"TUNERY_HOME": str(self.homes["agents"]), "TUNERY_TOKEN": TOKEN}
        with open(self._folder / "agent.log", "a") as log:
            self._agent = subprocess.Popen(command, env=variables, stdout=log, stderr=log)

    def jobs_kept(self):
        folders = [*self.homes["local"].glob("jobs/*/local/[a-z]*"), *self.homes["agents"].glob("*/*/jobs/*/*/[a-z]*")]
        return [folder.name for folder in folders] + self._sshd.live_jobs()

    @contextlib.contextmanager
    def frozen(self, name):
        """Its agent or its sshd, its supervisors and its programs. The managers are the caller's to freeze."""
        with contextlib.ExitStack() as thaw:
            if name == "ssh":
                thaw.enter_context(self._sshd.frozen())
            for process in self._processes(name):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
                    thaw.callback(_resume, process)
            yield

    def _processes(self, name):
        if name == "ssh":
            return list(self._sshd.job_processes())
        found = [psutil.Process(self._agent.pid)] if name == "agents" else []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TUNERY_OUTPUT_DIR", "").startswith(f"{self.homes[name]}/"):
                    found += [process, *(each for each in [process.parent()] if each and _is_supervisor(each))]
        return found

    def _kill_agent(self):
        if self._agent:
            self._agent.kill()
            self._agent.wait()


def _is_supervisor(process):
    return any(argument.endswith("supervisor.py") for argument in process.cmdline())


def _resume(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.resume()
