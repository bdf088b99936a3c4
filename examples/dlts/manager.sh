#!/bin/sh
# The manager's command. This folder is on NFS, with a wheel of tunery in it.
set -eu
here=$(cd "$(dirname "$0")" && pwd)

# SQLite's locks do not work on NFS, so the database is on the container's own disk, and ends with the job.
# For one that lasts, put a PostgreSQL URL in the file `database` in this folder.
export TUNERY_HOME="${TUNERY_HOME:-/tmp/tunery-home}"
if [ -f "$here/database" ]; then
    TUNERY_DB=$(cat "$here/database")
    export TUNERY_DB
fi

# The token stays on NFS, where clients can read it, and is the same after a restart.
(
    umask 077
    mkdir -p "$TUNERY_HOME"
    [ -s "$here/token" ] || python3 -c 'import secrets; print(secrets.token_urlsafe(32))' > "$here/token"
    cp "$here/token" "$TUNERY_HOME/token"
)

if ! command -v tunery > /dev/null; then
    python3 -m venv /tmp/tunery-venv
    /tmp/tunery-venv/bin/pip install --quiet "$(ls "$here"/tunery-*.whl)[dlts,postgres]"
    PATH=/tmp/tunery-venv/bin:$PATH
fi
exec tunery serve --listen "${LISTEN:-0.0.0.0:40000}" --insecure --config "$here/config.yaml"
