#!/bin/sh
# Starts a web server with one page of metrics, and waits until it answers.
set -eu
pages=$CUELIGHT_INSTANCE_PATH/$CUELIGHT_NODE.pages
mkdir -p "$pages"
echo "started_at_seconds $(date +%s)" >"$pages/metrics.txt"
python3 -u -m http.server --bind "${address:?}" --directory "$pages" "${port:?}" >"$pages/log" 2>/dev/null &
until [ -s "$pages/log" ]; do
    kill -0 $!
    sleep 0.1
done
rm "$pages/log"
echo "pid=$!" >"$CUELIGHT_OUTPUTS"
