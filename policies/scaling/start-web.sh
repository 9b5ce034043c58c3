#!/bin/sh
# Starts a web server on a free port, and gives that port as an output.
set -eu
own=$CUELIGHT_INSTANCE_PATH/$CUELIGHT_NODE
mkdir -p "$own"
echo "$CUELIGHT_NODE" >"$own/index.html"
python3 -u -m http.server --bind 127.0.0.1 --directory "$own" 0 >"$own/log" 2>/dev/null &
echo $! >"$own/pid"
until grep -qs ' port ' "$own/log"; do sleep 0.05; done
sed -n 's/.* port \([0-9]*\) .*/port=\1/p' "$own/log" >"$CUELIGHT_OUTPUTS"
