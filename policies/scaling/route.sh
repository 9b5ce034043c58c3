#!/bin/sh
# Adds a backend to nginx or takes it out, and waits until no request can go by the old list.
set -eu
own=$CUELIGHT_INSTANCE_PATH/front
case $CUELIGHT_OPERATION in
*add_target) echo "server 127.0.0.1:${port:?};" >"$own/backends/${backend:?}" ;;
*) rm -f "$own/backends/${backend:?}" ;;
esac
master=$(cat "$own/pid" 2>/dev/null) || exit 0
workers=$(cat "/proc/$master/task/$master/children")
kill -HUP "$master"
for worker in $workers; do
    while [ -e "/proc/$worker" ]; do sleep 0.05; done
done
