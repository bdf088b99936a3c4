import os
import shutil
import sys
from pathlib import Path

import tunery
from tests import rig
from tests.workers.dlts.standin import EMAIL, TEAM

EXAMPLE = rig.ROOT / "examples/dlts"


def test_the_managers_job_is_submitted_with_its_endpoint(platform, spawn):
    platform.full = True
    env = {**os.environ, "DLTS_JOB_TOKEN": platform.secret}
    assert spawn(sys.executable, EXAMPLE / "submit.py", platform.url, EMAIL, TEAM, env=env).wait() == 0
    [job] = platform.jobs.values()
    assert job.endpoints == [{"name": "tunery", "podPort": 40000}]


def test_the_manager_keeps_its_token_on_nfs_and_its_database_off_it(platform, spawn, home):
    folder = Path(shutil.copytree(EXAMPLE, platform.shared / "manager"))
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("https://dlts.example.com", platform.url))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    manager = spawn("sh", folder / "manager.sh", env={**os.environ, "PATH": path, "LISTEN": "127.0.0.1:0"})
    address = next(line for line in manager.stdout if line.startswith("listening on ")).split()[-1]
    with tunery.connect(address, token=(folder / "token").read_text().strip()) as client:
        assert client.list_studies() == []
    assert (list(folder.glob("*.db")), len(list(home.glob("*.db")))) == ([], 1)
