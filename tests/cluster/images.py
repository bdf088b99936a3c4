"""No image can be built or pulled here, so containers run this machine's own programs from mounted folders."""

import glob
import os
import sys

from tests import rig

# What the postgres image's entry point does, for the variables that are used here.
POSTGRES = """
export PGDATA=${PGDATA:-/var/lib/postgresql/data/db}
if [ ! -d "$PGDATA" ]; then
    echo "$POSTGRES_PASSWORD" | initdb --username "$POSTGRES_USER" --pwfile /dev/stdin --no-locale --no-sync -E UTF8
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
    echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
fi
exec postgres -c listen_addresses='*' -c unix_socket_directories=/tmp -c fsync=off
"""

# What `restricted-v2` adds to a Pod. The user is in group 0, and in no passwd file.
AS_OPENSHIFT_ADMITS = {
    "pod_spec": {"securityContext": {"runAsUser": 1000680000, "fsGroup": 1000680000}},
    "container_spec": {"securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}},
}


def this_python():
    """A worker's settings that give its Pods this interpreter and its packages."""
    volumes = [
        {"mount_path": path, "read_only": True, "hostPath": {"path": path}} for path in _python_folders(sys.prefix)
    ]
    return {"volumes": volumes, "env": {"PATH": f"{os.path.dirname(sys.executable)}:/bin"}}


def as_tunery(spec, image, venv=sys.prefix):
    """Makes a Pod's one container what the Dockerfile's would be."""
    _replace(spec, image, _python_folders(str(venv)), f"{venv}/bin")
    spec["containers"][0].setdefault("command", ["tunery"])
    return spec


def as_postgres(spec, image, scratch):
    programs = glob.glob("/usr/lib/postgresql/*/bin") or rig.missing("no PostgreSQL under /usr/lib/postgresql")
    _replace(spec, image, ["/usr"], programs[-1])
    (scratch / "passwd").write_text("postgres:x:999:999::/tmp:/bin/sh\n")
    spec["volumes"].append({"name": "passwd", "hostPath": {"path": str(scratch / "passwd")}})
    spec["containers"][0]["volumeMounts"].append({"name": "passwd", "mountPath": "/etc/passwd"})
    spec["containers"][0]["command"] = ["sh", "-ec", POSTGRES.replace("$", "$$")]
    return spec


def _python_folders(venv):
    return list(dict.fromkeys(("/usr", sys.base_prefix, sys.prefix, venv, str(rig.ROOT))))


def _replace(spec, image, folders, programs):
    (container,) = spec["containers"]
    container["image"], spec["terminationGracePeriodSeconds"] = image, 1
    container.setdefault("env", []).append({"name": "PATH", "value": f"{programs}:/bin"})
    for index, path in enumerate(folders):
        spec.setdefault("volumes", []).append({"name": f"host-{index}", "hostPath": {"path": path}})
        container.setdefault("volumeMounts", []).append({"name": f"host-{index}", "mountPath": path, "readOnly": True})
