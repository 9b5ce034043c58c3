#!/bin/sh
# Names the new primary in a file, for a proxy to follow. Fence the old one and run pg_promote here instead.
set -eu
echo "$CUELIGHT_NODE" >"$CUELIGHT_INSTANCE_PATH/primary"
echo role=primary >"$CUELIGHT_OUTPUTS"
