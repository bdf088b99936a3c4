import json
import os
import signal
import urllib.request

from tests import rig


@rig.on_sqlite
def test_it_opens_a_browser_and_serves_until_ctrl_c(client, spawn, home, tmp_path):
    study = client.create_study(rig.managed(rig.gated(tmp_path)))
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" >> "{tmp_path}/opened"\n')
    browser.chmod(0o755)
    env = {**os.environ, "BROWSER": str(browser)}

    served = rig.cli("dashboard", "--no-open", "--address", client.address, env=env)
    assert served.stdout == f"dashboard: {client.dashboard_url()}\n"
    assert "the page asks for a token" in served.stderr

    process = spawn(rig.TUNERY, "dashboard", "s", env=env)
    root, _, route = process.stdout.readline().split()[1].partition("#")
    assert (route, process.stdout.readline()) == ("/studies/s", "serving until Ctrl-C\n")
    assert "ticket" not in root
    (opened,) = (tmp_path / "opened").read_text().split()
    assert opened.startswith(f"{root}?ticket=")
    with urllib.request.urlopen(root) as page:
        assert b"main.js" in page.read()

    headers = {"Authorization": f"Bearer {(home / 'token').read_text().strip()}"}
    drive = urllib.request.Request(f"{root}v1/WatchStudy", json.dumps({"study": "s", "drive": True}).encode(), headers)
    urllib.request.urlopen(drive).close()
    rig.pid_of(tmp_path, 1)
    process.send_signal(signal.SIGINT)
    assert "study `s` starts no more trials" in process.stdout.read()
    assert process.wait() == 130
    rig.open_gate(tmp_path)
    assert study.wait().state == "succeeded"
