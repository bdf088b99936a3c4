"""The script before the command of an MPI launcher.

The runtime's other nodes only run sshd, and a TrainJob can give them volumes but no command. So the launcher sends
them its working folder, and has `mpirun` pass on the trial's variables, which sshd would withhold.
"""

import math
from collections.abc import Iterable

from tunery_workers.kubernetes.manifests.scripts import OUTPUTS, STATE, WORK
from tunery_workers.launch.script import LaunchScript, quote

_HOSTFILE = "OMPI_MCA_orte_default_hostfile"
_OPTIONS_FILE = "OMPI_MCA_mca_base_envar_file_prefix"
_SSH_FAILED = 255
# The launcher is among the hosts if the runtime has `runLauncherAsNode`. It gets the name by which mpirun knows it for
# its own host before DNS does, and comes first, so that rank 0 runs where the files that it writes are collected.
_READ_HOSTS = f"""\
own=$(sed -n "s/^[^ ]*-launcher-0-0[.][^ ]*/$(uname -n)/p" "${_HOSTFILE}")
others=$(grep -v -e '-launcher-0-0[.]' "${_HOSTFILE}")"""
_PREPARE_NODES = f"""\
export {_HOSTFILE}={STATE}/hostfile
printf '%s\\n' "$own" "$others" | grep . > {STATE}/hostfile
outputs=$(readlink {OUTPUTS})
for host in $(echo "$others" | cut -d ' ' -f 1); do
  until error=$(ssh -n -o ConnectTimeout=10 "$host" "[ -z '$outputs' ] || ln -sfn '$outputs' {OUTPUTS}" 2>&1); do
    [ $? = {_SSH_FAILED} ] && [ $((tries -= 1)) -gt 0 ] || {{ echo "cannot prepare the node $host: $error"; exit 1; }}
    sleep 1
  done
  # Without the folder itself, which is root's.
  [ -z "$(ls -A {WORK} 2>/dev/null)" ] || (cd {WORK} && find . ! -name . -prune -exec tar -cf - {{}} +) |
    ssh -q "$host" "tar -xmof - -C {WORK}" || exit
done"""


def launcher(variables: Iterable[str], *, is_alone: bool, patience: float) -> tuple[str, ...]:
    """`is_alone` leaves out the node that Trainer adds to a job of one. `patience` is the seconds to wait for sshd."""
    script = LaunchScript(f"tries={math.ceil(patience)}", _READ_HOSTS)
    if is_alone:
        script.add('[ -z "$own" ] || others=')
    # Unlike `mca_base_env_list`, a file of options leaves the command free to use `-x` too.
    options = " ".join(f"-x {name}" for name in dict.fromkeys(variables))
    script.add(_PREPARE_NODES, f"echo {quote(options)} > {STATE}/options")
    script.add(f'export {_OPTIONS_FILE}="${{{_OPTIONS_FILE}:-{STATE}/options}}"')
    return script.exec().arguments(shell="sh")
