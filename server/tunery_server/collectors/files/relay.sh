# Runs a program. Beside it, relays its metric files through the log and runs the study's evaluation.
# The names are odd so as not to change a variable that the job exports.
t_mark=$1 t_kind=$2 t_root=$3 t_pattern=$4 t_root2=$5 t_pattern2=$6 t_every=$7 t_after=$8 t_evaluate=$9
shift 9
IFS='
'
PATH=$PATH:/usr/bin:/bin
set -f

t_list() (
    cd "$1" || exit
    [ "$t_kind" != events ] || exec find . -type f -name '*tfevents*'
    set +f
    if [ "$t_kind" = mlflow ]; then
        for t_name in ./*/*/metrics; do
            t_found=$(find "$t_name" -type f) t_name=${t_name%/*}
            case $(cat "$t_name/meta.yaml") in *"${IFS}status: 4$IFS"*) t_found=$t_found$IFS$t_name/meta.yaml ;; esac
            [ -e "$t_name/tags/mlflow.parentRunId" ] || printf '%s\n' "$t_found"
        done
        exit
    fi
    for t_name in ./$2; do [ ! -f "$t_name" ] || printf '%s\n' "$t_name"; done
)
t_each() { t_each_in "$1" "$t_root" "$t_pattern" "$t_root2"; t_each_in "$1" "$t_root2" "$t_pattern2" "$t_root"; }
t_each_in() {
    [ -z "$2" ] || for t_name in $(t_list "$2" "$3"); do
        [ -z "$4" ] || [ ! "$4/$t_name" -nt "$2/$t_name" ] || continue
        t_file=$2/$t_name t_name=$(printf %s "${t_name#./}" | base64 | tr -d '\n')
        t_key=$(printf %s "$t_name" | tr +/= _0_)
        t_size=$(wc -c <"$t_file") && t_size=$(($t_size + 0)) && "$1"
    done 2>/dev/null
}
t_read() { tail -c "+$(($1 + 1))" "$t_file" | head -c "$2" | base64 | tr -d '\n'; }
# A file counts as rewritten when the ends of what was sent have changed. The other kinds only grow.
t_ends() {
    [ "$t_kind" = file ] || return 0
    if [ "$1" -le 8192 ]; then t_read 0 "$1"; else t_read 0 4096 && t_read $(($1 - 4096)) 4096; fi
}
t_stamp() { echo "$t_size $(date -r "$t_file" +%s%N)"; }
t_note() { eval "t_old_$t_key=\$(t_stamp)"; }
t_send() {
    eval "t_old=\$t_old_$t_key t_at=\${t_at_$t_key:-0} t_seen=\$t_seen_$t_key"
    [ -z "$t_old" ] || [ "$t_old" != "$(t_stamp)" ] || return
    [ "$t_size" -ge "$t_at" ] && [ "$t_seen" = "$(t_ends "$t_at")" ] || t_at=0 t_seen=
    while [ "$t_at" -lt "$t_size" ]; do
        t_count=$((t_size - t_at > 900000 ? 900000 : t_size - t_at))
        t_next=$(t_ends $((t_at + t_count))) t_data=$(t_read "$t_at" "$t_count")
        [ "${#t_data}" = $(((t_count + 2) / 3 * 4)) ] && [ "$t_seen" = "$(t_ends "$t_at")" ] || break
        # A line is under 4,096 bytes, so that nothing of the program's lands inside it.
        t_offset=$t_at
        for t_piece in $(printf %s "$t_data" | fold -w 3000); do
            printf '[%s file %s %s] %s\n' "$t_mark" "$t_name" "$t_offset" "$t_piece"
            t_offset=$((t_offset + 2250))
        done
        t_at=$((t_at + t_count)) t_seen=$t_next
    done
    eval "t_old_$t_key= t_at_$t_key=\$t_at t_seen_$t_key=\$t_seen"
}

# With its descendants, which would otherwise compete with the last evaluation.
t_end() {
    for t_child in $(set +f; cat /proc/"$1"/task/*/children | tr ' ' '\n'; kill "$1"); do t_end "$t_child"; done
} 2>/dev/null
t_repeat() {
    trap 't_end "$!"; exit' TERM
    while sleep "$t_every" >/dev/null & wait $!; do
        eval "exec $t_evaluate" &
        if wait $!; then echo; else printf '\nexit code %s\n' "$?"; fi
    done
}
t_label() { while read -r t_line; do [ -z "$t_line" ] || printf '[%s evaluation] %s\n' "$t_mark" "$t_line"; done; }

t_run() {
    "$@" &
    t_pid=$!
    while kill -0 "$t_pid" 2>/dev/null; do
        if [ -z "$t_kind" ]; then wait "$t_pid"; t_code=$?; else sleep 1 >/dev/null 2>&1 & wait $!; fi
        t_each t_send
    done
    wait "$t_pid" 2>/dev/null
    t_last=$?
    [ "$t_last" = 127 ] && [ -n "$t_code" ] || t_code=$t_last
}

printf '[%s training]\n' "$t_mark"
t_each t_note
[ -z "$t_every" ] || {
    t_timer=$(exec 4>&1 >&3 3>&-; ( (exec 2>&1 4>&-; t_repeat) & echo $! >&4) | (exec 4>&-; t_label) &)
} 3>&1
trap 't_after=; [ -z "$t_pid" ] || kill "$t_pid" 2>/dev/null || :; [ -n "$t_pid" ] || exit 143' TERM INT HUP
t_run "$@"
[ -z "$t_timer" ] || kill "$t_timer" 2>/dev/null
t_each t_send
if [ "$t_code" = 0 ] && [ -n "$t_after" ]; then
    printf '[%s evaluating]\n' "$t_mark"
    t_code=
    eval "t_run $t_evaluate"
fi
# The platform then says that it was killed, which is most often for its memory.
[ "$t_code" != 137 ] || kill -9 $$
exit "$t_code"
