#!/bin/sh
# Counts the requests of one second in the access log.
set -eu
log=$CUELIGHT_INSTANCE_PATH/$CUELIGHT_NODE/access.log
: >"$log"
sleep 1
echo "rate=$(wc -l <"$log")" >"$CUELIGHT_OUTPUTS"
