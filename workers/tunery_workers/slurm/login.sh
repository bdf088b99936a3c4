# What runs where sbatch is, after shell/host.sh, whose `statuses`, `cancel` and `clean_up` it replaces. A job exists from
# the moment that its folder does. To that it adds:
#
#   id        Slurm's number for it, unless the reply of sbatch was lost
#   replicas  their names, if it has several

# Drops the variables that would filter a listing, or that describe this machine's GPUs or a job that the manager is in.
in_job=$SLURM_JOB_ID
for each in $(awk 'BEGIN { for (name in ENVIRON) if (name ~ /^[A-Z_]+$/) print name }'); do
    case $each in
    SQUEUE_* | SCANCEL_* | SINFO_* | SBATCH_WAIT | SBATCH_ARRAY_INX | SBATCH_SIGNAL | SBATCH_ERROR) unset "$each" ;;
    *_VISIBLE_DEVICES | GPU_DEVICE_ORDINAL | ZE_AFFINITY_MASK) unset "$each" ;;
    SLURM_CONF* | SLURM_CLUSTERS | SLURM_JWT) ;;
    SLURM_* | SLURMD_* | SRUN_* | PMI*) [ -z "$in_job" ] || unset "$each" ;;
    esac
done

# FOLDER OUTPUTS SECONDS FIRST SCRIPT OPTION... Of two managers, the one that makes the folder submits.
# The folder stays if Slurm may have taken the job, so that it is looked for in the queue, and not submitted again.
submit() {
    [ ! -d "$1" ] && [ ! -e "${1%/*}/.removed/${1##*/}" ] || return 0
    prepare "$1" "$2" || return
    said=$(mkdir "$1" 2>&1) || { [ -d "$1" ] && return 0; echo "$said"; return 1; }
    job=$1 seconds=$3 first=$4 script=$5
    shift 5
    # printf is built in, so the secrets are in no command line.
    said=$(exec 2>&1 && eval "$first" && printf %s "$script" | timeout "$seconds" sbatch --parsable "$@")
    code=$?
    id=$(printf '%s\n' "$said" | sed -n 's/^\([0-9][0-9]*\)\(;.*\)\{0,1\}$/\1/p' | tail -n 1)
    case $code:$id:$said in
    # Taken.
    0:[0-9]*) echo "$id" >"$job/id.new" && mv "$job/id.new" "$job/id"; return 0 ;;
    # Not taken, since the queue is full, though sbatch went on trying until its time was up.
    *'sleeping and retrying'*) rm -rf "$job" ;;
    # Perhaps taken: sbatch was ended, or the reply was lost.
    0:* | 124:* | 1[34]?:* | *'timed out'* | *'Zero Bytes'* | *'Communication'* | *'nexpected message'*) return 0 ;;
    # Refused.
    *) rm -rf "$job" ;;
    esac
    printf '%s\n' "$said"
    return 65
}

# FOLDER. Sets $id, which is empty if it is not known.
read_id() { read -r id <"$1/ran-as" || read -r id <"$1/id" || id=; }

# Prints `NAME|ID|MARKS|STARTED|ENDED|RESULT|NOTICE|REPLICAS|CULPRIT` for each job in the folder $1.
statuses() {
    for job in "$1"/*; do
        [ -d "$job" ] || continue
        marks= started= ended= result= notice= replicas= culprit=
        # First, since the rest is written before it.
        [ ! -e "$job/result" ] || { read -r result <"$job/result" || result=lost; ended=$(date -r "$job/result" +%s); }
        read_id "$job"
        read -r replicas <"$job/replicas"
        [ ! -e "$job/cancel" ] || marks=cancel
        if read -r started each <"$job/started"; then
            for each in terminated warned waiting closing; do [ ! -e "$job/$each" ] || marks="$marks $each"; done
            read -r culprit <"$job/culprit"
        fi
        while read -r line; do
            case $line in
            *'oom'[-_]'kill event'*) notice=OUT_OF_MEMORY ;;
            *'*** JOB '*'DUE TO TIME LIMIT'*) notice=TIMEOUT ;;
            *'*** JOB '*'DUE TO PREEMPTION'* | *'*** JOB '*'DUE TO JOB REQUEUE'*) notice=PREEMPTED ;;
            *'*** JOB '*'DUE TO NODE FAILURE'*) notice=NODE_FAIL ;;
            *'*** JOB '*' CANCELLED AT '*) notice=${notice:-CANCELLED} ;;
            esac
        done <"$job/slurm.out"
        [ -z "$result" ] || [ ! -e "$job/preempted" ] || notice=${notice:-PREEMPTED}
        [ ! -d "$job" ] || printf '%s\n' "${job##*/}|$id|$marks|$started|$ended|$result|$notice|$replicas|$culprit"
    done 2>/dev/null
    return 0
}

# SECONDS
list_queue() {
    SLURM_TIME_FORMAT=%s timeout "$1" squeue --noheader --all --states=all --user="$(id -u)" --format='%i|%T|%S|%e|%N|%P|%r|%j'
}

# FOLDER SECONDS QOS OPTION... Has Slurm check a request. Prints `NAME|TIME`: the longest that the QOS allows, which may
# be more than the partition does, or else the partition that Slurm chose.
test_request() {
    above=$1 seconds=$2 qos=$3
    shift 3
    until [ -e "${above:-/}" ]; do above=${above%/*}; done
    [ -d "${above:-/}" ] && [ -w "${above:-/}" ] || { echo "${above:-/}"; return 73; }
    if ! said=$(timeout "$seconds" sbatch --test-only "$@" --wrap=true 2>&1); then
        # Sites close an account by allowing it no jobs.
        case $said in *AssocMaxSubmit*)
            list_queue "$seconds" | grep -q '|PENDING|\||RUNNING|' || said='sbatch: this account may submit no job at all'
        esac
        printf '%s\n' "$said"
        return 65
    fi
    said=${said##* in partition }
    if [ -n "$qos" ]; then
        timeout "$seconds" sacctmgr --noheader --parsable2 show qos "name=$qos" format=name,maxwall
    else
        timeout "$seconds" sinfo --noheader --partition="${said%%[!-_.A-Za-z0-9]*}" --format='%R|%l'
    fi 2>/dev/null | head -n 1
}

# FOLDER NAME SECONDS
cancel() {
    [ -d "$1" ] && [ ! -e "$1/result" ] || return 0
    # On a full disk it is cancelled all the same.
    true >"$1/cancel"
    read_id "$1"
    if [ -n "$id" ]; then end_jobs "$3" "$id"; else end_jobs "$3" --user="$(id -u)" --name="$2"; fi
} 2>/dev/null

# SECONDS WHICH...
end_jobs() {
    seconds=$1
    shift
    timeout "$seconds" scancel --quiet "$@" 2>&1
}

# FOLDER. A job that never started, or that Slurm killed, has left no result.
clean_up() {
    [ ! -d "$1" ] || [ -e "$1/result" ] || true >"$1/result"
    remove_job "$1"
}
