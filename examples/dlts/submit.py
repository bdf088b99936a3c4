"""Starts the manager as a DLTS job, with an endpoint on port 40000. The password comes from DLTS_JOB_TOKEN."""

import argparse
import json
import os
import sys
from pathlib import Path

import httpx

parser = argparse.ArgumentParser(description=__doc__)
for name in ("url", "email", "team"):
    parser.add_argument(name)
parser.add_argument("--cluster", default=".default")
given = parser.parse_args()
if not (password := os.environ.get("DLTS_JOB_TOKEN")):
    parser.error("set DLTS_JOB_TOKEN to the password that the dashboard shows")


def post(path, body):
    url = f"{given.url.rstrip('/')}/api/clusters/{given.cluster}/{path}"
    reply = httpx.post(url, params={"email": given.email, "password": password}, json=body, timeout=30)
    if not reply.is_success:  # raise_for_status would print the URL, with the password in it.
        sys.exit(f"DLTS answered {reply.status_code}; check the address, the email and DLTS_JOB_TOKEN")
    return reply


job = json.loads(Path(__file__).with_name("manager-job.json").read_text())
answer = post("jobs", job | {"team": given.team, "vcName": given.team}).json()
if "jobId" not in answer:
    sys.exit(answer["error"])
post(f"jobs/{answer['jobId']}/endpoints", {"endpoints": [{"name": "tunery", "podPort": 40000}]})
print(f"started job {answer['jobId']}; its page shows the manager's address under Endpoints")
