#!/bin/sh
# Starts the service: a process that touches its heartbeat file ten times a second.
set -eu
beat=$CUELIGHT_INSTANCE_PATH/$CUELIGHT_NODE.beat
(while touch "$beat"; do sleep 0.1; done) >/dev/null 2>&1 &
printf 'pid=%s\nalive=true\n' $! >"$CUELIGHT_OUTPUTS"
