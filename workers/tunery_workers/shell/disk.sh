# Tells whether a disk is full, and whether a job is to blame, by the rules of local/disk.py. Part of host.sh.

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
falls_short() {
    measure "$1"
    set -- "${2:-65536}" "$((disk_size / ${3:-20}))"
    [ "$((disk_lacks = ($1 < $2 ? $1 : $2) - disk_free))" -gt 0 ]
}

# FOLDER. Whether a write may have been refused. ext4 refuses a large one in pieces of up to 2 MiB.
is_full() { falls_short "$1" || { [ "$disk_size" != 0 ] && [ "$disk_lacks" -gt -2048 ]; }; }

# Prints the KiB that the output folder $1 and its working folder take.
used_by() { du -sk "$1" "$1.work" 2>/dev/null | awk '{ n += $1 } END { printf "%.0f", n }'; }

# Whether the job began with ample room, and has itself taken nine tenths of that.
has_filled_disk() {
    is_full "$job_outputs" && [ "$job_room" -ge "$((disk_size / 4 < 1048576 ? disk_size / 4 : 1048576))" ] &&
        [ "$(($(used_by "$job_outputs") * 10))" -ge "$((job_room * 9))" ]
}

says_no_room() { LC_ALL=C grep -qi -e 'no space left on device' -e 'dis[ck] quota exceeded'; }
