# What runs on a host, in POSIX sh. A job is a folder:
#
#   owner    `PID STAMP` of its supervisor; the job exists from the moment that this does
#   started  `TIME PID STAMP` of its program
#   pipe     takes the program's output to the log
#   log*     the program's output, in segments; see local/job_log.py
#   masks    what to mask in the log, encrypted; see masks.py
#   writing  renamed to `waiting` while the disk has no room for the log
#   spare    holds room for the job's end, and is emptied once the program's whole tree is gone
#   after    a command to run then
#   closing  there while that command waits for room
#   cancel   asks for the end
#   result   `REASON DETAIL`, once the whole tree is gone and the log is complete
#
# The rules on full disks are those of local/disk.py.

tunery_segment=1048576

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

# Sets $disk_size and $disk_free for the folder $1, in KiB. Both are 0 where the system does not say.
measure() {
    disk_size=0 disk_free=0
    set -- $(LC_ALL=C df -Pk "$1" 2>/dev/null)
    while [ $# -gt 4 ]; do
        case $1$2$3:$4 in
        *[!0-9]*:*) ;;
        *%) disk_size=$1 disk_free=$3 && { [ ! -O / ] || disk_free=$(($1 - $2)); } && return ;;
        esac
        shift
    done
}

# FOLDER [KIB PARTS]. Whether its disk has too little room. $disk_lacks is then how much, in KiB.
is_full() {
    measure "$1"
    set -- "${2:-65536}" "$((disk_size / ${3:-20}))"
    [ "$((disk_lacks = ($1 < $2 ? $1 : $2) - disk_free))" -gt 0 ]
}

# Prints the KiB that the output folder $1 and its working folder take.
used_by() { du -sk "$1" "$1.work" 2>/dev/null | awk '{ n += $1 } END { printf "%.0f", n }'; }

# Whether the job began with plenty of room, and has itself taken nine tenths of that.
has_filled_disk() {
    is_full "$job_outputs" && [ "$job_room" -ge "$((disk_size / 2 < 10485760 ? disk_size / 2 : 10485760))" ] &&
        [ "$(($(used_by "$job_outputs") * 10))" -ge "$((job_room * 9))" ]
}

says_no_room() { LC_ALL=C grep -qi -e 'no space left on device' -e 'dis[ck] quota exceeded'; }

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

# SECONDS PID STAMP FOLDER PROGRAM. It counts its own ticks, so a host that sleeps loses one at most. Nor does a tick count
# while the supervisor is stopped, or the disk is full. A killed supervisor's number may have an heir, whom SIGUSR2 would
# end. A program that has ended is not timed out, however late its supervisor is to notice.
alarm() {
    ticks=$1
    while [ "$ticks" -gt 0 ]; do
        sleep 1
        is_alive "$2" "$3" || return
        case $stamp_state in [Tt]*) ;; *) [ -e "$4/waiting" ] || ticks=$((ticks - 1)) ;; esac
    done
    stamp_of "$5" && is_alive "$2" "$3" && kill -s USR2 "$2"
}

# FOLDER INDEX. Sets $segment.
name_segment() { [ "$2" = 0 ] && segment=$1/log || segment=$1/log.$2; }

# Sets $last_segment to the highest index in the folder $1.
find_last_segment() {
    last_segment=0
    for each in "$1"/log.*; do
        [ ! -e "$each" ] || [ "${each##*.}" -lt "$last_segment" ] || last_segment=${each##*.}
    done
}

is_abandoned() { [ -e "$job/result" ] || [ ! -e "$job/owner" ]; }

# Waits while too many segments are left. Meanwhile the program's writes block.
await_reader() {
    while [ -s "$job/spare.$supervisor" ]; do
        name_segment "$job" "$oldest"
        if [ "$oldest" -lt "$index" ] && [ ! -e "$segment" ]; then
            oldest=$((oldest + 1))
            continue
        fi
        [ "$((kept = index + 1 - oldest))" -ge 8 ] || return 0
        [ "$kept" -ge 64 ] || { measure "$job"; [ "$disk_size" != 0 ] && [ "$((kept * 8192))" -gt "$disk_free" ]; } || return 0
        ! is_abandoned || exit
        sleep 0.5 || sleep 1
    done
}

# Adds $chunk, the base64 of $count bytes, to a segment of $size bytes. On a full disk it keeps the rest, and waits.
append() {
    tries=0
    # BusyBox's base64 may complain and still exit with 0, and may not say why.
    said=$({ printf %s "$chunk" | base64 -d >>"$segment"; } 2>&1) && [ -z "$said" ] && return
    while written=$(wc -c <"$segment"); [ "$((written = ${written:-0} - size))" -lt "$count" ]; do
        case $said in *'No space'* | *'uota exceeded'* | *'write error' | *'short write') ;; *) is_full "$job" || exit ;; esac
        ! is_abandoned || exit
        [ "$tries" != 0 ] || mv "$job/writing" "$job/waiting"
        [ "$(((tries += 1) % 120))" != 0 ] || ! has_filled_disk || ! is_alive "$supervisor" "$supervisor_stamp" ||
            kill -s ALRM "$supervisor"
        sleep 0.5 || sleep 1
        said=$({ printf %s "$chunk" | base64 -d | tail -c "+$((written + 1))" >>"$segment"; } 2>&1)
    done
    [ "$tries" = 0 ] || mv "$job/waiting" "$job/writing"
}

# Copies its input to the log. cat would lose what it held when the disk filled, and a variable cannot hold a NUL.
copy_output() {
    export LC_ALL=C
    index=0 oldest=0 size=0 eager=20
    while :; do
        if [ "$size" = "$tunery_segment" ]; then
            await_reader
            index=$((index + 1)) size=0
        fi
        chunk=$(dd bs="$((tunery_segment - size < 65536 ? tunery_segment - size : 65536))" count=1 | base64) || exit
        [ -n "$chunk" ] || exit 0
        set -- $chunk
        count=$(((${#chunk} - $# + 1) / 4 * 3))
        case $chunk in *==) count=$((count - 2)) ;; *=) count=$((count - 1)) ;; esac
        name_segment "$job" "$index"
        append
        size=$((size + count))
        # Each chunk costs a few processes, so a trickle is left to gather in the pipe.
        [ "$count" -lt 16384 ] || eager=50
        [ "$((eager -= 1))" -ge 0 ] || [ ! -s "$job/spare.$supervisor" ] || sleep 0.1
    done
}

# Opens descriptor 4 for the program's output. Were that the log itself, `echo >/dev/stderr` would empty it.
open_output() {
    # Not every file system has pipes.
    for job_pipe in "$job/pipe" "${TMPDIR:-/tmp}/tunery-$mark"; do
        mkfifo -m 600 "$job_pipe" || continue
        # While it is open for both reading and writing, opening either end does not wait for the other.
        exec 6<>"$job_pipe" 5<"$job_pipe" 4>"$job_pipe" 6<&-
        [ "$job_pipe" = "$job/pipe" ] || rm -f "$job_pipe"
        (exec <&5 3<&- 4>&- 5<&- && copy_output) &
        copier=$!
        exec 5<&-
        return
    done
    exec 4>>"$job/log"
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

# REASON. Ends a copier that is not to be waited for. A process that `tree` missed may hold the pipe.
guard_copier() {
    drain_ticks=20 tries=-4
    while sleep 0.5 || sleep 1; stamp_of "$copier" || exit; do
        if [ -e "$job/waiting" ]; then
            [ "$((tries += 1))" -lt 0 ] || may_wait "$1" "$tries" || break
        else
            [ "$((drain_ticks -= 1))" -ge 0 ] || break
        fi
    done
    kill -s ALRM "$copier"
}

# REASON. Waits until the log is complete, and fails if it could not be written.
drain() {
    exec 4>&-
    [ -n "$copier" ] || return 0
    guard_copier "$1" &
    wait "$copier"
    set -- $?
    kill -s KILL $!
    [ ! -e "$job/waiting" ] || lacks_room=yes
    [ "$1" = 0 ] || [ "$1" = 142 ]
}

# Not every program says so, and the room may be back by the time that one has ended.
log_says_no_room() {
    find_last_segment "$job"
    name_segment "$job" "$last_segment"
    LC_ALL=C grep -av '^\[tunery-relay-' "$segment" | tail -c 4096 | says_no_room
}

# FOLDER GRACE TIMEOUT OUTPUTS ROOM. Its input is the program's launch script, which it passes on unread.
supervise() {
    job=$1 grace=$2 job_outputs=$4 job_room=$5 supervisor=$$ mark=${1##*/}.$$. early= timer= copier=
    # The timer needs them, and the program must not inherit them.
    tunery_definitions=$TUNERY_DEFINITIONS
    unset TUNERY_DEFINITIONS
    trap 'early=cancelled' USR1
    trap 'early=signalled' TERM HUP
    stamp_of $$ && mkdir -p "$job" || exit
    supervisor_stamp=$stamp
    claim || exit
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
        kill -s TERM $left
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
    [ "$1" != exited ] || [ "$2" = 0 ] || ! log_says_no_room || set -- no-room "$2"
    [ -z "$lacks_room" ] || [ "$1" = signalled ] || [ "$1" = cancelled ] || set -- filled
    [ "$1" != no-room ] || true >"$job_outputs/.tunery-ran-out-of-room"
    [ ! -e "$job/cancel" ] || set -- cancelled
    # A disk that copies on write may have no room even for this.
    until record "$job/result" "$1 $2"; do
        may_wait "$1" 1 && is_full "$job" && sleep 1 || break
    done
    exit
}

# FOLDER GRACE TIMEOUT OUTPUTS LAUNCH. The supervisor makes the claim, so there is never a job without one.
# On a full disk it prints how many KiB are lacking, and returns 75.
start() {
    [ ! -e "$1/owner" ] || return 0
    [ -d "$4" ] && job_room=$(used_by "$4") || job_room=0
    { [ -d "${1%/*}" ] && [ -d "${4%/*}" ]; } || (umask 077 && mkdir -p "${1%/*}" "${4%/*}") || return
    mkdir -p "$4" || return
    if [ -e "$4/.tunery-ran-out-of-room" ]; then
        is_full "$4" 1048576 4 || rm -f "$4/.tunery-ran-out-of-room"
    else
        is_full "$4"
    fi
    [ "$disk_lacks" -le 0 ] || { echo "$disk_lacks"; return 75; }
    # printf is built in, so the launch script and its secrets are in no command line.
    said=$(printf %s "$5" 2>/dev/null | {
        export TUNERY_DEFINITIONS
        detach sh -c 'eval "$TUNERY_DEFINITIONS"; supervise "$@"' tunery-job "$1" "$2" "$3" "$4" "$((job_room + disk_free))"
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
    else
        [ -e "$job/cancel" ] && result=cancelled || result=lost
        record "$job/result" "$result"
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
        [ -n "$result" ] || { [ ! -e "$job/waiting" ] && [ ! -e "$job/closing" ]; } || result=waiting
        read -r started program program_stamp <"$job/started"
        [ ! -e "$job/owner" ] || printf '%s\n' "${job##*/} ${started:--} ${result:-live}"
    done 2>/dev/null
}

# FOLDER OFFSET SIZE. What has been removed reads as zeros, so that every offset stays good.
read_log() {
    index=$(($2 / tunery_segment)) inner=$(($2 % tunery_segment))
    # Looked for first: once the next segment is there, this one is complete.
    find_last_segment "$1"
    name_segment "$1" "$index"
    if [ "$last_segment" = 0 ]; then
        # A file `log` that is the only one may have any length.
        tail -c "+$(($2 + 1))" "$1/log"
    elif [ "$index" -ge "$last_segment" ]; then
        tail -c "+$((inner + 1))" "$segment"
    else
        if [ -e "$segment" ]; then tail -c "+$((inner + 1))" "$segment"; else head -c "$((tunery_segment - inner))" /dev/zero; fi &&
            if [ -e "$1/log.$((index + 1))" ]; then cat "$1/log.$((index + 1))"; else head -c "$3" /dev/zero; fi
    fi | head -c "$3"
} 2>/dev/null

# FOLDER INDEX. Removes the segments with a lower index, but never the last. A slow disk holds up no poll.
remove_segments() {
    find_last_segment "$1"
    folder=$1 end=$(($2 < last_segment ? $2 : last_segment))
    set --
    for each in "$folder"/log "$folder"/log.*; do
        case $each in */log) index=0 ;; *) index=${each##*.} ;; esac
        [ ! -e "$each" ] || [ "$index" -ge "$end" ] || set -- "$@" "$each"
    done
    rm -f "$@" >/dev/null 2>&1 &
}

cancel() {
    [ -e "$1/owner" ] && [ ! -e "$1/result" ] || return 0
    read -r supervisor supervisor_stamp <"$1/owner"
    # A new name takes no room.
    true >"$1/cancel" || mv "$1/owner.$supervisor" "$1/cancel"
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
    for tool in awk base64 cat date dd df du grep head ln mkdir mv rm sleep tail wc; do
        command -v "$tool" >/dev/null || { echo "install $tool"; return 1; }
    done
    command -v setsid >/dev/null || command -v perl >/dev/null || { echo "install setsid or perl"; return 1; }
    [ "$(command -v printf)" = printf ] || { echo "its sh must have printf built in, as dash and bash do"; return 1; }
    printf %s "${HOME:-$PWD}"
}
