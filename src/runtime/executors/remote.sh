#!/bin/sh
# Runs one operation on its host, in the folder of its files, which it then removes. sshd gives it a
# process group of its own, which is ended when standard input closes or $1 seconds have passed.
# Standard output says how it went, and standard error is what the operation printed.
folder=$PWD
is_cut_off=
trap 'is_cut_off=yes' USR1
trap : PIPE HUP
exec 3<&0

# It starts only when the engine knows that it may have, so a lost connection never hides a start.
echo 'cuelight: ready'
read -r _ || {
    cd / && rm -rf "$folder"
    exit 1
}

(
    while read -r _; do :; done
    kill -s USR1 $$
) <&3 >/dev/null 2>&1 &
lifeline=$!
(
    left=$1
    while [ "$left" -gt 0 ]; do
        sleep 1
        left=$((left - 1))
    done
    kill -s USR1 $$
) </dev/null >/dev/null 2>&1 3<&- &
timer=$!

status=143
if [ -z "$is_cut_off" ]; then
    # Into a file, so that a service which it leaves running does not hold the connection.
    sh .cuelight/command </dev/null >.cuelight/output 2>&1 3<&- &
    [ -n "$is_cut_off" ] || wait $!
    status=$?
fi
trap '' USR1 TERM PIPE HUP
if [ -n "$is_cut_off" ]; then
    kill -s TERM 0
    sleep 1
    status='cut off'
else
    kill "$lifeline" "$timer" 2>/dev/null
fi

cat "$folder/.cuelight/output" >&2
echo "cuelight: ended $status"
cat "$folder/.cuelight/outputs"
cd / && rm -rf "$folder"
[ -z "$is_cut_off" ] || kill -s KILL 0
