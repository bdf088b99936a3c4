# Says on which host a job runs, and under which Python. Then it becomes the command that follows, if there is one.
#
# The first $t_count arguments start the interpreter, or are `#!` and a program whose first line names it.
# The names are odd so as not to change a variable that the job exports.
t_mark=$1 t_program=$2 t_work=$3 t_data=$4 t_count=$5
shift 5
t_ask() (
    exec 2>/dev/null </dev/null
    for t_each; do
        shift
        [ $((t_count -= 1)) -lt 0 ] || set -- "$@" "$t_each"
    done
    if [ "$1" = '#!' ]; then
        read -r t_line <"$(command -v "$2")"
        set -f
        case $t_line in ('#!'*python*) set -- ${t_line#??} ;; (*) exit ;; esac
    fi
    [ $# = 0 ] || exec "$@" -c "$t_program" "$t_work" "$t_data"
)
[ -z "$t_mark" ] || printf '[%s host] %s\n' "$t_mark" "$(uname -n 2>/dev/null)"
t_said=$(t_ask "$@")
case $t_said in *tunery:*)
    t_said=${t_said#*tunery:}
    [ -z "$t_mark" ] || printf '[%s python] %s\n' "$t_mark" "$t_said"
    t_each=${t_said%%	*}
    [ -z "$t_each" ] || export PYTHONPATH="$t_each${PYTHONPATH:+:$PYTHONPATH}"
esac
shift "$t_count"
exec "$@"
