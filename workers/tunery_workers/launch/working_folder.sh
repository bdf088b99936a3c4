# Opens a trial's working folder before its program, and closes it afterwards. `local/working_folder.py` does the same.
#
# Opening lays out the code and the data, and brings back what earlier runs wrote. Closing removes what was laid out and
# has not changed, and moves the rest to the output folder. Either may be cut off at any point, and run again.
#
#   STATE/list               what was laid out, with the inodes, which tell it from what has taken its name since
#   STATE/old, high          its dates, so that a later one is the program's doing. Data is older than code, for `make`.
#   STATE/ready              from here on, the folder may hold something of the program's
#   OUTPUTS/.tunery-written  an empty file for each entry of the output folder that came from the working folder
#
# Its time is mostly that of starting programs, and every trial pays it, so it starts as few as it can.
# The names are odd so as not to change a variable that the job exports.
t_mode=$1 t_mark=$2 t_root=${3:-$PWD} t_inner=$4 t_outputs=$5 t_data=$6 t_common=$7 t_shared=$8
t_code=${3:+$PWD} t_work=$t_root/$t_inner t_state=$t_root/.working-folder t_written=$t_outputs/.tunery-written
shift 8
t_omitted=$1 t_superseded=$2
shift 2

t_exists() { [ -e "$1" ] || [ -L "$1" ]; }
t_is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }

# HOW FROM TO MARKS. `all` replaces what is in the way. `out` leaves that, and marks what it moves. `in` takes what is marked.
t_merge() (
    how=$1 from=$2 to=$3 marks=$4 listed=$2
    [ "$how" != in ] || listed=$marks
    set --
    for entry in "$listed"/* "$listed"/.[!.]* "$listed"/..?*; do
        name=${entry##*/}
        t_exists "$entry" && t_exists "$from/$name" && [ "$name" != .working-folder ] || continue
        if [ "$how" = in ] && [ -d "$entry" ]; then
            t_is_folder "$to/$name" || { rm -f "$to/$name" && mkdir "$to/$name"; } || exit
            t_merge in "$from/$name" "$to/$name" "$entry" || exit
            continue
        elif [ "$how" = out ] && [ ! -f "$marks/$name" ]; then
            [ -d "$marks" ] || mkdir -p "$marks" || exit
            if t_exists "$to/$name"; then
                if t_is_folder "$entry" && t_is_folder "$to/$name"; then
                    t_merge out "$entry" "$to/$name" "$marks/$name" || exit
                fi
                continue
            fi
            { [ ! -d "$marks/$name" ] || rm -rf "${marks:?}/$name"; } && true >"$marks/$name" || exit
        fi
        if t_is_folder "$from/$name" && t_is_folder "$to/$name"; then
            t_merge all "$from/$name" "$to/$name" || exit
            [ "$t_move" != mv ] || rmdir "$from/$name"
            continue
        fi
        ! t_exists "$to/$name" || rm -rf "${to:?}/$name" || exit
        set -- "$@" "$from/$name"
        [ $# -lt 200 ] || { $t_move "$@" "$to/" && set --; } || exit
    done
    [ $# = 0 ] || $t_move "$@" "$to/"
)

# Lets `../data` lead where it does from the study's folder.
t_link_neighbours() {
    real=$t_data here=$t_work most=5000
    while [ "$here" != "$t_root" ]; do
        here=${here%/*} real=${real%/*}
        [ -n "$real" ] || [ $most = 5000 ] || break
        set -- "$real"/.[!.]*
        [ -e "$1" ] || set --
        set -- "$@" "$real"/*
        # It fails for the one that is there already.
        [ $# -lt 2 ] || [ $# -gt $most ] || ln -s "$@" "$here/" 2>/dev/null
        most=100
    done
    return 0
}

t_link_shared() (
    IFS='
'
    set -f
    for name in $t_shared; do
        given=$name name=${name%/} inner=${name%/}
        while [ -z "$t_data" ] && [ "$inner" != "${inner#../}" ]; do inner=${inner#../}; done
        target=${t_data:-$t_common}/$inner
        if [ -z "$t_data$t_common" ]; then
            continue
        elif [ -z "$t_data" ] && [ "$inner" = "$name" ] && [ -e "$t_code/$name" ]; then
            # The first trial of each snapshot makes the copy that all use. It appears whole.
            target=$t_common/${t_code##*/}/$name draft=$t_common/.new-$t_mark
            [ -e "$target" ] || { mkdir -p "${target%/*}" "$draft" && cp -RP "$t_code/$name" "$draft/" &&
                { [ -e "$target" ] || mv "$draft/${name##*/}" "${target%/*}/" || [ -e "$target" ]; } && rm -rf "$draft"; } || exit
        elif [ ! -e "$target" ]; then
            case ${given##*/} in ?*.*) mkdir -p "${target%/*}" ;; *) mkdir -p "$target" ;; esac || exit
        fi
        link=$t_work/$name
        # Inside a linked folder it is shared already, and removing it would remove the real one.
        mkdir -p "${link%/*}" || exit
        [ "${link%/*}" -ef "${target%/*}" ] || [ "$link" -ef "$target" ] || { rm -rf "$link" && ln -s "$target" "$link"; } || exit
    done
)

t_copy_code() (
    [ -n "$t_shared" ] && [ -n "$t_data$t_common" ] || exec cp -RP "$t_code/." "$t_work/"
    set --
    for entry in "$t_code"/* "$t_code"/.[!.]* "$t_code"/..?*; do
        case "
$t_shared
" in *"
${entry##*/}
"*) ;; *) ! t_exists "$entry" || set -- "$@" "$entry" ;; esac
    done
    [ $# = 0 ] || cp -RP "$@" "$t_work/"
)

t_with_inodes() { find . -name .working-folder -prune -o "$@" -exec ls -di {} + | sed 's/^ *//'; }
t_list() {
    find . -name .working-folder -prune -o -type f -newer "$t_state/$1" -exec touch -r "$t_state/high" {} + &&
        t_with_inodes ! -type d >"$t_state/list"
}

# What an earlier run wrote must not hide the new version of a file that the study's code has changed.
t_drop_superseded() (
    IFS='
'
    set -f
    for path in $t_superseded; do
        mark=$t_written/$path
        until [ -e "$mark" ] || [ "$mark" = "$t_written" ]; do mark=${mark%/*}; done
        [ ! -f "$mark" ] || [ -L "$t_outputs${mark#"$t_written"}" ] || rm -f "$t_outputs/$path"
    done
)
t_omit() (
    IFS='
'
    set -f
    cd "$t_work" && for path in $t_omitted; do set -- "$@" "./$path"; done && rm -f "$@"
)

t_lay_out_data() {
    (set -- "$t_data" && . "$t_code/.tunery-data") || return
    # Following a link changes its access time, where the file system keeps that. The test link tells whether it does.
    ln -s old "$t_state/test" && find . "$t_state/test" ! -type d -exec touch -h -r "$t_state/old" {} + 2>/dev/null ||
        find . -type f -exec touch -r "$t_state/old" {} + || return
    [ -e "$t_state/test" ] && t_link_neighbours
}

t_open() (
    export PATH="$PATH:/usr/bin:/bin" QUOTING_STYLE=literal
    t_move=mv t_has_run=
    [ ! -d "$t_state" ] || t_close >/dev/null || exit
    mkdir -p "$t_work" "$t_state" "$t_outputs" && cd "$t_work" && TZ=UTC0 touch -t 200001010000 "$t_state/old" || exit
    for each in "$t_written" "$t_outputs/working-folder" "$t_outputs/above-working-folder"; do
        [ ! -d "$each" ] || t_has_run=yes
    done
    TZ=UTC0 touch -t "$(TZ=UTC0:00:05 date +%Y%m%d%H%M.%S)" "$t_state/high" || exit
    [ -z "$t_superseded" ] || t_drop_superseded
    [ -z "$t_data" ] || [ ! -f "$t_code/.tunery-data" ] || t_lay_out_data || exit
    { [ -z "$t_code" ] || t_copy_code; } && { [ -z "$t_omitted" ] || t_omit; } || exit
    { [ ! -e .tunery-data ] || rm -f .tunery-data; } && { [ -z "$t_shared" ] || t_link_shared; } || exit
    cd "$t_root" && t_list old || exit
    if [ "$t_mode" = open ]; then
        true >"$t_state/ready" && { [ -z "$t_has_run" ] || { t_bring_back && rm -rf "$t_written"; }; }
    else
        # A container's folder is lost with it, so the outputs keep their copy until there is a newer one. What is
        # brought back counts as laid out, or a replica that leaves it alone would save it over another's.
        t_move='cp -RPp'
        { [ -z "$t_has_run" ] || { t_bring_back && t_list high; }; } && true >"$t_state/ready"
    fi
)

t_bring_back() {
    [ ! -d "$t_written" ] || t_merge in "$t_outputs" "$t_work" "$t_written" || return
    [ ! -d "$t_outputs/working-folder" ] || t_merge all "$t_outputs/working-folder" "$t_work" || return
    [ ! -d "$t_outputs/above-working-folder" ] || t_merge all "$t_outputs/above-working-folder" "$t_root"
}

t_has_entries() {
    for each in "$1"/* "$1"/.[!.]* "$1"/..?*; do ! t_exists "$each" || [ "$each" -ef "$t_state" ] || return 0; done
    return 1
}

t_remove_laid_out() {
    t_with_inodes -name __pycache__ -type d -prune -exec rm -rf {} + -o ! -type d \( -type l -o ! -newer "$t_state/high" \) |
        LC_ALL=C grep -aFxf "$t_state/list" | sed 's/^[0-9]* //' | tr '\n' '\0' | xargs -0 rm -f
    t_remove_empty
}
t_remove_empty() { find . -depth -type d ! -name . -exec rmdir {} + 2>/dev/null; }

t_save_work() (
    cd "$t_work" || exit
    set --
    for entry in * .[!.]*; do
        ! t_is_folder "$entry" || { set -- "$@" "./$entry" && [ -w "$entry" ]; } || chmod u+rwx "./$entry"
    done
    [ $# = 0 ] || [ -z "$t_mark" ] || du -sk "$@" | while read -r size name; do
        [ "$size" -lt 10240 ] || printf '[%s made] %s\n' "$t_mark" "${name#./}"
    done
    # A link by the working folder's full path would lead nowhere once that is gone.
    find . -type l -exec sh -c 'work=$1; shift; for link; do
        target=$(readlink "$link") up=${link#./}; path=${target#"$work"/}
        [ "$path" != "$target" ] || continue
        while [ "$up" != "${up#*/}" ]; do up=${up#*/} path=../$path; done
        rm "$link" && ln -s "$path" "$link"
    done' sh "${t_work%/.}" {} +
    { [ -d "$t_outputs" ] || mkdir -p "$t_outputs"; } && t_merge out "$t_work" "$t_outputs" "$t_written" || exit
    ! t_has_entries . || t_remove_empty
    t_keep_apart "$t_work" working-folder
)

# FROM NAME. Moves what is left there into a folder of that name among the outputs.
t_keep_apart() { ! t_has_entries "$1" || { mkdir -p "$t_outputs/$2" && t_merge all "$1" "$t_outputs/$2"; }; }

t_save() {
    [ -z "$t_data" ] || [ -z "$t_mark" ] || ! cd "$t_work" 2>/dev/null ||
        find "$t_state/test" . -type l ! -anewer "$t_state/old" -exec printf "[$t_mark unused] %s\n" {} + 2>/dev/null
    cd "$t_root" && { t_remove_laid_out || :; } || return
    if [ -d "$t_work" ]; then
        t_save_work || return
        [ -z "$t_code" ] || rmdir -p "./$t_inner" 2>/dev/null
    fi
    t_keep_apart "$t_root" above-working-folder
}

# What is on a volume that is mounted inside must be neither moved nor removed.
t_has_mount() { cd "$t_root" 2>/dev/null && grep -qsF " $(pwd -P)/" /proc/self/mounts; }

t_close() (
    export PATH="$PATH:/usr/bin:/bin" QUOTING_STYLE=literal
    t_move=mv
    ! t_has_mount || { echo "[tunery: its working folder is left as it is, since something is mounted in it]"; exit 1; }
    [ ! -e "$t_state/ready" ] || t_save || { echo "[tunery: not all that it wrote could be moved to its outputs]"; exit 1; }
    cd / && exec rm -rf "$t_state/ready" "$t_state" ${t_code:+"$t_root"}
)

case $t_mode in
open) t_open; exit ;;
close) t_close; exit ;;
esac
if ! (PATH=$PATH:/usr/bin:/bin; command -v find && command -v xargs) >/dev/null || [ ! -w "${t_code:+/tmp/}." ]; then
    echo "[tunery: it needs find, xargs and a folder to write in, to keep what the program writes by a relative path]"
    exec "$@"
fi
if [ -z "$t_code" ] && t_has_mount; then
    echo "[tunery: a volume is mounted in its folder, so what it writes by a relative path is not kept]"
    exec "$@"
fi
t_open && cd "$t_work" || exit
t_pid=
trap 't_signalled=yes; [ -z "$t_pid" ] && exit 143 || kill "$t_pid" 2>/dev/null' TERM INT HUP
"$@" &
t_pid=$!
while t_signalled=; wait "$t_pid" 2>/dev/null; t_exit=$?; [ -n "$t_signalled" ] && kill -0 "$t_pid" 2>/dev/null; do :; done
trap '' TERM INT HUP
t_close
# The platform then says that it was killed, which is most often for its memory.
[ "$t_exit" != 137 ] || kill -9 $$
exit "$t_exit"
