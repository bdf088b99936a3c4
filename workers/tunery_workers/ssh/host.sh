# What runs on a host, in POSIX sh. A job is a folder:
#
#   owner    `PID STAMP` of its supervisor; the job exists from the moment that this does
#   started  `TIME PID STAMP` of its program
#   pipe     takes the program's output to the log
#   log      the program's output
#   after    a command to run once the program's whole tree is gone
#   cancel   asks for the end
#   result   `REASON DETAIL`, once the whole tree is gone and the log is complete

# Names the life of process $1 in $stamp, since its number is used again, most of all after a reboot.
stamp_of() {
    if [ -r /proc/self/stat ]; then
        boot=
        { read -r boot </proc/sys/kernel/random/boot_id; read -r stamp <"/proc/$1/stat"; } 2>/dev/null || return
        set -- ${stamp##*) }
        stamp=$boot/${20}
    else
        set -- $(LC_ALL=C TZ=UTC ps -o stat= -o lstart= -p "$1")
        stamp=$3/$4/$5/$6
    fi
    case $1 in '' | Z*) return 1 ;; esac
}

is_alive() { stamp_of "$1" && [ "$stamp" = "$2" ]; }

# Makes the file $1 appear whole. Of two writers, the first wins.
record() {
    printf '%s\n' "$2" >"$1.$$" && ln "$1.$$" "$1"
    set -- "$1" $?
    rm -f "$1.$$"
    return "$2"
}

# Becomes a command in a session of its own.
detach() {
    command -v setsid >/dev/null && exec setsid "$@"
    exec perl -MPOSIX -e 'setsid; exec @ARGV' -- "$@"
}

# Prints the processes that carry the mark $1 or are listed in $2, with all below them or in a session with them.
tree() {
    if [ -r /proc/self/stat ]; then
        grep -lsF "TUNERY_JOB_MARK=$1" /proc/[0-9]*/environ
        cat /proc/[0-9]*/stat 2>/dev/null
    else
        ps -A -o pid= -o stat= -o ppid= -o pgid= -o pgid=
    fi | LC_ALL=C awk -v listed="$2" -v supervisor="$supervisor" '
        BEGIN { for (n = split(listed, each); n; n--) ours[each[n]] = sessions[each[n]] = 1 }
        /^\/proc\// { split($0, each, "/"); ours[each[3]] = 1; next }
        { sub(/ \(.*\) /, " ") }
        $2 !~ /^Z/ || $19 > 1 { parent[$1] = $3; session[$1] = $5 }
        END {
            do {
                grew = 0
                for (pid in parent)
                    if (!(pid in found) && (pid in ours || parent[pid] in found || session[pid] in sessions)) {
                        grew = found[pid] = 1
                        if (session[pid] != supervisor) sessions[session[pid]] = 1
                        printf "%s ", pid
                    }
            } while (grew)
        }'
}

# SECONDS PID STAMP. The supervisor may have been killed by then, and SIGUSR2 would end the heir of its number.
alarm() { sleep "$1" && is_alive "$2" "$3" && kill -s USR2 "$2"; }

# Opens descriptor 4 for the program's output. Were that the log itself, `echo >/dev/stderr` would empty it.
open_output() {
    if mkfifo -m 600 "$job/pipe"; then
        # While it is open for both reading and writing, opening either end does not wait for the other.
        exec 6<>"$job/pipe" 5<"$job/pipe" 4>"$job/pipe" 6<&-
        cat -u <&5 >>"$job/log" 3<&- 4>&- 5<&- &
        copier=$!
        exec 5<&-
    else
        exec 4>>"$job/log"
    fi
}

# Waits until the log is complete, and fails if it could not be written. A process that `tree` missed may hold the pipe.
drain() {
    [ -n "$copier" ] || return 0
    drain_ticks=100
    while stamp_of "$copier"; do
        [ "$((drain_ticks -= 1))" -ge 0 ] || { kill -s KILL "$copier"; return 0; }
        sleep 0.1 || sleep 1
    done
    wait "$copier"
}

# FOLDER GRACE TIMEOUT. Its input is the program's launch script, which it passes on unread.
supervise() {
    job=$1 grace=$2 supervisor=$$ mark=${1##*/}.$$. early= timer= copier=
    # The timer needs them, and the program must not inherit them.
    tunery_definitions=$TUNERY_DEFINITIONS
    unset TUNERY_DEFINITIONS
    trap 'early=cancelled' USR1
    trap 'early=signalled' TERM HUP
    stamp_of $$ && mkdir -p "$job" || exit
    supervisor_stamp=$stamp
    record "$job/owner" "$$ $stamp" || exit
    exec 3<&0 </dev/null >/dev/null 2>&1
    : >>"$job/log" || { record "$job/result" "unwritable"; exit; }
    open_output
    detach sh -s "$mark" "$job/after" <&3 3<&- >&4 2>&4 4>&- &
    program=$!
    exec 3<&- 4>&-
    stamp_of "$program"
    record "$job/started" "$(date +%s) $program $stamp"
    trap "finish timeout $3" USR2
    if [ -n "$3" ]; then
        # With the job's mark, so that `settle` finds it.
        (
            export TUNERY_JOB_MARK="$mark" TUNERY_DEFINITIONS="$tunery_definitions"
            detach sh -c 'eval "$TUNERY_DEFINITIONS"; alarm "$@"' tunery-timer "$3" $$ "$supervisor_stamp"
        ) &
        timer=$!
    fi
    trap 'finish cancelled' USR1
    trap 'finish signalled' TERM HUP
    [ -z "$early" ] || finish "$early"
    wait "$program"
    code=$?
    # A shutdown signals everything at once, and the program may die first.
    [ "$code" != 143 ] || sleep 1
    finish exited "$code"
}

finish() {
    trap '' USR1 USR2 TERM HUP
    [ -z "$timer" ] || kill -s KILL -- "$timer" "-$timer"
    left=$(tree "$mark" "$program")
    if [ -n "$left" ]; then
        kill -s TERM $left
        kill -s CONT $left
        deadline=$(($(date +%s) + grace))
        while left=$(tree "$mark" "$program $left"); [ -n "$left" ]; do
            [ "$grace" != 0 ] && [ "$(date +%s)" -le "$deadline" ] || kill -s KILL $left
            sleep 0.1 || sleep 1
        done
    fi
    # This outweighs a clean exit: the result may be in the part that was lost.
    drain || [ "$1" != exited ] || set -- unwritable
    [ ! -e "$job/after" ] || sh "$job/after" >>"$job/log" 2>&1
    [ ! -e "$job/cancel" ] || set -- cancelled
    record "$job/result" "$1 $2"
    exit
}

# FOLDER GRACE TIMEOUT OUTPUTS LAUNCH. The supervisor makes the claim, so there is never a job without one.
start() {
    [ ! -e "$1/owner" ] || return 0
    (umask 077 && mkdir -p "${1%/*}" "${4%/*}") && mkdir -p "$4" || return
    # printf is built in, so the launch script and its secrets are in no command line.
    said=$(printf %s "$5" 2>/dev/null | {
        export TUNERY_DEFINITIONS
        detach sh -c 'eval "$TUNERY_DEFINITIONS"; supervise "$@"' tunery-job "$1" "$2" "$3"
    } 2>&1 &)
    [ -e "$1/owner" ] || { printf '%s\n' "$said"; return 1; }
}

# Does what a dead supervisor could not.
settle() {
    read -r started program program_stamp <"$job/started"
    is_alive "$program" "$program_stamp" || program=
    left=$(tree "${job##*/}.$supervisor." "$program")
    if [ -n "$left" ]; then
        kill -s KILL $left
    elif [ -e "$job/cancel" ]; then
        record "$job/result" cancelled
    else
        record "$job/result" lost
    fi
}

# Prints `NAME STARTED REASON DETAIL` for each job in the folder $1. A live job costs no process.
statuses() {
    for job in "$1"/*; do
        [ -e "$job/owner" ] || continue
        supervisor= supervisor_stamp= started= program= program_stamp= result=
        read -r supervisor supervisor_stamp <"$job/owner"
        # In this order: a supervisor writes `started`, then `result`, and then ends.
        is_alive "$supervisor" "$supervisor_stamp" || [ -e "$job/result" ] || settle
        # A power cut can leave the file empty.
        [ ! -e "$job/result" ] || read -r result <"$job/result" || result=lost
        read -r started program program_stamp <"$job/started"
        [ ! -e "$job/owner" ] || printf '%s\n' "${job##*/} ${started:--} ${result:-live}"
    done 2>/dev/null
}

# FOLDER OFFSET SIZE
read_log() { tail -c "+$(($2 + 1))" "$1/log" | head -c "$3"; } 2>/dev/null

# FOLDER SIZE. Makes a hole of the log's start, where the host can; see raw_logs.py. A slow disk holds up no poll.
give_back() { fallocate -p -l "$2" "$1/log" >/dev/null 2>&1 & }

cancel() {
    [ -e "$1/owner" ] && [ ! -e "$1/result" ] || return 0
    # The signal goes even where a full disk refuses the file.
    true >"$1/cancel"
    read -r supervisor supervisor_stamp <"$1/owner"
    ! is_alive "$supervisor" "$supervisor_stamp" || kill -s USR1 "$supervisor" || :
}

# The rename hides the job at a stroke; half a folder would look like a lost job.
clean_up() {
    old=${1%/*}/.old-${1##*/}.$$
    if [ -e "$1/result" ]; then
        mv "$1" "$old" || [ ! -e "$1" ] || return
        rm -rf "${1%/*}"/.old-* || :
    elif [ -e "$1/owner" ]; then
        echo "it has not ended; cancel it first"
        return 1
    fi
}

# Prints the home folder, if the host has what the rest needs.
check_host() {
    for tool in awk cat date grep head ln mkdir mv rm sleep tail; do
        command -v "$tool" >/dev/null || { echo "install $tool"; return 1; }
    done
    command -v setsid >/dev/null || command -v perl >/dev/null || { echo "install setsid or perl"; return 1; }
    [ "$(command -v printf)" = printf ] || { echo "its sh must have printf built in, as dash and bash do"; return 1; }
    printf %s "${HOME:-$PWD}"
}
