# Writes and reads a job's raw log, as local/job_log.py does. Part of host.sh.

tunery_segment=1048576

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
        measure "$job"
        [ "$kept" -ge 1024 ] || { [ "$disk_size" != 0 ] && [ "$((kept * 8192))" -gt "$disk_free" ]; } || return 0
        ! is_abandoned || exit
        [ -e "$job/held" ] || mv "$job/writing" "$job/held"
        sleep 0.5 || sleep 1
    done
}

# Adds $chunk, the base64 of $count bytes, to a segment of $size bytes. On a full disk it keeps the rest, and waits.
append() {
    tries=0
    # BusyBox's base64 may complain and still exit with 0, and may not say why.
    said=$({ printf %s "$chunk" | base64 -d >>"$segment"; } 2>&1) && [ -z "$said" ] && return
    while written=$(wc -c <"$segment"); [ "$((written = ${written:-0} - size))" -lt "$count" ]; do
        case $said in
        *'No space'* | *'uota exceeded'* | *'write error' | *'short write') ;;
        *) is_full "$job" || exit ;;
        esac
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
            [ ! -e "$job/held" ] || mv "$job/held" "$job/writing"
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
        # It outlasts a SIGTERM for everything, or the program's next line would kill it while it saves its state.
        (trap '' TERM && exec <&5 3<&- 4>&- 5<&- && copy_output) &
        copier=$!
        exec 5<&-
        return
    done
    exec 4>>"$job/log"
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

log_end() {
    find_last_segment "$job"
    name_segment "$job" "$last_segment"
    LC_ALL=C grep -av '^\[tunery-relay-' "$segment" | tail -c 4096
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
        rest=$((tunery_segment - inner))
        if [ -e "$segment" ]; then tail -c "+$((inner + 1))" "$segment"; else head -c "$rest" /dev/zero; fi &&
            if [ -e "$1/log.$((index + 1))" ]; then cat "$1/log.$((index + 1))"; else head -c "$3" /dev/zero; fi
    fi | head -c "$3"
} 2>/dev/null

# FOLDER. Prints where the last full segment starts.
tail_offset() {
    find_last_segment "$1"
    echo $((last_segment > 0 ? (last_segment - 1) * tunery_segment : 0))
}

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
