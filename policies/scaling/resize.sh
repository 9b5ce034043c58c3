#!/bin/sh
# Keeps the wanted size in a file, for a supervisor to follow. Call your platform here instead.
set -eu
echo "${wanted:?}" >"$CUELIGHT_INSTANCE_PATH/$CUELIGHT_NODE.replicas"
echo "replicas=$wanted" >"$CUELIGHT_OUTPUTS"
