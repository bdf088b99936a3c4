# What runs on a host, in POSIX sh. A job is a folder:
#
#   owner    `PID STAMP` of its supervisor; the job exists from the moment that this does
#   started  `TIME PID STAMP` of its program
#   pipe     takes the program's output to the log
#   log*     the program's output, in segments; see local/job_log.py
#   masks    what to mask in the log, encrypted; see masks.py
#   writing  renamed to `waiting` while the disk has no room for the log, and to `held` while that is at its bound
#   spare    holds room for the job's end, and is emptied once the program's whole tree is gone
#   after    a command to run then
#   closing  there while that command waits for room
#   cancel   asks for the end
#   result   `REASON DETAIL`, once the whole tree is gone and the log is complete
#
# Beside the jobs, `.removed` has an empty file for each that has been cleaned up, so that none starts again.
#
# disk.sh and job_log.sh are sent with it.

# Names the life of process $1 in $stamp, since its number is used again, most of all after a reboot.
# Its state goes in $stamp_state.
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
    stamp_state=$1
    case $1 in '' | Z*) return 1 ;; esac
}

is_alive() { stamp_of "$1" && [ "$stamp" = "$2" ]; }

# Makes the file $1 appear whole. It writes over a draft whose room was taken at the start.
record() { printf '%s\n' "$2" 1<>"$1.$supervisor" && mv "$1.$supervisor" "$1"; }

# Makes the job exist. Of two supervisors, the first wins.
claim() {
    if printf '%99s' '' >"$job/started.$$" && printf '%99s' '' >"$job/result.$$" && true >>"$job/log" &&
        printf '%65536s' '' >"$job/spare.$$" && printf '%s\n' "$$ $supervisor_stamp" >"$job/owner.$$" &&
        true >"$job/writing" && ln "$job/owner.$$" "$job/owner"; then
        return
    fi
    rm -f "$job"/*."$$"
    echo "cannot write in $job; is its disk or its quota full?"
    return 1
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

# SECONDS PID STAMP FOLDER PROGRAM. It counts its own ticks, so a host that sleeps loses one at most. Nor does a tick
# count while the supervisor is stopped, or the disk is full. A program that has ended is not timed out, however late
# its supervisor is to notice. A killed supervisor's number may have an heir, whom SIGUSR2 would end.
# A wait at the log's bound has ten times as many ticks of its own, which count only while a manager reads.
alarm() {
    ticks=$1 held_ticks=$(($1 * 10)) grown_to= unread_ticks=0
    while [ "$ticks" -gt 0 ] && [ "$held_ticks" -gt 0 ]; do
        sleep 1
        is_alive "$2" "$3" || return
        case $stamp_state in [Tt]*) continue ;; esac
        if [ -e "$4/held" ]; then
            find_last_segment "$4"
            [ "$last_segment" = "$grown_to" ] || grown_to=$last_segment unread_ticks=0
            [ "$((unread_ticks += 1))" -gt 10 ] || held_ticks=$((held_ticks - 1))
        elif [ ! -e "$4/waiting" ]; then
            ticks=$((ticks - 1))
        fi
    done
    stamp_of "$5" && is_alive "$2" "$3" && kill -s USR2 "$2"
}

# REASON TRIES. Whether a job whose program has ended is to go on waiting for room. It asks `du` only now and then.
may_wait() {
    case $1 in cancelled | signalled | filled) return 1 ;; esac
    [ ! -e "$job/cancel" ] && [ -e "$job/owner" ] && { [ "$(($2 % 120))" != 0 ] || ! has_filled_disk; }
}

# REASON. Closes the working folder. One that is left open loses nothing: the next run or `fetch` finds it.
close_folder() {
    tries=0
    until notes=$(sh "$job/after" 2>&1 4>&-); do
        printf %s "$notes" | says_no_room || is_full "$job_outputs" || break
        may_wait "$1" "$tries" || { lacks_room=yes && break; }
        tries=$((tries + 1))
        true >"$job/closing"
        sleep 0.5 || sleep 1
    done
    [ "$tries" = 0 ] || rm -f "$job/closing"
    [ -z "$notes" ] || printf '%s\n' "$notes" >&4 &
}

# FOLDER GRACE TIMEOUT OUTPUTS ROOM [all]. Its input is the program's launch script, which it passes on unread.
# `all` says that a SIGTERM from outside reaches the program too, as Slurm's does.
supervise() {
    job=$1 grace=$2 job_outputs=$4 job_room=$5 sigterm_reaches=$6 supervisor=$$ mark=${1##*/}.$$. early= timer= copier=
    # The timer needs them, and the program must not inherit them.
    tunery_definitions=$TUNERY_DEFINITIONS
    unset TUNERY_DEFINITIONS
    trap 'early=cancelled' USR1
    trap 'early=signalled' TERM HUP
    stamp_of $$ && mkdir -p "$job" || exit
    supervisor_stamp=$stamp
    claim || exit
    # Asked after the claim, since `clean_up` notes a name before it frees it.
    [ ! -e "${job%/*}/.removed/${job##*/}" ] || { record "$job/result" cancelled; exit; }
    exec 3<&0 </dev/null >/dev/null 2>&1
    open_output
    detach sh -s "$mark" "$job/after" <&3 3<&- >&4 2>&4 4>&- &
    program=$!
    exec 3<&-
    stamp_of "$program"
    record "$job/started" "$(date +%s) $program $stamp"
    trap "finish timeout $3" USR2
    trap 'finish filled' ALRM
    if [ -n "$3" ]; then
        # With the job's mark, so that `settle` finds it.
        (
            export TUNERY_JOB_MARK="$mark" TUNERY_DEFINITIONS="$tunery_definitions"
            detach sh -c 'eval "$TUNERY_DEFINITIONS"; alarm "$@"' tunery-timer "$3" $$ "$supervisor_stamp" "$job" "$program"
        ) 4>&- &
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
    trap '' USR1 USR2 TERM HUP ALRM
    lacks_room=
    [ -z "$timer" ] || kill -s KILL -- "$timer" "-$timer"
    left=$(tree "$mark" "$program")
    if [ -n "$left" ]; then
        # A second one could interrupt a program that is saving its state.
        [ "$1 $sigterm_reaches" = "signalled all" ] || kill -s TERM $left
        kill -s CONT $left
        deadline=$(($(date +%s) + grace))
        while left=$(tree "$mark" "$program $left"); [ -n "$left" ]; do
            [ "$grace" != 0 ] && [ "$(date +%s)" -le "$deadline" ] || kill -s KILL $left
            sleep 0.1 || sleep 1
        done
    fi
    if [ "$1" = exited ] && [ "$2" != 0 ] && is_full "$job_outputs"; then
        has_filled_disk && set -- filled "$2" || set -- no-room "$2"
    fi
    true >"$job/spare.$$"
    [ ! -e "$job/after" ] || close_folder "$1"
    # This outweighs a clean exit: the result may be in the part that was lost.
    drain "$1" || [ "$1" != exited ] || set -- unwritable
    # The room may be back by the time that the program has ended.
    if [ "$1" = exited ] && [ "$2" != 0 ] && log_end | says_no_room; then
        falls_short "$job_outputs" 1048576 4 && set -- no-room "$2" || set -- had-room "$2"
    fi
    [ -z "$lacks_room" ] || [ "$1" = signalled ] || [ "$1" = cancelled ] || set -- filled
    [ "$1" != no-room ] || true >"$job_outputs/.tunery-ran-out-of-room"
    [ ! -e "$job/cancel" ] || set -- cancelled
    # A disk that copies on write may have no room even for this.
    until record "$job/result" "$1 $2"; do
        may_wait "$1" 1 && is_full "$job" && sleep 1 || break
    done
    exit
}

# FOLDER OUTPUTS. Makes the output folder, and the one above the job's.
# On a full disk it prints how many KiB are lacking and how many the trial's own files take, and returns 75.
prepare() {
    [ -d "$2" ] && job_room=$(used_by "$2") || job_room=0
    { [ -d "${1%/*}/.removed" ] && [ -d "${2%/*}" ]; } || (umask 077 && mkdir -p "${1%/*}/.removed" "${2%/*}") || return
    mkdir -p "$2" || return
    if [ -e "$2/.tunery-ran-out-of-room" ]; then
        falls_short "$2" 1048576 4 || rm -f "$2/.tunery-ran-out-of-room"
    else
        falls_short "$2"
    fi
    [ "$disk_lacks" -le 0 ] || { echo "$disk_lacks $job_room"; return 75; }
}

# FOLDER GRACE TIMEOUT OUTPUTS [all]. After `prepare`.
become_supervisor() {
    export TUNERY_DEFINITIONS
    detach sh -c 'eval "$TUNERY_DEFINITIONS"; supervise "$@"' tunery-job "$1" "$2" "$3" "$4" "$((job_room + disk_free))" "$5"
}

# FOLDER GRACE TIMEOUT OUTPUTS LAUNCH. The supervisor makes the claim, so there is never a job without one.
start() {
    [ ! -e "$1/owner" ] || return 0
    prepare "$1" "$4" || return
    # printf is built in, so the launch script and its secrets are in no command line.
    said=$(printf %s "$5" 2>/dev/null | become_supervisor "$1" "$2" "$3" "$4" 2>&1 &)
    [ -e "$1/owner" ] || { printf '%s\n' "$said"; return 1; }
}

# Does what a dead supervisor could not.
settle() {
    read -r started program program_stamp <"$job/started"
    is_alive "$program" "$program_stamp" || program=
    left=$(tree "${job##*/}.$supervisor." "$program")
    if [ -n "$left" ]; then
        kill -s KILL $left
    else
        [ -e "$job/cancel" ] && result=cancelled || result=lost
        record "$job/result" "$result"
    fi
}

# Prints `NAME STARTED[:ENDED] REASON DETAIL` for each job in the folder $1. A live job costs no process.
statuses() {
    for job in "$1"/*; do
        [ -e "$job/owner" ] || continue
        supervisor= supervisor_stamp= started= program= program_stamp= result=
        read -r supervisor supervisor_stamp <"$job/owner"
        # In this order: a supervisor writes `started`, then `result`, and then ends.
        is_alive "$supervisor" "$supervisor_stamp" || [ -e "$job/result" ] || settle
        # A power cut can leave the file empty.
        [ ! -e "$job/result" ] || read -r result <"$job/result" || result=lost
        [ -n "$result" ] || { [ ! -e "$job/waiting" ] && [ ! -e "$job/closing" ]; } || result=waiting
        read -r started program program_stamp <"$job/started"
        [ -e "$job/result" ] && ended=$(date -r "$job/result" +%s) || ended=
        [ ! -e "$job/owner" ] || printf '%s\n' "${job##*/} ${started:--}${ended:+:$ended} ${result:-live}"
    done 2>/dev/null
}

cancel() {
    [ -e "$1/owner" ] && [ ! -e "$1/result" ] || return 0
    read -r supervisor supervisor_stamp <"$1/owner"
    # A new name takes no room.
    true >"$1/cancel" || mv "$1/owner.$supervisor" "$1/cancel"
    ! is_alive "$supervisor" "$supervisor_stamp" || kill -s USR1 "$supervisor" || :
}

# FOLDER. A disk with no room for a new file still lets one of the job's be renamed.
note_removed() {
    removed=${1%/*}/.removed/${1##*/}
    [ -d "${removed%/*}" ] || (umask 077 && mkdir -p "${removed%/*}")
    true >"$removed" || for empty in writing waiting held; do
        mv "$1/$empty" "$removed" && true >"$removed" && return
    done
} 2>/dev/null

# FOLDER DAYS. Forgets the older names. A slow disk holds up no poll.
prune_removed() { find "$1/.removed" -type f -mtime "+$2" -exec rm -f {} + >/dev/null 2>&1 & }

# The rename hides the job at a stroke; half a folder would look like a lost job.
remove_job() {
    old=${1%/*}/.old-${1##*/}.$$
    if [ -e "$1/result" ]; then
        # Until its name is noted, the job itself keeps it used. Its log may hold the room for that.
        note_removed "$1" || { rm -f "$1"/log "$1"/log.* && note_removed "$1"; } ||
            { echo "its disk or its quota is full" && return 1; }
        mv "$1" "$old" || [ ! -e "$1" ] || return
        rm -rf "${1%/*}"/.old-* || :
    elif [ -e "$1/owner" ]; then
        echo "it has not ended; cancel it first"
        return 1
    else
        note_removed "$1" || :
    fi
}

clean_up() { remove_job "$1"; }

# Prints the home folder, if the host has what the rest needs.
check_host() {
    for tool in awk base64 cat date dd df du grep head ln mkdir mv rm sleep tail wc; do
        command -v "$tool" >/dev/null || { echo "install $tool"; return 1; }
    done
    command -v setsid >/dev/null || command -v perl >/dev/null || { echo "install setsid or perl"; return 1; }
    [ "$(command -v printf)" = printf ] || { echo "its sh must have printf built in, as dash and bash do"; return 1; }
    printf %s "${HOME:-$PWD}"
}
