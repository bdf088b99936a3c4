# What runs on the compute nodes, beside the functions of shell/host.sh. To a job's folder it adds:
#
#   ran-as      the number of the job that has started the program, should there be two of its name
#   slurm.out   what Slurm says of the job, such as why it ended it
#   srun.out    what srun says
#   terminated  Slurm has sent SIGTERM, so whatever the program exits with is not its result
#   preempted   Slurm had chosen the job for preemption by the time that the program ended
#   warned      the program has had its signal before the wall time, with the same effect
#   culprit     `REPLICA CODE` of the first replica to fail
#   REPLICA/    the folder of another supervisor, for each replica but the one that has the metrics

# Waits for the process $1, whatever signals come. $code is then its exit code.
outlast() {
    while interrupted= && wait "$1"; code=$?; [ -n "$interrupted" ] && kill -0 "$1" 2>/dev/null; do :; done
}

# FOLDER. Sets $code by the supervisor's result.
read_code() {
    read -r reason code <"$1/result" && [ "$reason" = exited ] || code=1
}

# Prints /proc/PID/environ for each of the program's processes on this node.
program_processes() { grep -lsxzF "TUNERY_SLURM_TASK=$SLURM_JOB_ID.$SLURMD_NODENAME" /proc/[0-9]*/environ; }

# NUMBER. Prints those of them that have a handler for that signal, but none below another.
# Any other would die of it, and a data loader's workers would all save the checkpoint at once. One that also handles
# SIGVTALRM handles every signal, and means nothing by it: a bash with a trap on EXIT, or a container's runtime.
handlers() {
    for each in $(program_processes); do
        cat "${each%/*}/status"
    done 2>/dev/null | awk -v number="$1" '
        function has(mask, signal) {
            digit = index("0123456789abcdef", substr(mask, length(mask) - int((signal - 1) / 4), 1)) - 1
            return int(digit / 2 ^ ((signal - 1) % 4)) % 2
        }
        $1 == "Pid:" { pid = $2 }
        $1 == "PPid:" { parent[pid] = $2 }
        $1 == "SigCgt:" && has($2, number) && !has($2, 26) { handles[pid] = 1 }
        END {
            for (pid in handles) {
                for (above = parent[pid]; above in parent && !(above in handles); ) above = parent[above]
                if (!(above in handles)) print pid
            }
        }'
}

# FOLDER NAME NUMBER. A program that is still starting gets the signal once it can handle it.
warn() {
    until pids=$(handlers "$3") && [ -n "$pids" ]; do sleep 2; done
    true >"$1/warned" && kill -s "$2" $pids
}

# FOLDER NAME NUMBER SECONDS. Slurm's own signal comes up to a minute early, so this waits until SECONDS are left.
warn_every_node() {
    end=$(SLURM_TIME_FORMAT=%s timeout 10 squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e 2>/dev/null)
    case $end in '' | *[!0-9]*) ;; *) [ "$((early = end - $4 - $(date +%s)))" -le 0 ] || sleep "$early" ;; esac
    [ "$SLURM_JOB_NUM_NODES" = 1 ] && warn "$@" && return
    export TUNERY_DEFINITIONS
    unset SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU
    exec srun --export=ALL --overlap --mem=0 sh -c 'eval "$TUNERY_DEFINITIONS"; warn "$@"' tunery "$@"
}

# FOLDER GRACE TIMEOUT OUTPUTS LAUNCH ['NAME NUMBER SECONDS']. Of two jobs of one name, the supervisor lets one run.
run_batch() {
    job=$1 signal=$6 child= warner=
    trap 'interrupted=yes; true >"$job/terminated"; [ -z "$child" ] || kill "$child"' TERM
    trap 'interrupted=yes; [ -z "$signal" ] || { warn_every_node "$job" $signal & warner=$! signal=; }' USR1
    prepare "$1" "$4" >/dev/null
    [ ! -e "$job/cancel" ] && [ ! -e "$job/terminated" ] || exit
    printf %s "$5" | become_supervisor "$1" "$2" "$3" "$4" all &
    outlast "$((child = $!))"
    [ -z "$warner" ] || kill "$warner" 2>/dev/null
    read_code "$job"
    # In a preemption's grace time only steps get SIGTERM, so a program that calls srun may have ended for that reason.
    if timeout 10 squeue --noheader --jobs="$SLURM_JOB_ID" --Format=PreemptTime 2>/dev/null | grep -q '[1-9]'; then
        true >"$job/preempted"
        code=143
    fi
    exit "$code"
}

# FOLDER COMMAND... Runs srun, with a port for the replicas to meet at.
run_step() {
    job=$1
    shift
    port=$((12000 + SLURM_JOB_ID % 8000))
    while grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6; do port=$((port + 1)); done
    export MASTER_PORT="${MASTER_PORT:-$port}" TUNERY_JOB_NAME="$SLURM_JOB_NAME"
    "$@" 2>"$job/srun.out" && return
    code=$?
    # After a replica's failure, what srun says would only bury the program's own error.
    [ -e "$job/culprit" ] || cat "$job/srun.out"
    return "$code"
}

# FOLDER GRACE FIRST LAUNCH PROGRAM... The replica FIRST runs PROGRAM, and prints to the job's own log.
run_replica() {
    job=$1 grace=$2 replica=worker-$SLURM_PROCID first=$3 launch=$4 is_terminated=
    shift 4
    exec 2>&1
    trap 'interrupted=yes is_terminated=yes; true >"$job/terminated"' TERM
    # The variables of PyTorch, torchrun and Lightning. Rank 0 is on the node that runs srun.
    export MASTER_ADDR="${MASTER_ADDR:-$SLURM_LAUNCH_NODE_IPADDR}" SLURM_JOB_NAME="$TUNERY_JOB_NAME"
    export RANK="$SLURM_PROCID" NODE_RANK="$SLURM_PROCID" WORLD_SIZE="$SLURM_NTASKS" PET_NODE_RANK="$SLURM_PROCID"
    export PET_NNODES="$SLURM_NTASKS" PET_MASTER_ADDR="$MASTER_ADDR" PET_MASTER_PORT="$MASTER_PORT"
    unset TUNERY_JOB_NAME
    if [ "$replica" = "$first" ]; then
        (unset TUNERY_DEFINITIONS && export TUNERY_SLURM_TASK="$SLURM_JOB_ID.$SLURMD_NODENAME" && exec "$@") &
        outlast $!
        # One that was left behind would keep the output open, and so srun waiting.
        [ -n "$is_terminated" ] || kill -s KILL $(program_processes | cut -d / -f 3) 2>/dev/null
    else
        job_room=0 disk_free=0
        printf %s "$launch" | become_supervisor "$job/$replica" "$grace" "" "$job/$replica" all &
        outlast $!
        read_code "$job/$replica"
    fi
    [ "$code" = 0 ] || [ -n "$is_terminated" ] || (set -C && echo "$replica $code" >"$job/culprit") 2>/dev/null
    exit "$code"
}
