#!/bin/sh
# The number may belong to another process by now.
if [ -n "${pid:-}" ] && grep -qsF "$CUELIGHT_NODE.pages" "/proc/$pid/cmdline"; then
    kill -9 "$pid"
fi
